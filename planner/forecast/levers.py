"""The single changes that advice can try, each as a ladder of steps from small to large."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from math import ceil, inf
from typing import Any

from planner.forecast.goals import held_runs
from planner.forecast.headlines import unfinished_runs
from planner.forecast.simulation import Forecast
from planner.limits.limit import Limit, Status
from planner.limits.load import grouped, lane_of
from planner.limits.model import DagNode, Deployment, TaskNode
from planner.limits.workers import Group
from planner.plan.schema import LARGEST_COUNT
from planner.wording import count, shown, span

Json = dict[str, Any]
GROWTH = (1.25, 1.5, 2, 3, 5)
MOST_OF_A_KIND = 3


def setting(kind: str, name: str, field: str, value: Any) -> Json:
    return {"kind": kind, "name": name or None, "field": field, "value": value}


def raising(title: str, kind: str, name: str, field: str, now: float, needs: Collection[int] = ()) -> Json:
    """`needs` are the sizes at which blocked tasks fit. A step below them all would be of no use."""
    base = max(needs, default=now)
    grown = {min(ceil(base * factor), LARGEST_COUNT) for factor in GROWTH}
    sizes = sorted({*(sorted(needs)[:MOST_OF_A_KIND] or [int(now) + 1]), int(base), *grown} - {now})
    steps = [
        {
            "change": f"Raise {title} from {now:,.0f} to {size:,}",
            "size": size / max(now, 1) - (now > 0),
            "changes": [setting(kind, name, field, size)],
        }
        for size in sizes
    ]
    return {"title": f"Raising {title}", "steps": steps}


def levers(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Json]:
    """`focus` holds the tasks that the goal is about."""
    deployment = forecast.totals.tables.deployment
    waited = {(wait["state"], wait["resource"]): wait["mean_s"] * wait["attempts"] for wait in forecast.result["waits"]}
    pools = sorted(
        grouped(focus, lambda t: lane_of(t).pool), key=lambda pool: -waited.get(("scheduled", pool.resource), 0)
    )
    pools = [pool for pool in pools if 0 < pool.capacity < inf and pool.status is Status.KNOWN][:MOST_OF_A_KIND]
    for pool in pools:
        yield raising(str(pool), "pool", pool.resource, "slots", pool.capacity)
    parallelism = deployment.parallelism
    if parallelism.setting.field == "parallelism" and 0 < parallelism.capacity < inf:
        yield raising("parallelism", "settings", "", "parallelism", parallelism.capacity // deployment.scheduler.count)
    routes = sorted(
        grouped(focus, lambda t: lane_of(t).route), key=lambda route: -waited.get(("queued", route.queue), 0)
    )
    for group in list(dict.fromkeys(route.groups[0] for route in routes if route.groups))[:MOST_OF_A_KIND]:
        yield _replicas(group)
    yield from _own_limits(forecast, focus)
    if forecast.result["expired_tokens"]:
        yield _token_lifetime(deployment)
    users = grouped(forecast.totals.tables.review.load.tasks, lambda task: lane_of(task).pool)
    pools = [pool for pool in pools if pool in users]  # The others have only tasks that never run.
    for pool in pools[:2]:
        yield from _own_pool_for_heavy(pool, users[pool], deployment)
    if pools:
        yield from _staggering(list(dict.fromkeys(task.dag for task in users[pools[0]])))


def _replicas(group: Group) -> Json:
    field = "max_replicas" if group.min_replicas < group.max_replicas else "replicas"
    lever = raising(f"the {field} of workers {shown(group.name)}", "worker", group.name, field, group.max_replicas)
    for step in lever["steps"] if field == "replicas" else ():
        step["changes"].insert(0, setting("worker", group.name, "max_replicas", None))
    return lever | {"title": f"Adding workers to {shown(group.name)}"}


def _token_lifetime(deployment: Deployment) -> Json:
    """Past task_queued_timeout a task is queued again with a new token, so that is as long as one needs to last."""
    timeout = deployment.scheduler.queued_timeout
    now, enough = timeout.token_lifetime, timeout.requeue_after
    step = {
        "change": f"Raise task_token_lifetime from {span(now)} to {span(enough)}",
        "size": enough / now - 1,
        "changes": [setting("settings", "", "task_token_lifetime", enough)],
    }
    return {"title": "Raising task_token_lifetime", "steps": [step]}


def _own_limits(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Json]:
    waited = forecast.totals.waited_for_limits()
    dags = list(dict.fromkeys(task.dag for task in focus))
    of_dags = Counter({claim.limit: waited[claim.limit] for dag in dags for claim in dag.claims})
    of_tasks = Counter({claim.limit: waited[claim.limit] for task in focus for claim in task.own_claims})
    for limit, _ in (+of_dags).most_common(2) + (+of_tasks).most_common(2):
        yield raising(limit.title, *limit.own_setting, limit.capacity)
    held = held_runs(forecast)
    behind = [dag for dag in dags if dag.deadline and dag.max_active_runs and dag.dag_id in held]
    for dag in sorted(behind, key=lambda dag: -held[dag.dag_id])[:2]:
        yield raising(
            f"max_active_runs of {shown(dag.dag_id)}",
            "dag",
            dag.dag_id,
            "max_active_runs",
            dag.max_active_runs,
        )


def _own_pool_for_heavy(pool: Limit, users: list[TaskNode], deployment: Deployment) -> Iterator[Json]:
    weight = max(task.pool_slots for task in users)
    heavy, name = [task for task in users if task.pool_slots == weight], f"{pool.resource[:240]}_heavy"
    if len(heavy) < len(users) and name not in deployment.pools:
        moves = [setting("task", task.name, "pool", name) for task in heavy]
        steps = [
            {
                "change": f"Move {count(len(heavy), 'heavy task')} from {pool} to a new pool of {slots}",
                "size": slots / pool.capacity,
                "changes": [setting("pool", name, "slots", slots), *moves],
            }
            for slots in (weight, 2 * weight)
        ]
        yield {"title": f"A separate pool for the heavy tasks of {pool}", "steps": steps}


def _staggering(dags: list[DagNode]) -> Iterator[Json]:
    """Spread the DAGs that start in the same minute. Those with the tightest deadlines stay first."""
    together: dict[tuple[str, ...], list[DagNode]] = defaultdict(list)
    for dag in dags:
        if fields := _plain_cron(dag):
            together[fields[0], fields[1] if fields[1].isdigit() else "*", dag.arrivals.timezone].append(dag)
    largest: list[DagNode] = max(together.values(), key=len, default=[])
    crowd = sorted(largest, key=lambda dag: dag.deadline or inf)
    if len(crowd) < 2:
        return
    steps = []
    for spread in (15, 30, 60, 120)[: 4 if _plain_cron(crowd[0])[1].isdigit() else 3]:
        moves = [(dag, _later(dag, spread * place // len(crowd))) for place, dag in enumerate(crowd)]
        changes = [setting("dag", dag.dag_id, "schedule", cron) for dag, cron in moves[1:]]
        change = f"Spread {count(len(crowd), 'DAG')} that start together over {spread} minutes"
        steps.append({"change": change, "size": spread / 120, "changes": changes})
    yield {"title": "Staggering the schedules", "steps": steps}


def _plain_cron(dag: DagNode) -> list[str]:
    fields = (dag.arrivals.cron or "").split()
    return fields if fields and fields[0].isdigit() else []


def _later(dag: DagNode, minutes: int) -> str:
    minute, hour, *days = _plain_cron(dag)
    if not hour.isdigit():
        return " ".join([str((int(minute) + minutes) % 60), hour, *days])
    hours, rest = divmod(min(int(hour) * 60 + int(minute) + minutes, 1439), 60)
    return " ".join([str(rest), str(hours), *days])


def peaks_of(forecast: Forecast) -> Json:
    """The most slots in use in each pool and worker group."""
    tables, peaks = forecast.totals.tables, forecast.totals.peaks
    groups = tables.deployment.groups
    return {
        "pool": {pool.resource: int(peak) for pool, peak in zip(tables.pools, peaks["pools"], strict=True)},
        "worker": {group.name: int(peak) for group, peak in zip(groups, peaks["groups"], strict=True)},
    }


def _not_seen_in_full(forecast: Forecast) -> Iterator[TaskNode]:
    review, rows = forecast.totals.tables.review, {row["dag_id"]: row for row in forecast.result["dags"]}
    blocked = {task.dag for task, finding in review.deciding.items() if finding.verdict == "blocked"}
    for dag in review.deployment.dags:
        row = rows.get(dag.dag_id)
        if not row or dag in blocked or unfinished_runs(row) or row["failed"] >= row["runs"] / 2:
            yield from dag.tasks
            continue
        draws = row["runs"] * forecast.totals.count
        if any(task.widths and task.widths[-1].share * draws < 2 for task in dag.tasks):
            yield from dag.tasks  # Its widest run is too rare to be sure of having been drawn.


def shrinkable(forecast: Forecast, keep: list[TaskNode], trials: list[Json]) -> Iterator[Json]:
    """Limits that were never close to full, in the plan or in the `trials` of the changes that advice suggests.

    Those that the tasks in `keep` use are left alone, as are those of work that the forecast did not see in full.
    """
    tables = forecast.totals.tables
    peaks = peaks_of(forecast)
    changed_parts = {(change["kind"], change["name"]) for trial in trials for change in trial["changes"]}
    unseen = [task.lane for task in (*keep, *_not_seen_in_full(forecast)) if task.lane]
    unseen_pools, unseen_groups = {lane.pool for lane in unseen}, {g for lane in unseen for g in lane.route.groups}

    def highest(kind: str, name: str) -> int:
        return max(seen[kind].get(name, 0) for seen in (peaks, *(trial["peaks"] for trial in trials)))

    heaviest: dict[Limit, int] = defaultdict(int)
    for lane in tables.deployment.lanes:
        heaviest[lane.pool] = max(heaviest[lane.pool], lane.weight)
    for pool in tables.pools:
        if pool in unseen_pools or ("pool", pool.resource) in changed_parts:
            continue
        peak = highest("pool", pool.resource)
        if peak > 0 and (size := max(peak, heaviest[pool])) < pool.capacity < inf:
            change = f"Shrink {pool} from {pool.capacity:,} to {size:,}"
            yield {"change": change, "changes": [setting("pool", pool.resource, "slots", size)]}
    for group in tables.deployment.groups:
        if group in unseen_groups or ("worker", group.name) in changed_parts:
            continue
        if 0 < (size := ceil(highest("worker", group.name) / group.concurrency)) < group.max_replicas:
            changes = [setting("worker", group.name, "replicas", min(size, group.min_replicas))]
            changes.append(setting("worker", group.name, "max_replicas", size if size > group.min_replicas else None))
            yield {
                "change": f"Shrink workers {shown(group.name)} from {count(group.max_replicas, 'replica')} to {size:,}",
                "changes": changes,
            }
