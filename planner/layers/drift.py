"""Where the latest attempts differ from the plan: in another pool, on another queue, or running although blocked."""

from dataclasses import dataclass
from datetime import UTC, datetime

from planner.history.latest import Attempt, Latest
from planner.layers.change_times import ANYTHING, EVERY_QUEUE, FIRST_SYNC, last_change
from planner.layers.echoes import set_learnt
from planner.layers.layer import Layer, Place, Stack, dag_of
from planner.limits.build import build
from planner.limits.load import lane_of
from planner.limits.workers import Route
from planner.plan import schema
from planner.plan.parts import SETTINGS, Data, Parts, Ref, join
from planner.plan.read import validate
from planner.rules import exceeds_budget, hopeless_wait, missing_requirement, no_triggerer
from planner.rules.finding import Finding
from planner.rules.review import FAULT_RULES, review
from planner.serializing import adapter, as_json, from_json

DEFAULT_QUEUE = schema.Airflow().default_queue
# A task that one of these blocks never starts. One that is blocked in any other way may start, and never succeed.
KEEP_FROM_STARTING = {rule.RULE for rule in FAULT_RULES} - {
    rule.RULE for rule in (no_triggerer, missing_requirement, exceeds_budget, hopeless_wait)
}


@dataclass
class Blockage:
    """Why the rules call a task blocked."""

    places: list[Place]  # An attempt counts only if it is later than the last change to any of these.
    needs_success: bool


def latest_of(history: Layer, ref: Ref) -> Latest | None:
    stored = history.evidence.get(ref)
    return from_json(Latest, stored) if stored else None


def learn_places(stack: Stack, history: Layer, parts: Parts) -> None:
    """Learn `ran_in_pool` and `ran_on_queue`, and take back all else that attempts said against the plan."""
    default_queue = parts[SETTINGS].get("default_queue", DEFAULT_QUEUE)
    found: Parts = {}
    other_queues: dict[Ref, Attempt] = {}
    for ref, task in parts.items():
        latest = latest_of(history, ref) if ref[0] == "task" else None
        if latest is None:
            continue
        found[ref] = {}
        if task.get("empty"):
            continue
        attempt = latest.attempt
        if attempt.pool not in (None, task.get("pool", schema.DEFAULT_POOL)):
            changed_at = _changed_at(stack, task, [Place(*ref, "pool")])
            _note(found[ref], "ran_in_pool", attempt.pool, attempt.run_began, changed_at)
        if attempt.queue not in (None, task.get("queue", default_queue)):
            other_queues[ref] = attempt

    for ref in _where_the_queue_matters(other_queues, parts):
        places = [Place(*ref, "queue")]
        if "queue" not in parts[ref]:
            places.append(Place(*SETTINGS, "default_queue"))
        attempt = other_queues[ref]
        _note(found[ref], "ran_on_queue", attempt.queue, attempt.run_began, _changed_at(stack, parts[ref], places))

    for ref, values in found.items():
        for name in schema.OBSERVED_FIELDS:
            set_learnt(history, ref, name, values.get(name))


def _changed_at(stack: Stack, task: Data, places: list[Place]) -> float:
    """The commands keep no database, so a plan file carries the time from one import to the next."""
    changed_at = last_change(stack, places)
    if "changed_at" in task:
        moment = adapter(datetime).validate_python(task["changed_at"])
        changed_at = max(changed_at, moment.timestamp())
    return changed_at


def _note(values: Data, name: str, value: object, seen_at: float, changed_at: float) -> None:
    if seen_at > changed_at:
        values[name] = value
    else:
        written = datetime.fromtimestamp(changed_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        values["changed_at"] = max(written, values.get("changed_at", ""))


def _where_the_queue_matters(attempts: dict[Ref, Attempt], parts: Parts) -> list[Ref]:
    """The model is asked about a plan that has each task twice: as declared, and on its attempt's queue."""
    if not attempts:
        return []
    twice = {SETTINGS: parts[SETTINGS]}
    for number, (ref, attempt) in enumerate(attempts.items()):
        dag_id = f"dag{number}"
        twice["dag", dag_id] = {"dag_id": dag_id} | _only(parts["dag", dag_of(ref)], "team_name")
        declared = _only(parts[ref], "executor", "queue")
        twice["task", f"{dag_id}/declared"] = declared | {"task_id": "declared"}
        twice["task", f"{dag_id}/seen"] = declared | {"task_id": "seen", "queue": attempt.queue}
    mattering = []
    for ref, dag in zip(attempts, build(validate(join(twice))).dags, strict=True):
        declared_route, seen_route = (lane_of(task).route for task in dag.tasks)
        if declared_route.needs_worker or declared_route.dispatch is not seen_route.dispatch:
            mattering.append(ref)
    return mattering


def _only(data: Data, *names: str) -> Data:
    return {name: data[name] for name in names if name in data}


def find_blockages(history: Layer, plan: schema.Plan) -> None:
    """Note each blocked task that last ran just where the plan has it. `plan` has no `seen_running` from history."""
    blockages: dict[Ref, Blockage] = {}
    has_own_fault = set()
    for finding in review(plan).findings:
        if finding.verdict != "blocked":
            continue
        places = _places_behind(finding)
        for task in finding.tasks:
            ref = "task", task.name
            latest = latest_of(history, ref)
            if latest is None or latest.started is None or task.lane is None:
                continue
            started, route = latest.started, task.lane.route
            is_same_queue = started.queue == route.queue or not route.needs_worker
            if (started.pool, started.pool_slots) != (task.lane.pool.resource, task.pool_slots) or not is_same_queue:
                continue
            blockage = blockages.setdefault(ref, Blockage([Place(*ref, ""), Place("dag", dag_of(ref), "")], False))
            blockage.places += places
            # What is blocked only because of another task is freed when that one is.
            if finding.cause is None:
                has_own_fault.add(ref)
                blockage.needs_success |= finding.rule not in KEEP_FROM_STARTING
    history.blockages = {ref: as_json(blockage) for ref, blockage in blockages.items() if ref in has_own_fault}


def _places_behind(finding: Finding) -> list[Place]:
    limit = finding.limit
    if finding.cause:
        return _places_behind(finding.cause) + [Place("task", task.name, "") for task in finding.cause.tasks[:1]]
    if isinstance(limit, Route):
        settings = [Place(*SETTINGS, name) for name in ("executors", "teams", "version", "kubernetes_queue")]
        return [Place("queue", limit.queue, ""), EVERY_QUEUE, *settings]
    if limit is None or finding.rule not in {rule.RULE for rule in FAULT_RULES}:
        return [ANYTHING, FIRST_SYNC]
    kind, key, field = limit.setting
    if kind == "settings":
        return [Place(*SETTINGS, field), FIRST_SYNC]
    return [Place(kind, key, ""), Place(kind, "", ""), FIRST_SYNC]


def learn_running(stack: Stack, history: Layer, parts: Parts) -> None:
    """Learn `seen_running`, for the blockages that were last found."""
    for ref, stored in history.blockages.items():
        latest = latest_of(history, ref)
        if ref not in parts or latest is None or latest.started is None:
            continue
        blockage = from_json(Blockage, stored)
        if latest.is_stuck or (blockage.needs_success and not latest.started.succeeded):
            continue
        values = _only(history.learnt.get(ref, {}), "changed_at")
        # Each sync by a command is a first one, so that time is not written into the plan.
        lasting = [place for place in blockage.places if place != FIRST_SYNC]
        _note(values, "seen_running", True, latest.started.at, _changed_at(stack, parts[ref], lasting))
        if latest.started.at <= last_change(stack, blockage.places):
            values.pop("seen_running", None)
        for name, value in values.items():
            set_learnt(history, ref, name, value)
