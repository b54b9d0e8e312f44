"""The smallest changes to a deployment that let its blocked tasks run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from planner.forecast.headlines import lower_first
from planner.forecast.levers import Lever, Step, raising, sizes_to_try
from planner.forecast.results.advice import FieldChange
from planner.limits.limit import Limit, Setting, Status
from planner.limits.load import grouped, lane_of
from planner.limits.model import Deployment, TaskNode
from planner.limits.workers import Route
from planner.rules.finding import who
from planner.rules.review import Review
from planner.wording import count, near_match, shown

MOST_BLOCKERS = 8


@dataclass
class Blocker:
    tasks: list[TaskNode]
    lever: Lever  # Its first step is the least that lets one of the tasks run.
    enough_for_all: Step


def unblocking_levers(review: Review, focus: list[TaskNode]) -> list[Lever]:
    """Those that block the tasks in `focus` come first. A task may be blocked twice, so the last lever is them all."""
    deployment = review.deployment
    in_focus = set(focus)
    waived = {task for task, finding in review.deciding.items() if finding.waiver} - in_focus
    tasks = [task for task in deployment.tasks if not task.dag.paused and task not in waived]
    blockers = [
        *_settings(deployment, tasks),
        *_pools(deployment, tasks),
        *_workers(deployment, tasks),
        *_caps(tasks),
    ]
    blockers.sort(key=lambda blocker: (in_focus.isdisjoint(blocker.tasks), -len(blocker.tasks)))
    blockers = blockers[:MOST_BLOCKERS]
    levers = [blocker.lever for blocker in blockers]
    if len(blockers) > 1:
        levers.append(_all_at_once([blocker.enough_for_all for blocker in blockers]))
    return levers


def _all_at_once(steps: list[Step]) -> Lever:
    clauses = [steps[0].description]
    clauses += [lower_first(step.description) for step in steps[1:]]
    clauses[-1] = f"and {clauses[-1]}"
    combined = Step(
        description=", ".join(clauses),
        size=sum(step.size for step in steps),
        changes=[change for step in steps for change in step.changes],
    )
    return Lever("Fixing everything that blocks a task", [combined], unblocks=True)


def _too_small(tasks: list[TaskNode], title: str, setting: Setting, now: float, needs: set[int]) -> Blocker:
    amount = f"{min(needs):,}"
    if len(needs) > 1:
        amount += f" to {max(needs):,}"
    lever = raising(title, setting, now, needs)
    lever.unblocks = True
    lever.note = f"{who(tasks, 'needs', 'need')} {amount} to run at all."
    step_to = dict(zip(sizes_to_try(now, needs), lever.steps, strict=True))
    return Blocker(tasks, lever, step_to[max(needs)])


def _absent(tasks: list[TaskNode], title: str, description: str, changes: list[FieldChange]) -> Blocker:
    step = Step(description, 1, changes)
    lever = Lever(title, [step], unblocks=True, note=f"{who(tasks)} cannot run without it.")
    return Blocker(tasks, lever, step)


def _settings(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    if tasks and deployment.parallelism.capacity == 0:
        field = deployment.parallelism.setting.field
        yield _too_small(tasks, field, Setting("settings", "", field), 0, {1})
    deferring = [task for task in tasks if task.lane and task.defers]
    if deferring and not deployment.triggerers.capacity:
        changes = [FieldChange("settings", None, "triggerers", 1)]
        yield _absent(deferring, "Running a triggerer", "Run a triggerer", changes)


def _pools(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    oversized = [task for task in tasks if task.lane and task.lane.weight > task.lane.pool.capacity]
    for pool, blocked in grouped(oversized, lambda task: lane_of(task).pool).items():
        needs = {lane_of(task).weight for task in blocked}
        blocker = _too_small(blocked, str(pool), Setting("pool", pool.resource, "slots"), pool.capacity, needs)
        if pool.is_missing:
            _reword_as_creating(blocker.lever, pool, deployment)
        yield blocker


def _reword_as_creating(lever: Lever, pool: Limit, deployment: Deployment) -> None:
    lever.title = f"Creating {pool}"
    for step in lever.steps:
        slots = step.changes[0].value
        step.description = f"Create {pool} with {count(slots, 'slot')}"
    known = [name for name, other in deployment.pools.items() if other.status is Status.KNOWN]
    near = near_match(pool.resource, known)
    if near:
        lever.note += f" Or did you mean pool {shown(near)}?"


def _workers(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    no_room = [task for task in tasks if task.lane and not task.lane.worker_claim.fits]
    names_in_use = {group.name for group in deployment.groups}
    for route, blocked in grouped(no_room, lambda task: lane_of(task).route).items():
        if route.groups:
            group = max(route.groups, key=lambda group: group.concurrency)
            title = f"the concurrency of workers {shown(group.name)}"
            needs = {task.pool_slots for task in blocked}
            yield _too_small(blocked, title, Setting("worker", group.name, "concurrency"), group.concurrency, needs)
        elif route.stopped_groups:
            name = route.stopped_groups[0].name
            changes = [FieldChange("worker", name, "max_replicas", None), FieldChange("worker", name, "replicas", 1)]
            yield _absent(blocked, f"Starting workers {shown(name)}", f"Give workers {shown(name)} a replica", changes)
        else:
            name = _unused_name(route, names_in_use)
            names_in_use.add(name)
            changes = [
                FieldChange("worker", name, "queues", [route.queue]),
                FieldChange("worker", name, "executor", route.dispatch.value),
            ]
            yield _absent(blocked, f"Starting a worker on {route}", f"Start a worker on {route}", changes)


def _unused_name(route: Route, names_in_use: set[str]) -> str:
    stem = route.queue.strip()[:200] or "workers"
    name = stem
    number = 1
    while name in names_in_use:
        number += 1
        name = f"{stem}_{number}"
    return name


def _caps(tasks: list[TaskNode]) -> Iterator[Blocker]:
    blocked_by: dict[Limit, list[TaskNode]] = defaultdict(list)
    for task in tasks:
        limits = [task.dag.runs]
        if task.lane:
            limits += [claim.limit for claim in task.dag.claims + task.own_claims]
        for limit in limits:
            if limit.capacity == 0:
                blocked_by[limit].append(task)
    for limit, blocked in blocked_by.items():
        yield _too_small(blocked, limit.title, limit.own_setting, 0, {1})
