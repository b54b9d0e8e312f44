"""What a forecast had to take for granted."""

from collections.abc import Iterator

from planner.forecast.tables import Tables, is_simulated
from planner.limits.arrivals import Origin
from planner.limits.model import ASSUMED_DURATION, Mode, Past
from planner.limits.scheduler import CONTAINER_START
from planner.wording import count, listing, shown, span

WHY_IDLE = {
    Origin.MANUAL: "These have no schedule and no history, so they never run",
    Origin.ASSETS: "These are started by assets from outside and have no history, so they are left out",
    Origin.UNKNOWN: "These have a timetable that is not understood and no history, so they are left out",
}


def assumptions(tables: Tables) -> list[str]:
    return [
        *_of_the_scheduler(tables),
        *_of_tasks(tables),
        *_of_runs(tables),
        *_of_pools_and_workers(tables),
        *_of_waits_and_failures(tables),
        *tables.deployment.notes,
    ]


def _origin(stated: float | None, learnt: float | None) -> str:
    if stated is not None:
        return "as stated"
    return "the default" if learnt is None else "learnt from history"


def _of_the_scheduler(tables: Tables) -> Iterator[str]:
    scheduler = tables.deployment.scheduler
    observed = tables.window.observed
    yield (
        f"Airflow {tables.deployment.version} starts idle, with nothing to catch up. Runs still open a week after "
        "the last one is due are reported as unfinished."
    )
    origin = _origin(scheduler.stated_loop, observed.scheduler_delay)
    yield f"A scheduler loop takes {span(tables.loop)} ({origin}), and skips over tasks that do not fit."
    origin = _origin(scheduler.stated_start_delay, observed.start_delay)
    yield f"A free worker starts a task in {tables.start_delay:.2g}s ({origin})."


def _of_tasks(tables: Tables) -> Iterator[str]:
    if len(tables.initial.widths):
        yield "Mapped tasks vary in size as map_spread says. Those of one run are all large or all small together."
    fixed_width = []
    for dag in tables.review.plan.dags:
        fixed_width += [f"{dag.dag_id}/{task.task_id}" for task in dag.tasks if task.map_spread and not task.widths]
    if fixed_width:
        yield (
            "These have map_count instances in every run, because it is not the largest count in their map_spread: "
            f"{listing(fixed_width)}."
        )
    awaited = tables.deployment.awaited
    untimed = [task.name for task in tables.review.load.tasks if not task.duration and task not in awaited]
    if untimed:
        yield f"{count(len(untimed), 'task')} with no duration take {span(ASSUMED_DURATION)}: {listing(untimed)}."
    if tables.initial.tasks["sigma"].any():
        yield "Durations that vary are log-normal, and independent of each other."
    branches = [branch for dag in tables.deployment.dags if not dag.paused for branch in dag.branches]
    if unrated := [branch.task.name for branch in branches if not branch.has_rates]:
        yield f"With no history, a branch takes each arm as often and a short circuit goes on: {listing(unrated)}."


def _of_runs(tables: Tables) -> Iterator[str]:
    for origin, why in WHY_IDLE.items():
        idle = [dag.dag_id for dag in tables.arrivals.idle if dag.arrivals.origin is origin]
        if idle:
            yield f"{why}: {listing(idle)}."
    conditions = tables.arrivals.conditions
    if partly := [dag.dag_id for dag, condition in conditions.items() if condition != dag.arrivals.assets]:
        yield f"These go only by the assets that tasks here update, and not by those from outside: {listing(partly)}."
    if learnt := [dag.dag_id for dag in tables.arrivals.learnt]:
        yield f"These run at the same times as in their recent history: {listing(learnt)}."


def _of_pools_and_workers(tables: Tables) -> Iterator[str]:
    deployment = tables.deployment
    pools = [shown(pool.resource) for pool in tables.pools if not pool.is_known]
    if pools:
        yield f"These pools are not known, so they are unlimited: {listing(pools)}."
    queues = [shown(route.queue) for route in deployment.routes if route.needs_worker and not is_simulated(route)]
    if queues:
        yield f"The workers of these queues are not known, so tasks start at once: {listing(queues)}."
    if deployment.scheduler.stated_start_delay is None and any(route.makes_containers for route in deployment.routes):
        yield f"A container takes about {CONTAINER_START}s to start, and the cluster has room for any number."
    if any(route.makes_pods for route in deployment.routes):
        yield f"KubernetesExecutor makes {count(deployment.scheduler.pods_per_loop, 'pod')} in each scheduler loop."
    if any(group.min_replicas < group.max_replicas for group in deployment.groups):
        yield "A worker group scales up as soon as tasks queue, and down after 5 idle minutes."
    if any(group.scales_on for group in deployment.groups):
        yield "A worker group scales for all its queues, whatever scales_on says."


def _of_waits_and_failures(tables: Tables) -> Iterator[str]:
    deployment = tables.deployment
    tasks = tables.review.load.tasks
    waits = [task.wait for task in tasks if task.wait]
    if waits or any(task.mode is not Mode.WORKS for task in tasks):
        yield "Sensors check every minute, and time out only if their timeout is stated."
    if any(wait.date_is_unknown or (wait.delta is None and not wait.starts_the_run) for wait in waits):
        yield "A wait with no execution_delta is for the run that is due nearest to its own."
    idle = set(tables.arrivals.idle) - set(deployment.triggered.values())
    if unchecked := [task.name for task in tasks if task.wait and task.wait.dag in idle]:
        yield f"These wait for a DAG that has no run here, so how long they wait is not known: {listing(unchecked)}."
    if waits or any(task.awaits_past is not Past.NOTHING for task in tasks):
        yield "A failure is dealt with at once: a task that waits for it fails too, and the next run goes on."
    if len(tables.initial.failures):
        yield "A failed attempt lasts as long as a successful one."
    if len(tables.initial.uses):
        yield "A rate limit slows the tasks that share it. Connections are counted, but never make a task wait."
    backfills = [dag.backfill for dag in deployment.dags if dag.backfill]
    if any(backfill.start is None or backfill.runs is None for backfill in backfills):
        yield "A backfill with no start begins at once, and one with no number of runs has max_active_runs of them."
