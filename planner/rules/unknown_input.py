from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.limit import Limit, Status
from planner.limits.load import lane_of
from planner.limits.model import Lane, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, split_paused, who
from planner.rules.stranding import strand
from planner.wording import count, listing, shown

RULE = "unknown-input"
COMPLETE = "If the plan already lists all {0}, say so: remove {0} from partial, or write `{0}: []` for none."


class Gap(NamedTuple):
    """Something that the plan does not say. All the pools or queues that it hides make one finding."""

    resource: str
    question: str
    fixes: tuple[tuple[str, str], ...]


GAPS = {
    "pools": Gap(
        "pools",
        "The list of pools is not complete, and does not include {}",
        (("Add the pools; `airflow pools list` shows them.", "pool"), (COMPLETE.format("pools"), "settings")),
    ),
    "workers": Gap(
        "workers",
        "The workers are not all known, and no known one can take work from {}",
        (
            ("Add the workers and their queues; `celery inspect active_queues` shows them.", "worker"),
            ("State the queues of any group whose queues are null.", ""),
            (COMPLETE.format("workers"), "settings"),
        ),
    ),
    "provides": Gap(
        "provides",
        "It is not stated what {} provides",
        (("State `provides` on every worker group that reads these tasks' queues.", ""),),
    ),
    "dependencies": Gap("dependencies", "The plan has no budget for {}", (("Add the dependency.", "dependency"),)),
    "waits_for": Gap("waits_for", "The plan has no task or DAG {}", (("Add it, or correct waits_for.", ""),)),
    "version": Gap(
        "version",
        "The Airflow version is not stated, and a {} of 0 is unlimited in Airflow 2 but stops Airflow 3",
        (("State the Airflow version.", "settings"),),
    ),
    "executors": Gap(
        "executors",
        "Slotwise does not know how {} finds a worker",
        (("If it extends one of Airflow's executors, list that one in its place.", "settings"),),
    ),
}


def check(context: Context) -> Iterator[Finding]:
    blocked = context.stranding.fates
    doubted: dict[str, dict[TaskNode, str]] = defaultdict(dict)
    for lane in context.deployment.lanes:
        for gap, name in _gaps(lane, context.deployment.parallelism):
            doubted[gap].update((task, name) for task in lane.tasks if task not in blocked)
    for task in context.deployment.tasks:
        if (task.requires or task.uses or task.wait) and task.lane and task not in blocked:
            for gap, name in _own_gaps(task, context):
                doubted[gap][task] = name
    for key, names in doubted.items():
        for tasks in split_paused(names):
            yield _finding(GAPS[key], tasks, sorted({names[task] for task in tasks}), context)


def _gaps(lane: Lane, parallelism: Limit) -> Iterator[tuple[str, str]]:
    route = lane.route
    if parallelism.status is Status.UNKNOWN:
        yield "version", parallelism.resource
    if lane.pool.status is Status.UNKNOWN:
        yield "pools", lane.pool.resource
    if not route.complete and not route.listed_workers_fit(lane.worker_claim.weight):
        yield "workers", route.queue
    if not route.is_understood:
        yield "executors", route.executor


def _own_gaps(task: TaskNode, context: Context) -> Iterator[tuple[str, str]]:
    if task.requires:
        yield from (("provides", group.name) for group in lane_of(task).route.groups if group.provides is None)
    yield from (("dependencies", use.budget.resource) for use in task.uses if not use.budget.is_known)
    if task.wait and task.wait.missing:
        yield "waits_for", task.wait.missing[0]


def _finding(gap: Gap, tasks: list[TaskNode], names: list[str], context: Context) -> Finding:
    finding = Finding(
        rule=RULE,
        severity="warning",
        verdict="unknown",
        resource=names[0] if len(names) == 1 else gap.resource,
        subject=gap.resource,
        tasks=tasks,
        message=f"{gap.question.format(listing(list(map(shown, names)), most=8))}. "
        f"{who(tasks, 'depends', 'depend')} on the answer",
        consequence="These tasks may run, or may never run. Until the plan says, they are not shown as fine.",
        fixes=[Fix(text, kind, new=None if kind == "settings" else {}) for text, kind in gap.fixes],
        fate=Fate.NEVER_ENDS,
    )
    # Whatever would be stranded if the answer were bad is in doubt as well.
    supposed = strand([finding], context.deployment.awaited)
    after = [t for t in supposed.inherited if t not in supposed.faults and t not in context.stranding.fates]
    finding.tasks, finding.fate = tasks + after, None
    finding.message += f", and {count(len(after), 'more task')} downstream." if after else "."
    return finding
