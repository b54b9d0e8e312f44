"""What a container's command line starts, and the worker group that it makes."""

import re
import shlex
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from planner.layers.layer import THE_DEFAULT_QUEUE, UNKNOWN_QUEUES, Place
from planner.plan.parts import Data, Ref, checked_part
from planner.sources import config
from planner.sources.config import UNRESOLVED, Config
from planner.sources.reading import Reading
from planner.wording import shown

SHELLS = ("bash", "sh", "zsh")
TEMPLATE = re.compile(r"\{\{.*?\}\}", re.DOTALL)
OPTIONS = {"-q": "queues", "--queues": "queues", "-c": "concurrency", "--concurrency": "concurrency"}
OPTIONS |= {"-a": "autoscale", "--autoscale": "autoscale"}
NOT_STATED = "not stated"
SEPARATORS = (";", "&&", "&", "|", "||")
COMPONENTS = ("celery worker", "edge worker", "scheduler", "triggerer", "standalone")
OTHER_COMMANDS = {"webserver", "api-server", "dag-processor", "flower", "kerberos", "version"}
OTHER_COMMANDS |= {"db", "initdb", "upgradedb", "users", "connections", "variables", "pools"}


def words_of(command: Any) -> list[str]:
    """A command as words, with the script of any `bash -c` opened up."""
    words = [str(word) for word in command] if isinstance(command, list) else _split(str(command or ""))
    for index, word in enumerate(words[:-2]):
        if word.rpartition("/")[2] in SHELLS and re.fullmatch(r"-\w*c\w*", words[index + 1]):
            return words_of(words[index + 2])
    return words


def _split(script: str) -> list[str]:
    # The official chart picks `celery worker` in a template. Any other template stays as an unknown value.
    script = TEMPLATE.sub(lambda found: "celery worker" if "celery worker" in found[0] else "{{}}", script)
    lexer = shlex.shlex(script.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=";&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return script.split()


@dataclass
class Start:
    component: str
    words: list[str]  # Its options.
    is_bare: bool = False  # Just `worker`, as Airflow 1 and some images' entrypoints have it.


def _airflow_commands(words: list[str]) -> list[list[str]]:
    """What follows each `airflow`, and the start too, since an image's entrypoint may supply that word."""
    places = [0, *(index + 1 for index, word in enumerate(words) if word.rpartition("/")[2] == "airflow")]
    return [list(takewhile(lambda word: word not in SEPARATORS, words[place:])) for place in places]


def starts_in(words: list[str]) -> list[Start]:
    """The Airflow components that the words start."""
    starts = []
    for command in _airflow_commands(words):
        for component in COMPONENTS:
            length = len(component.split())
            if command[:length] == component.split():
                starts.append(Start(component, command[length:]))
        if command[:1] == ["worker"]:
            starts.append(Start("celery worker", command[1:], is_bare=True))
    return starts


def starts_no_work(words: list[str]) -> bool:
    """Whether the words run only parts of Airflow that take no tasks. A script of the team's own could do anything."""
    if any(word.endswith((".sh", ".py")) and "entrypoint" not in word for word in words):
        return False
    commands = [command for command in _airflow_commands(words) if command]
    return any(command[0] in OTHER_COMMANDS or command[:2] == ["celery", "flower"] for command in commands)


def options_of(words: list[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, attached = word.partition("=")
        if flag not in OPTIONS and word[:2] in OPTIONS:
            flag, equals, attached = word[:2], "=", word[2:]
        if flag in OPTIONS:
            value = attached if equals else following
            found[OPTIONS[flag]] = None if not value or UNRESOLVED.search(value) else value
    return found


def describe_worker(
    name: str, component: str, options: dict[str, str | None], settings: Config, reading: Reading
) -> Ref:
    """Add a worker group, all but its replicas. With no `component`, the command is the chart's own."""
    ref, is_edge = ("worker", name), component == "edge worker"
    group: Data = {"name": name}
    if component:
        group["executor"] = "EdgeExecutor" if is_edge else None
    if "queues" in options or (config.DEFAULT_QUEUE in settings.values and not is_edge):
        queues = options.get("queues", settings.values.get(config.DEFAULT_QUEUE))
        group |= _queues(ref, queues, reading)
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


def _concurrency(options: dict[str, str | None], settings: Config, is_edge: bool) -> str | None:
    """None if it is set, to a value that is not known."""
    if not is_edge and ("autoscale" in options or config.AUTOSCALE in settings.values):
        autoscale = options.get("autoscale", settings.values.get(config.AUTOSCALE)) or ""
        return max(re.findall(r"\d+", autoscale), key=int, default=None)
    configured = settings.values.get(config.EDGE_CONCURRENCY if is_edge else config.CONCURRENCY, NOT_STATED)
    return options.get("concurrency", configured)


def _queues(ref: Ref, stated: str | None, reading: Reading) -> Data:
    if not stated:
        how = "They come from a variable. Import the .env file too, or `celery inspect active_queues --json`."
        reading.ask(f"workers.{ref[1]}.queues", how, Place(*ref, "queues"))
        reading.guess(ref, queues=UNKNOWN_QUEUES)
        return {}
    queues = [queue for queue in stated.split(",") if queue]
    for queue in queues:
        if queue != queue.strip():
            reading.notes.append(f"{ref[1]} reads the queue {shown(queue)}: Celery does not trim its space.")
    return {"queues": queues}
