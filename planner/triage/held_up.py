"""Boundaries that come from other work: deadlocks, awaited DAGs, full triggerers and the line for pods."""

from planner.limits.limit import State
from planner.limits.load import lane_of
from planner.limits.model import TaskNode
from planner.limits.order import awaited_parents
from planner.triage.outlook import add_start
from planner.triage.situation import Occupancy, Other, Situation
from planner.triage.verdict import Diagnosis
from planner.wording import count, listing, shown

# With fewer pods than this ahead, the rate at which they are made explains no wait that anyone would ask about.
FEWEST_PODS_AHEAD = 10


def _needed_by(waiter: TaskNode) -> set[TaskNode]:
    """All the work that must end before its wait does."""
    found = set(waiter.wait.work if waiter.wait else ())
    unvisited = list(found)
    while unvisited:
        task = unvisited.pop()
        new = {*awaited_parents(task), *(task.wait.work if task.wait else ())} - found
        found |= new
        unvisited += new
    return found


def _weight(holder: Other, occupancy: Occupancy) -> int:
    if occupancy.limit.kind.waits_in is State.QUEUED:
        return lane_of(holder.task).worker_claim.weight
    return sum(claim.weight for claim in holder.task.admission_claims if claim.limit is occupancy.limit)


def deadlock(situation: Situation, occupancy: Occupancy) -> Diagnosis | None:
    """The holders that are waiting for this very task leave it no room."""
    needing = {task for task in {one.planned for one in occupancy.holders} if situation.task in _needed_by(task)}
    waiters = [holder for holder in occupancy.holders if holder.planned in needing]
    held = sum(_weight(waiter, occupancy) for waiter in waiters)
    if held + occupancy.claim.weight <= occupancy.limit.usable(occupancy.claim.weight):
        return None
    names = listing(list(dict.fromkeys(waiter.seen.task for waiter in waiters)))
    title = occupancy.limit.title
    return Diagnosis(
        "never-fits",
        f"It is in a deadlock over {title}",
        [
            f"{count(held, 'slot')} of {title} are held by {names}, which cannot end until this task has.",
            "Neither side moves until the wait times out.",
        ],
        f"Give {title} one more slot to end it now. Then make {names} wait in reschedule or deferrable mode, or in "
        "another pool.",
    )


def awaiting_other_work(situation: Situation) -> Diagnosis | None:
    wait = situation.task.wait
    if wait is None:
        return None
    name = shown(wait.dag_id)
    awaited = f"a run of {name}" if wait.is_for_whole_run else listing([task.name for task in wait.work] + wait.missing)
    because = [f"It has started, and waits for {awaited}."]
    if wait.dag and wait.dag.paused:
        because.append(f"{name} is paused, so nothing in it is scheduled.")
        return Diagnosis("dag-paused", f"It waits for {name}, which is paused", because, f"Unpause {name}.")
    for finding in situation.review.findings:
        if finding.rule in ("hopeless-wait", "wait-deadlock") and situation.task in finding.tasks:
            because.append(finding.message)
    step = f"Find what has not ended in that run of {name}, and triage it."
    return Diagnosis("ran", f"It did start, and waits for {name}", because, step, more_workers_help=None)


def triggerers_are_full(situation: Situation) -> Diagnosis | None:
    triggerers, since = situation.deployment.triggerers, situation.evidence.started_at or situation.now
    earlier = sum(other.state is State.DEFERRED and (other.seen.since or since) <= since for other in situation.others)
    if earlier < triggerers.capacity:
        return None
    because = [
        f"The triggerers run {triggerers.capacity:,} triggers at once, and {earlier:,} tasks deferred before it."
    ]
    return Diagnosis("capacity-full", "The triggerers are full", because, "Raise [triggerer] capacity, or add one.")


def behind_other_pods(situation: Situation) -> Diagnosis | None:
    since = situation.evidence.queued_at or situation.now
    ahead = 0
    for other in situation.others:
        if other.state is State.QUEUED and lane_of(other.task).route.makes_pods:
            ahead += (other.seen.since or since) <= since
    if ahead < FEWEST_PODS_AHEAD:
        return None
    each_loop = count(situation.deployment.scheduler.pods_per_loop, "pod")
    diagnosis = Diagnosis(
        "capacity-full",
        "It is in line for a pod",
        [f"The executor makes {each_loop} in each scheduler loop, and {ahead:,} tasks were queued no later than it."],
        "Raise [kubernetes_executor] worker_pods_creation_batch_size. If none of those tasks is starting, look at "
        "their pods' events instead.",
    )
    add_start(diagnosis, situation, lane_of(situation.task).route, State.QUEUED)
    return diagnosis
