from collections import defaultdict
from collections.abc import Iterator

from planner.limits.load import Load
from planner.limits.model import DagNode, Dispatch, Route, TaskNode
from planner.limits.usage import queue_usage
from planner.limits.waits import Wait, queued_waits
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import count, shown, span

RULE = "queued-timeout"


def check(context: Context) -> Iterator[Finding]:
    limit, setting = context.deployment.queued_limit
    for route, users in context.by_route.items():
        if not route.groups or not route.complete or not context.examines(route):
            continue
        if all(group.sleeps_through(route.queue) for group in route.groups):
            yield _never_woken(route, users, setting)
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
                consequence=_consequence(setting),
                fixes=_fixes(route, wait, setting),
            )


def _never_woken(route: Route, users: list[TaskNode], setting: str) -> Finding:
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
        consequence=_consequence(setting),
        fixes=[
            Fix(f"Have the autoscaler of {shown(name)} count this queue too.", "worker", name),
            Fix(f"Keep one replica of {shown(name)} running.", "worker", name),
        ],
    )


def _busiest_wait(route: Route, context: Context) -> tuple[Wait, set[DagNode]]:
    """The wait at the time of day when most is asked of these workers."""
    load, groups = context.load, set(route.groups)
    only_startup = Wait("", 0, 0, startup=route.startup)
    edge = route.dispatch is Dispatch.EDGE
    if route.slots >= load.deployment.parallelism.capacity and not edge:
        return only_startup, set()
    sharing = [tasks for other, tasks in context.by_route.items() if not groups.isdisjoint(other.groups)]
    instances: dict[DagNode, float] = defaultdict(float)
    work: dict[DagNode, float] = defaultdict(float)
    for tasks in sharing:
        for task in tasks:
            instances[task.dag] += task.spec.map_count
            work[task.dag] += task.spec.map_count * task.held_p95
    admitted = {dag: min(own * load.runs(dag), load.places(dag.active_tasks, dag)) for dag, own in instances.items()}
    if max(context.timetable.by_minute(admitted)) <= route.slots and not edge:
        return only_startup, set()
    waits = []
    for amounts in (admitted, {dag: admitted[dag] * work[dag] / instances[dag] for dag in admitted}):
        busy = context.timetable.busiest(amounts)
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


def _consequence(setting: str) -> str:
    if setting == "task_queued_timeout":
        return "Airflow takes it for stuck and sends it to the back of the queue. The third time, it fails it."
    return "The token made when it was queued has expired when it starts, so it fails."


def _fixes(route: Route, wait: Wait, setting: str) -> list[Fix]:
    group = route.groups[0].name
    fixes = [Fix(f"Raise {setting} above {span(wait.seconds)}.", "settings")]
    if wait.waves:
        pool = {"name": route.queue, "slots": route.slots}
        fixes.insert(
            0, Fix(f"Put them in a pool of {route.slots:,}, so that they wait in scheduled instead.", "pool", new=pool)
        )
    return [*fixes, Fix(f"Give {shown(group)} more replicas that are always up.", "worker", group)]
