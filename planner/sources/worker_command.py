"""What a container's command line starts, and the worker group that it makes."""

import re
import shlex
from typing import Any

from planner.plan.parts import Data
from planner.sources import config
from planner.sources.config import UNRESOLVED, Config
from planner.sources.fragment import Fragment
from planner.wording import shown

SHELLS = ("bash", "sh", "zsh")
TEMPLATE = re.compile(r"\{\{.*?\}\}", re.DOTALL)
OPTIONS = {"-q": "queues", "--queues": "queues", "-c": "concurrency", "--concurrency": "concurrency"}
OPTIONS |= {"-a": "autoscale", "--autoscale": "autoscale"}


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


def started(words: list[str]) -> tuple[str, list[str]]:
    """The Airflow component that the words start, and the options that it is given."""
    starts = [0, *(index + 1 for index, word in enumerate(words) if word.rpartition("/")[2] == "airflow")]
    for start in starts:
        rest = words[start:]
        for name in ("celery worker", "edge worker", "scheduler", "triggerer", "standalone"):
            if rest[: name.count(" ") + 1] == name.split():
                options = rest[name.count(" ") + 1 :]
                end = next((index for index, word in enumerate(options) if word in (";", "&&", "&", "|", "||")), None)
                return name, options[:end]
    return "", []


def _options(words: list[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, attached = word.partition("=")
        if flag not in OPTIONS and word[:2] in OPTIONS:
            flag, equals, attached = word[:2], "=", word[2:]
        if flag in OPTIONS:
            value = attached if equals else following
            found[OPTIONS[flag]] = None if not value or UNRESOLVED.search(value) else value
    return found


def describe_worker(name: str, component: str, words: list[str], settings: Config, fragment: Fragment) -> Data:
    """Add a worker group to the fragment, and return it so that its replicas can be filled in."""
    options, values, edge = _options(words), settings.values, component == "edge worker"
    group: Data = {"name": name, "executor": "EdgeExecutor" if edge else None}
    if "queues" in options or not edge:
        queues = options.get("queues", values.get(config.DEFAULT_QUEUE, "default"))
        group["queues"] = queues.split(",") if queues else None
        _note_queues(group, fragment)
    size = options.get(
        "concurrency", values.get(config.EDGE_CONCURRENCY, "8") if edge else values.get(config.CONCURRENCY, "16")
    )
    if not edge and ("autoscale" in options or config.AUTOSCALE in values):
        autoscale = options.get("autoscale", values.get(config.AUTOSCALE)) or ""
        size = max(re.findall(r"\d+", autoscale), key=int, default=None)
    if size is None or size.strip() == "0":
        fragment.unknown[f"workers.{name}.concurrency"] = "Type it in, or import `celery inspect stats --json`."
    else:
        group["concurrency"] = size
    fragment.parts["worker", name] = group
    return group


def _note_queues(group: Data, fragment: Fragment) -> None:
    if group["queues"] is None:
        how = "They come from a variable. Import the .env file too, or `celery inspect active_queues --json`."
        fragment.unknown[f"workers.{group['name']}.queues"] = how
        return
    group["queues"] = [queue for queue in group["queues"] if queue]
    for queue in group["queues"]:
        if queue != queue.strip():
            fragment.notes.append(f"{group['name']} reads the queue {shown(queue)}: Celery does not trim its space.")
