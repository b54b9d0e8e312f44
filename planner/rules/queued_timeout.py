from collections import defaultdict
from collections.abc import Iterator

from planner.limits.load import Load
from planner.limits.longest_waits import Wait, queued_waits
from planner.limits.model import DagNode, TaskNode
from planner.limits.scheduler import QueuedTimeout
from planner.limits.usage import queue_usage
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import count, shown, span

RULE = "queued-timeout"


def check(context: Context) -> Iterator[Finding]:
    timeout = context.deployment.scheduler.queued_timeout
    limit, setting = timeout.seconds, timeout.setting
    for route, users in context.by_route.items():
        if not route.groups or not route.complete or not context.examines(route):
            continue
        if all(group.sleeps_through(route.queue) for group in route.groups):
            yield _never_woken(route, users, timeout)
            continue
        wait, busy = _busiest_wait(route, context)
        if wait.seconds > limit:
            tasks = users if wait.startup > limit else [task for task in users if task.dag in busy]
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="at-risk",
                resource=route.queue,
                subject=str(route),
                limit=route,
                tasks=tasks or users,
                message=f"A task on {route} can wait {span(wait.seconds)} for a worker: {_arithmetic(wait)}. "
                f"{setting} is {span(limit)}.",
                consequence=_consequence(timeout),
                fixes=_fixes(route, wait, setting),
            )


def _never_woken(route: Route, users: list[TaskNode], timeout: QueuedTimeout) -> Finding:
    name = route.groups[0].name
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=route.queue,
        subject=str(route),
        limit=route,
        tasks=users,
        message=f"Tasks on {route} do not wake {shown(name)} from zero, so they start only while other "
        "work keeps it up.",
        consequence=_consequence(timeout),
        fixes=[
            Fix(f"Have the autoscaler of {shown(name)} count this queue too.", "worker", name),
            Fix(f"Keep one replica of {shown(name)} running.", "worker", name),
        ],
    )


def _busiest_wait(route: Route, context: Context) -> tuple[Wait, set[DagNode]]:
    """The wait at the time of day when most is asked of these workers."""
    load, groups = context.load, set(route.groups)
    only_startup = Wait("", 0, 0, startup=route.startup)
    is_weighted = route.counts_pool_slots
    if route.slots >= load.deployment.parallelism.capacity and not is_weighted:
        return only_startup, set()
    sharing = [tasks for other, tasks in context.by_route.items() if not groups.isdisjoint(other.groups)]
    instances: dict[DagNode, float] = defaultdict(float)
    work: dict[DagNode, float] = defaultdict(float)
    for tasks in sharing:
        for task in tasks:
            instances[task.dag] += task.width
            work[task.dag] += task.width * task.held_p95
    admitted = {dag: min(own * load.runs(dag), load.places(dag.active_tasks, dag)) for dag, own in instances.items()}
    if max(context.busy_times.by_minute(admitted)) <= route.slots and not is_weighted:
        return only_startup, set()
    waits = []
    for amounts in (admitted, {dag: admitted[dag] * work[dag] / instances[dag] for dag in admitted}):
        busy = context.busy_times.busiest(amounts)
        together = Load(
            load.deployment, load.absent, runs=load.runs, tasks=[t for own in sharing for t in own if t.dag in busy]
        )
        waits.append((queued_waits(together, queue_usage(together))[route], busy))
    return max(waits, key=lambda pair: pair[0].seconds)


def _arithmetic(wait: Wait) -> str:
    startup = f"a new worker takes {span(wait.startup)} to start"
    if not wait.waves:
        return startup
    backlog = (
        f"{wait.arrivals:,.0f} can be queued for {count(round(wait.at_once), 'slot')}, which makes "
        f"{count(wait.waves, 'wave')} of {span(wait.p95)}{' (assumed)' if wait.assumed else ''}"
    )
    return f"{backlog}, and {startup}" if wait.startup else backlog


def _consequence(timeout: QueuedTimeout) -> str:
    if timeout.token_expires_first:
        return "The token made when it was queued has expired when it starts, so it fails."
    return "Airflow takes it for stuck and sends it to the back of the queue. The third time, it fails it."


def _fixes(route: Route, wait: Wait, setting: str) -> list[Fix]:
    group = route.groups[0].name
    fixes = [Fix(f"Raise {setting} above {span(wait.seconds)}.", "settings")]
    if wait.waves:
        pool = {"name": route.queue, "slots": route.slots}
        fixes.insert(
            0, Fix(f"Put them in a pool of {route.slots:,}, so that they wait in scheduled instead.", "pool", new=pool)
        )
    return [*fixes, Fix(f"Give {shown(group)} more replicas that are always up.", "worker", group)]
