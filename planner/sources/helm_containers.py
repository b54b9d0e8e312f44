"""The containers that Helm values describe, and the places in them where a worker could hide."""

import re
from collections.abc import Iterator
from typing import Any

from planner.sources.containers import Container, read_container
from planner.sources.helm_charts import Values
from planner.sources.loose import mapping, mappings, sequence

TEMPLATE = re.compile(r"\{\{.*?\}\}", re.DOTALL)
UNRESOLVED = "{{}}"
# The official chart's own args add `-q` for `workers.queue`, which is read from that key.
CHARTS_QUEUE_OPTION = re.compile(r"\{\{-?\s*if [^}]*\.queue\b[^}]*\}\}.*?\{\{-?\s*end\s*-?\}\}", re.DOTALL)
CHARTS_WORKER_ARGS = ["bash", "-c", "exec airflow celery worker"]
SECTIONS = ("airflow", "scheduler", "triggerer", "webserver", "web", "apiServer", "dagProcessor", "flower")
MANIFESTS = ("extraManifests", "extraObjects", "extraDeploy")
RUN_ONCE = ("Job", "CronJob")


def container_of(section: Values, default_args: list[str] | None = None) -> Container:
    args = _words(section.get("args")) or default_args or []
    return read_container(_words(section.get("command")), args)


def _words(stated: Any) -> list[str]:
    words = []
    for word in sequence(stated):
        word = CHARTS_QUEUE_OPTION.sub("", str(word))
        word = re.sub(r"\n\s*\{\{-", " {{", word)  # Such a template swallows the line break before it.
        words.append(TEMPLATE.sub(_resolved, word))
    return words


def _resolved(template: re.Match[str]) -> str:
    """The official chart picks these commands in a template. Any other stays as an unknown value."""
    for command in ("celery worker", "celery flower"):
        if command in template[0]:
            return command
    return UNRESOLVED


def doubts_outside_workers(values: Values) -> dict[str, bool]:
    """For each key that the file sets, whether it may start a worker. An override can then put that right."""
    doubts = {}
    for name in SECTIONS:
        section = mapping(values, name)
        if "extraContainers" in section:
            doubts[f"{name}.extraContainers"] = may_hold_a_worker(section["extraContainers"])
        if section.keys() & {"command", "args"}:
            container = container_of(section)
            doubts[f"{name}.args"] = bool(container.workers) or not container.is_understood
    for name in MANIFESTS:
        if name in values:
            doubts[name] = any(map(may_hold_a_worker, _container_lists(values[name])))
    return doubts


def _container_lists(manifest: Any) -> Iterator[Any]:
    if isinstance(manifest, list):
        for entry in manifest:
            yield from _container_lists(entry)
    elif isinstance(manifest, str) and "containers:" in manifest:
        yield manifest
    elif isinstance(manifest, dict) and manifest.get("kind") not in RUN_ONCE:
        for key, value in manifest.items():
            if key == "containers":
                yield value
            else:
                yield from _container_lists(value)


def may_hold_a_worker(containers: Any) -> bool:
    """A sidecar such as a database proxy has nothing to do with Airflow. Any other has to be understood."""
    if isinstance(containers, str):  # A template.
        return bool(containers.strip())
    for entry in mappings(containers):
        variables = [variable.get("name") for variable in mappings(entry.get("env"))]
        words = f"{entry.get('name')} {entry.get('image')} {entry.get('command')} {entry.get('args')} {variables}"
        if re.search(r"airflow|celery|worker|\{\{", words, re.IGNORECASE):
            container = container_of(entry)
            has_command = entry.get("command") or entry.get("args")
            if container.workers or not container.is_understood or not has_command:
                return True
    return False
