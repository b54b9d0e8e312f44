"""The smallest changes to a deployment that let its blocked tasks run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from planner.forecast.levers import Json, raising, setting
from planner.limits.limit import Limit, Status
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
    lever: Json  # Its first step is the least that lets one of the tasks in.
    enough: Json  # The step that lets them all in.


def unblocking_levers(review: Review, focus: list[TaskNode]) -> list[Json]:
    """Those that block the tasks in `focus` come first. A task may be blocked twice, so the last lever is them all."""
    waived = {task for task, finding in review.deciding.items() if finding.waiver}.difference(focus)
    tasks = [task for task in review.deployment.tasks if not task.dag.paused and task not in waived]
    blockers = [blocker for find in (_settings, _pools, _workers, _caps) for blocker in find(review.deployment, tasks)]
    wanted = set(focus)
    blockers.sort(key=lambda blocker: (wanted.isdisjoint(blocker.tasks), -len(blocker.tasks)))
    blockers = blockers[:MOST_BLOCKERS]
    levers = [blocker.lever for blocker in blockers]
    if len(blockers) > 1:
        levers.append(_together(blockers))
    return levers


def _together(blockers: list[Blocker]) -> Json:
    first, *others = (blocker.enough["change"] for blocker in blockers)
    *middle, last = (change[0].lower() + change[1:] for change in others)
    step = {
        "change": ", ".join([first, *middle, f"and {last}"]),
        "size": sum(blocker.enough["size"] for blocker in blockers),
        "changes": [change for blocker in blockers for change in blocker.enough["changes"]],
    }
    return {"title": "Lifting every block at once", "steps": [step], "unblocks": ""}


def _raised(tasks: list[TaskNode], title: str, place: tuple[str, str, str], now: float, needs: set[int]) -> Blocker:
    lever = raising(title, *place, now, needs)
    enough = next(step for step in lever["steps"] if step["changes"][0]["value"] == max(needs))
    amount = f"{min(needs):,}" if len(needs) == 1 else f"{min(needs):,} to {max(needs):,}"
    return Blocker(tasks, lever | {"unblocks": f"{who(tasks, 'needs', 'need')} {amount} to run at all."}, enough)


def _added(tasks: list[TaskNode], title: str, change: str, changes: list[Json]) -> Blocker:
    step = {"change": change, "size": 1, "changes": changes}
    return Blocker(tasks, {"title": title, "steps": [step], "unblocks": f"{who(tasks)} cannot run without it."}, step)


def _settings(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    if tasks and deployment.parallelism.capacity == 0:
        field = deployment.parallelism.setting.field
        yield _raised(tasks, field, ("settings", "", field), 0, {1})
    deferring = [task for task in tasks if task.lane and task.defers]
    if deferring and not deployment.triggerers.capacity:
        yield _added(deferring, "Running a triggerer", "Run a triggerer", [setting("settings", "", "triggerers", 1)])


def _pools(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    oversized = [task for task in tasks if task.lane and task.lane.weight > task.lane.pool.capacity]
    for pool, own in grouped(oversized, lambda task: lane_of(task).pool).items():
        needs = {lane_of(task).weight for task in own}
        blocker = _raised(own, str(pool), ("pool", pool.resource, "slots"), pool.capacity, needs)
        if pool.is_missing:
            blocker.lever["title"] = f"Creating {pool}"
            known = [name for name, other in deployment.pools.items() if other.status is Status.KNOWN]
            if near := near_match(pool.resource, known):
                blocker.lever["unblocks"] += f" Or was pool {shown(near)} meant?"
            for step in blocker.lever["steps"]:
                step["change"] = f"Create {pool} with {count(step['changes'][0]['value'], 'slot')}"
        yield blocker


def _workers(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    no_room = [task for task in tasks if task.lane and not task.lane.worker_claim.fits]
    names = {group.name for group in deployment.groups}
    for route, own in grouped(no_room, lambda task: lane_of(task).route).items():
        if route.groups:
            group = max(route.groups, key=lambda group: group.concurrency)
            title, needs = f"the concurrency of workers {shown(group.name)}", {task.pool_slots for task in own}
            yield _raised(own, title, ("worker", group.name, "concurrency"), group.concurrency, needs)
        elif route.stopped_groups:
            name = route.stopped_groups[0].name
            changes = [setting("worker", name, "max_replicas", None), setting("worker", name, "replicas", 1)]
            yield _added(own, f"Starting workers {shown(name)}", f"Give workers {shown(name)} a replica", changes)
        else:
            yield _new_worker(route, own, names)


def _new_worker(route: Route, tasks: list[TaskNode], names: set[str]) -> Blocker:
    stem = route.queue.strip()[:200] or "workers"
    name, number = stem, 1
    while name in names:
        number += 1
        name = f"{stem}_{number}"
    names.add(name)
    changes = [
        setting("worker", name, "queues", [route.queue]),
        setting("worker", name, "executor", route.dispatch.value),
    ]
    return _added(tasks, f"Starting a worker on {route}", f"Start a worker on {route}", changes)


def _caps(deployment: Deployment, tasks: list[TaskNode]) -> Iterator[Blocker]:
    shut_out: dict[Limit, list[TaskNode]] = defaultdict(list)
    for task in tasks:
        limits = [task.dag.runs]
        if task.lane:
            limits += [claim.limit for claim in task.dag.claims + task.own_claims]
        for limit in limits:
            if limit.capacity == 0:
                shut_out[limit].append(task)
    for limit, own in shut_out.items():
        yield _raised(own, limit.title, limit.own_setting, 0, {1})
