"""What a container starts. It is understood only if every command in it is one that is listed here."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from pathlib import PurePosixPath

from planner.sources.shell import commands_in


class Component(StrEnum):
    """Each value is the Airflow command that starts it."""

    CELERY_WORKER = "celery worker"
    EDGE_WORKER = "edge worker"
    SCHEDULER = "scheduler"
    TRIGGERER = "triggerer"
    STANDALONE = "standalone"


WORKERS = (Component.CELERY_WORKER, Component.EDGE_WORKER)
# Airflow commands that take no tasks. An image's entrypoint may supply the word `airflow` before them.
OTHER_AIRFLOW_COMMANDS = {
    *("webserver", "api-server", "dag-processor", "flower", "kerberos", "version", "info", "config"),
    *("db", "initdb", "upgradedb", "users", "roles", "sync-perm", "connections", "variables", "pools", "dags"),
    *("tasks", "jobs", "plugins", "providers", "fab-db", "teams", "create_user", "--help"),
}
SHELLS = {"bash", "sh", "zsh", "ash", "dash"}
# These go on to run the words that follow their own options.
WRAPPERS = {"exec", "env", "nohup", "sudo", "time", "dumb-init", "tini"}
TAKE_AN_ARGUMENT = {"gosu", "su-exec", "timeout", "-u", "--user"}  # Wrappers, and options of wrappers.
OFFICIAL_ENTRYPOINT = "/entrypoint"
KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"}
# These start no worker, and change no worker's queues.
HARMLESS = {
    *("echo", "printf", "sleep", "wait", "true", "false", ":", "exit", "set", "cd", "umask", "ulimit", "for"),
    *("[", "[[", "test", "ls", "cat", "tail", "grep", "id", "date", "mkdir", "touch", "rm", "chown", "chmod"),
    *("pip", "pip3", "apt", "apt-get", "curl", "wget", "nc", "pg_isready", "psql", "redis-cli"),
}
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
SEPARATORS = {";", "&&", "&", "|", "||"}
DEEPEST_SHELL = 5


@dataclass
class Start:
    component: Component
    arguments: list[str]
    environment: dict[str, str]  # What the script has set for it.
    is_after_unknown: bool  # Something that was not understood ran first, and may have changed its settings.
    is_bare: bool = False  # Just `worker`, as Airflow 1 and some images' entrypoints have it.


@dataclass
class Container:
    starts: list[Start] = field(default_factory=list)
    other_commands: set[str] = field(default_factory=set)  # Airflow's, such as webserver.
    is_understood: bool = True

    @property
    def workers(self) -> list[Start]:
        return [start for start in self.starts if start.component in WORKERS]


def read_container(entrypoint: list[str], command: list[str]) -> Container:
    """With no entrypoint of its own, it has that of Airflow's image."""
    container = Container()
    words = (entrypoint or [OFFICIAL_ENTRYPOINT]) + command
    _read_command(words, {}, container)
    if entrypoint and command and not container.is_understood and not container.starts:
        # A team's own entrypoint usually goes on to run the command.
        _read_command([OFFICIAL_ENTRYPOINT, *command], {}, container)
    if SEPARATORS.intersection(words):
        container.is_understood = False
    return container


def _read_command(words: list[str], exported: dict[str, str], container: Container, depth: int = 0) -> None:
    environment = dict(exported)
    may_omit_airflow = False
    position = 0
    while position < len(words):
        word = words[position]
        if assignment := ASSIGNMENT.fullmatch(word):
            environment[assignment[1]] = assignment[2]
        elif word == OFFICIAL_ENTRYPOINT:
            may_omit_airflow = True
        elif _program(word) in TAKE_AN_ARGUMENT:
            position += 1
        elif word not in KEYWORDS and _program(word) not in WRAPPERS and not word.startswith("-"):
            break
        position += 1
    if position >= len(words):
        exported.update(environment)
        return
    program, arguments = _program(words[position]), words[position + 1 :]
    if program == "export":
        _read_command([word for word in arguments if ASSIGNMENT.fullmatch(word)], exported, container)
    elif program in SHELLS:
        _read_shell(arguments, environment, container, depth)
    elif program == "airflow":
        _read_airflow(arguments, environment, container)
    elif may_omit_airflow and _is_airflow_command(words[position:]):
        _read_airflow(words[position:], environment, container)
    elif program not in HARMLESS:
        container.is_understood = False
        _read_handover(program, arguments, environment, container)


def _read_handover(program: str, arguments: list[str], environment: dict[str, str], container: Container) -> None:
    """As in `./wait-for.sh db airflow scheduler` and `python -m airflow scheduler`."""
    if "airflow" in arguments:
        position = arguments.index("airflow")
        is_a_script = "/" in program or program.endswith(".sh")
        if is_a_script or not {"--", "-m", "run"}.isdisjoint(arguments[:position]):
            _read_airflow(arguments[position + 1 :], environment, container)


def _program(word: str) -> str:
    """A program is known by its name only where the system keeps it. `./test` is a script of the team's own."""
    path = PurePosixPath(word)
    return path.name if path.is_absolute() and path.parent.name in ("bin", "sbin") else word


def _read_shell(arguments: list[str], environment: dict[str, str], container: Container, depth: int) -> None:
    for option, script in pairwise(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*", option) and depth < DEEPEST_SHELL:
            for command in commands_in(script):
                _read_command(command, environment, container, depth + 1)
            return
    if arguments:  # It runs a file.
        container.is_understood = False


def _component_of(words: list[str]) -> Component | None:
    for component in Component:
        if words[: len(component.split())] == component.split():
            return component
    return None


def _is_airflow_command(words: list[str]) -> bool:
    if _component_of(words) or words[:2] == ["celery", "flower"]:
        return True
    return words[0] == "worker" or words[0] in OTHER_AIRFLOW_COMMANDS


def _read_airflow(words: list[str], environment: dict[str, str], container: Container) -> None:
    is_after_unknown = not container.is_understood
    if component := _component_of(words):
        container.starts.append(Start(component, words[len(component.split()) :], environment, is_after_unknown))
    elif words[:1] == ["worker"]:
        container.starts.append(Start(Component.CELERY_WORKER, words[1:], environment, is_after_unknown, is_bare=True))
    elif words:
        container.other_commands.add(words[0])
        if not _is_airflow_command(words):
            container.is_understood = False


def is_unknown(word: str) -> bool:
    """Whether it holds a variable or a template that nothing has resolved."""
    return "$" in word or "{{" in word
