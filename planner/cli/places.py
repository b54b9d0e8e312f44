"""The file and line that each finding is about, for annotations in a pull request."""

from collections.abc import Iterator
from typing import NamedTuple

from planner.cli.checking import Checked
from planner.plan import text
from planner.plan.parts import KINDS, Ref
from planner.plan.problems import Location
from planner.plan.schema import Plan
from planner.rules.finding import Finding

# The field of a task that each rule is about, so that an annotation lands on that line.
FIELDS = {
    "exceeds-pool": "pool_slots",
    "exceeds-worker": "pool_slots",
    "missing-pool": "pool",
    "no-worker": "queue",
    "unknown-executor": "executor",
    "missing-requirement": "requires",
    "no-triggerer": "sensor",
    "exceeds-budget": "uses",
    "retry-mismatch": "retry_on",
    "futile-retry": "failures",
    "wrong-team": "pool",
}


class Place(NamedTuple):
    file: str
    line: int


def places(checked: Checked) -> dict[Finding, Place]:
    """A finding is placed at its first task, or else at the part that it is about."""
    found = dict.fromkeys(checked.review.findings, Place(checked.fallback_file, 1))
    for file in checked.files:
        index = dict(_locations(file.plan))
        located = {}
        for finding in checked.review.findings:
            location = _task_location(finding, index, file.plan) if finding.tasks else _part_location(finding, index)
            if location:
                located[finding] = location
        lines = text.find_lines(file.text, list(located.values()))
        for finding, line in zip(located, lines, strict=True):
            found[finding] = Place(file.name, line or 1)
    return found


def _locations(plan: Plan) -> Iterator[tuple[Ref, Location]]:
    for kind in ("pool", "worker", "dependency"):
        plural = KINDS[kind].plural
        for position, part in enumerate(getattr(plan, plural) or ()):
            yield (kind, part.name), (plural, position)
    for dag_position, dag in enumerate(plan.dags):
        for task_position, task in enumerate(dag.tasks):
            yield ("task", f"{dag.dag_id}/{task.task_id}"), ("dags", dag_position, "tasks", task_position)


def _task_location(finding: Finding, index: dict[Ref, Location], plan: Plan) -> Location | None:
    """The first task that states the field itself, or else the first task."""
    field = FIELDS.get(finding.rule, "task_id")
    in_this_file = [index["task", task.name] for task in finding.tasks if ("task", task.name) in index]
    if not in_this_file:
        return None
    for location in in_this_file:
        _, dag_position, _, task_position = location
        task = plan.dags[int(dag_position)].tasks[int(task_position)]
        if getattr(task, field) is not None:
            return (*location, field)
    return (*in_this_file[0], field)


def _part_location(finding: Finding, index: dict[Ref, Location]) -> Location | None:
    for fix in finding.fixes:
        if (fix.kind, fix.key) in index:
            return index[fix.kind, fix.key]
    return None
