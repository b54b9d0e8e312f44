"""Checks between the parts of a plan: repeated names, unknown upstream tasks and cycles.

They read the raw document and pass over what is malformed, so that their problems can be
reported together with those of single fields.
"""

from collections.abc import Container, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from planner.plan.problems import Location, Problem
from planner.plan.values import split_and_trim
from planner.wording import near_match

MAX_TASKS = 500_000
# A hint compares with every known name, so a flood of bad names gets them only at its start.
MAX_HINTS = 50

Entries = dict[str, tuple[int, dict[str, Any]]]
# The DAGs and tasks that other files have, where a document is only one part of a plan.
Elsewhere = Container[tuple[str, str]]


def count_tasks(document: dict[str, Any]) -> int:
    return sum(len(dag["tasks"]) for _, dag in _mappings(document, "dags") if type(dag.get("tasks")) is list)


def reference_problems(document: dict[str, Any], elsewhere: Elsewhere) -> list[Problem]:
    problems: list[Problem] = []
    for key in ("pools", "workers", "dependencies", "incidents"):
        _by_name(document, key, "name", (), problems)
    _check_unique(document, "waivers", ("rule", "resource"), problems)
    _check_unique(document, "alert_overrides", ("state", "resource"), problems)
    dags = _by_name(document, "dags", "dag_id", (), problems)
    for index, dag in _mappings(document, "dags"):
        tasks = _by_name(dag, "tasks", "task_id", ("dags", index), problems)
        _check_order(str(dag.get("dag_id")), tasks, ("dags", index, "tasks"), elsewhere, problems)
    for dag_id, (index, _) in _by_name(document, "backfills", "dag_id", (), problems).items():
        if dag_id not in dags and ("dag", dag_id) not in elsewhere:
            message = f"There is no DAG {dag_id!r}.{_hint(dag_id, dags, problems)}"
            problems.append(Problem(message, ("backfills", index, "dag_id")))
    return problems


def _mappings(parent: dict[str, Any], key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    entries = parent.get(key)
    if type(entries) is list:
        for index, entry in enumerate(entries):
            if type(entry) is dict:
                yield index, entry


def _by_name(parent: dict[str, Any], key: str, field: str, at: Location, problems: list[Problem]) -> Entries:
    named: Entries = {}
    for index, entry in _mappings(parent, key):
        name = entry.get(field)
        if type(name) not in (str, int):
            continue
        if str(name) in named:
            problems.append(Problem(f"{name!r} is already listed in {key}.", (*at, key, index, field)))
        else:
            named[str(name)] = index, entry
    return named


def _check_unique(document: dict[str, Any], key: str, fields: tuple[str, ...], problems: list[Problem]) -> None:
    seen = set()
    for index, entry in _mappings(document, key):
        identity = tuple(str(entry.get(field)) for field in fields)
        if identity in seen:
            problems.append(Problem(f"Another entry has the same {' and '.join(fields)}.", (key, index, fields[0])))
        seen.add(identity)


def _upstream(task: dict[str, Any]) -> list[str]:
    names = split_and_trim(task.get("upstream"))
    return [str(name) for name in names if type(name) in (str, int)] if type(names) is list else []


def _check_order(dag_id: str, tasks: Entries, at: Location, elsewhere: Elsewhere, problems: list[Problem]) -> None:
    listed_in_order = True
    for index, task in tasks.values():
        if "upstream" not in task:
            continue
        for name in _upstream(task):
            if name not in tasks and ("task", f"{dag_id}/{name}") in elsewhere:
                continue
            if name not in tasks:
                message = f"This DAG has no task {name!r}.{_hint(name, tasks, problems)}"
                problems.append(Problem(message, (*at, index, "upstream")))
            elif tasks[name][0] >= index:
                listed_in_order = False
    if listed_in_order:
        return
    try:
        TopologicalSorter({name: _upstream(task) for name, (_, task) in tasks.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        route = " → ".join(cycle if len(cycle) < 9 else [*cycle[:4], "…", *cycle[-4:]])
        problems.append(Problem(f"These tasks form a cycle: {route}.", (*at, tasks[cycle[0]][0], "upstream")))


def _hint(name: str, known: Entries, problems: list[Problem]) -> str:
    near = near_match(name, known) if len(problems) < MAX_HINTS else None
    return f" Did you mean {near!r}?" if near else ""
