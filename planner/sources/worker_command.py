"""The options of a worker's command line, and the worker group that they make."""

import re

from planner.layers.layer import ALL_OF, THE_DEFAULT_QUEUE, UNKNOWN_QUEUES, Place
from planner.plan.parts import SETTINGS, Data, Ref, checked_part
from planner.sources import config
from planner.sources.config import Config
from planner.sources.containers import Component, Start, is_unknown
from planner.sources.reading import Reading
from planner.wording import shown

# None stands for an option that is set, or may be, to a value that is not known.
Options = dict[str, str | None]
OPTIONS = {
    "-q": "queues",
    "--queue": "queues",
    "--queues": "queues",
    "-c": "concurrency",
    "--concurrency": "concurrency",
    "-a": "autoscale",
    "--autoscale": "autoscale",
}
OTHER_OPTIONS_WITH_A_VALUE = {
    *("-H", "--celery-hostname", "--edge-hostname", "-u", "--umask", "-t", "--team"),
    *("--pid", "--stdout", "--stderr", "-l", "--log-file", "-b", "--broker"),
}
# The settings that a worker falls back on for each option.
CELERY_SETTINGS = {"queues": config.DEFAULT_QUEUE, "concurrency": config.CONCURRENCY, "autoscale": config.AUTOSCALE}
EDGE_SETTINGS = {"concurrency": config.EDGE_CONCURRENCY}
NOT_STATED = "not stated"
ALL_WORKERS = Place(*SETTINGS, ALL_OF["worker"])
INSPECT = "Import `celery inspect active_queues --json`, or add the workers and untick them under Incomplete lists."


def options_of(start: Start) -> Options:
    """Its options, and the variables that its own script sets in their place."""
    found: Options = {}
    if start.is_after_unknown:
        found["queues"] = None
    exported = Config.of_environment(start.environment, None).values
    for name, setting in (EDGE_SETTINGS if start.component is Component.EDGE_WORKER else CELERY_SETTINGS).items():
        if setting in exported:
            found[name] = exported[setting]
    words = iter(start.arguments)
    for word in words:
        flag, value = _flag_and_value(word)
        if value is None and (flag in OPTIONS or flag in OTHER_OPTIONS_WITH_A_VALUE):
            value = next(words, "")
        if flag in OPTIONS:
            found[OPTIONS[flag]] = value if value and not is_unknown(value) else None
        elif is_unknown(flag):  # It may hold any option.
            found["queues"] = None
            found.setdefault("concurrency", None)
    return found


def _flag_and_value(word: str) -> tuple[str, str | None]:
    """The value is None unless it is in the same word, as in `--queues=a` and `-qa`."""
    flag, equals, value = word.partition("=")
    if flag not in OPTIONS and word[:2] in OPTIONS:
        return word[:2], word[2:]
    return flag, value if equals else None


def describe_worker(name: str, component: str, options: Options, settings: Config, reading: Reading) -> Ref:
    """Add a worker group, all but its replicas. With no `component`, the command is the chart's own."""
    ref, is_edge = ("worker", name), component == Component.EDGE_WORKER
    group: Data = {"name": name}
    if component:
        group["executor"] = "EdgeExecutor" if is_edge else None
    if "queues" in options:
        group |= _queues(ref, options["queues"], reading)
    elif config.DEFAULT_QUEUE in settings.values and not is_edge:
        group |= _queues(ref, settings.values[config.DEFAULT_QUEUE], reading)
    size = _concurrency(options, settings, is_edge)
    if size is NOT_STATED:
        reading.guess(ref, concurrency=8 if is_edge else 16)
    elif size is None or size.strip() == "0":
        how = "Type it in, or import `celery inspect stats --json`."
        reading.ask(f"workers.{name}.concurrency", how, Place(*ref, "concurrency"))
    else:
        group["concurrency"] = size
    reading.parts[ref] = checked_part(ref, group)
    if "queues" not in options and config.DEFAULT_QUEUE not in settings.values and not is_edge:
        if component:
            reading.parts[ref]["queues"] = THE_DEFAULT_QUEUE
        else:
            reading.guess(ref, queues=THE_DEFAULT_QUEUE)
    return ref


def _concurrency(options: Options, settings: Config, is_edge: bool) -> str | None:
    """None if it is set, to a value that is not known."""
    if not is_edge and ("autoscale" in options or config.AUTOSCALE in settings.values):
        autoscale = options.get("autoscale", settings.values.get(config.AUTOSCALE)) or ""
        return max(re.findall(r"\d+", autoscale), key=int, default=None)
    configured = settings.values.get(config.EDGE_CONCURRENCY if is_edge else config.CONCURRENCY, NOT_STATED)
    return options.get("concurrency", configured)


def _queues(ref: Ref, stated: str | None, reading: Reading) -> Data:
    if not stated:
        how = (
            "A variable, an env file or a script may set them. "
            "Import the env file too, or the output of `celery inspect active_queues --json`."
        )
        reading.ask(f"workers.{ref[1]}.queues", how, Place(*ref, "queues"))
        reading.guess(ref, queues=UNKNOWN_QUEUES)
        return {}
    queues = [queue for queue in stated.split(",") if queue]
    for queue in queues:
        if queue != queue.strip():
            reading.notes.append(f"{ref[1]} reads the queue {shown(queue)}: Celery does not trim its space.")
    return {"queues": queues}
