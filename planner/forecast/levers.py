"""The single changes that advice can try, each as a ladder of steps from small to large."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import ceil, inf
from typing import Any

from planner.forecast.simulation import Forecast
from planner.limits.load import grouped, lane_of
from planner.limits.model import DagNode, Deployment, Group, Limit, TaskNode
from planner.plan.schedule import cron_of
from planner.wording import count, shown

Json = dict[str, Any]
GROWTH = (1.25, 1.5, 2, 3, 5)
MOST_OF_A_KIND = 3


def setting(kind: str, name: str, field: str, value: Any) -> Json:
    return {"kind": kind, "name": name or None, "field": field, "value": value}


def _raising(title: str, kind: str, name: str, field: str, now: float) -> Json:
    sizes = sorted({int(now) + 1, *(ceil(now * factor) for factor in GROWTH)} - {now})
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
    deployment = forecast.totals.model.deployment
    waited = {(wait["state"], wait["resource"]): wait["mean_s"] * wait["attempts"] for wait in forecast.result["waits"]}
    pools = sorted(
        grouped(focus, lambda t: lane_of(t).pool), key=lambda pool: -waited.get(("scheduled", pool.resource), 0)
    )
    pools = [pool for pool in pools if pool.capacity != inf and pool.status == "known"][:MOST_OF_A_KIND]
    for pool in pools:
        yield _raising(str(pool), "pool", pool.resource, "slots", pool.capacity)
    if deployment.parallelism.kind == "parallelism" and deployment.parallelism.capacity != inf:
        yield _raising("parallelism", "settings", "", "parallelism", deployment.plan.airflow.parallelism)
    routes = sorted(
        grouped(focus, lambda t: lane_of(t).route), key=lambda route: -waited.get(("queued", route.queue), 0)
    )
    for group in list(dict.fromkeys(route.groups[0] for route in routes if route.groups))[:MOST_OF_A_KIND]:
        yield _replicas(group)
    yield from _own_limits(forecast, focus)
    users = grouped(forecast.totals.model.review.load.tasks, lambda task: lane_of(task).pool)
    for pool in pools[:2]:
        yield from _own_pool_for_heavy(pool, users[pool], deployment)
    if pools:
        yield from _staggering(list(dict.fromkeys(task.dag for task in users[pools[0]])))


def _replicas(group: Group) -> Json:
    field = "max_replicas" if group.min_replicas < group.max_replicas else "replicas"
    lever = _raising(f"the {field} of workers {shown(group.name)}", "worker", group.name, field, group.max_replicas)
    for step in lever["steps"] if field == "replicas" else ():
        step["changes"].insert(0, setting("worker", group.name, "max_replicas", None))
    return lever | {"title": f"Adding workers to {shown(group.name)}"}


def _own_limits(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Json]:
    model, sums = forecast.totals.model, forecast.totals.sums
    by_dag: Counter[DagNode] = Counter()
    by_task: Counter[TaskNode] = Counter()
    for task in focus:
        by_dag[task.dag] += sums["owed_to_dag"][model.task_ids[task]]
        by_task[task] = sums["owed_to_cap"][model.task_ids[task]]
    for dag, _ in (+by_dag).most_common(2):
        yield _raising(dag.active_tasks.title, "dag", dag.spec.dag_id, "max_active_tasks", dag.active_tasks.capacity)
    for task, _ in (+by_task).most_common(2):
        cap = min(task.caps, key=lambda cap: cap.capacity)
        yield _raising(cap.title, "task", task.name, cap.kind, cap.capacity)
    behind = [dag for dag in by_dag if dag.spec.deadline and model.review.load.runs(dag) >= dag.max_active_runs > 0]
    skipping = {row["dag_id"] for row in forecast.result["dags"] if row["skipped"] or row["never_started"]}
    for dag in [dag for dag in behind if dag.spec.dag_id in skipping or dag.spec.catchup][:2]:
        yield _raising(
            f"max_active_runs of {shown(dag.spec.dag_id)}",
            "dag",
            dag.spec.dag_id,
            "max_active_runs",
            dag.max_active_runs,
        )


def _own_pool_for_heavy(pool: Limit, users: list[TaskNode], deployment: Deployment) -> Iterator[Json]:
    weight = max(task.spec.pool_slots for task in users)
    heavy, name = [task for task in users if task.spec.pool_slots == weight], f"{pool.resource[:240]}_heavy"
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
            together[fields[0], fields[1] if fields[1].isdigit() else "*", dag.spec.timezone].append(dag)
    largest: list[DagNode] = max(together.values(), key=len, default=[])
    crowd = sorted(largest, key=lambda dag: dag.spec.deadline or inf)
    if len(crowd) < 2:
        return
    steps = []
    for spread in (15, 30, 60, 120)[: 4 if _plain_cron(crowd[0])[1].isdigit() else 3]:
        moves = [(dag, _later(dag, spread * place // len(crowd))) for place, dag in enumerate(crowd)]
        changes = [setting("dag", dag.spec.dag_id, "schedule", cron) for dag, cron in moves[1:]]
        change = f"Spread {count(len(crowd), 'DAG')} that start together over {spread} minutes"
        steps.append({"change": change, "size": spread / 120, "changes": changes})
    yield {"title": "Staggering the schedules", "steps": steps}


def _plain_cron(dag: DagNode) -> list[str]:
    fields = (cron_of(dag.spec.schedule or "") or "").split()
    return fields if fields and fields[0].isdigit() else []


def _later(dag: DagNode, minutes: int) -> str:
    minute, hour, *days = _plain_cron(dag)
    if not hour.isdigit():
        return " ".join([str((int(minute) + minutes) % 60), hour, *days])
    hours, rest = divmod(min(int(hour) * 60 + int(minute) + minutes, 1439), 60)
    return " ".join([str(rest), str(hours), *days])


def shrinkable(forecast: Forecast) -> Iterator[Json]:
    """Limits that no replication came close to filling. Those of DAGs that did not run are left alone."""
    model, peaks = forecast.totals.model, forecast.totals.peaks
    ran = {row["dag_id"] for row in forecast.result["dags"] if row["runs"] > row["failed"] and not row["unfinished"]}
    unseen = [task.lane for task in model.deployment.tasks if task.lane and task.dag.spec.dag_id not in ran]
    unseen_pools, unseen_groups = {lane.pool for lane in unseen}, {g for lane in unseen for g in lane.route.groups}
    heaviest: dict[Limit, int] = defaultdict(int)
    for lane in model.deployment.lanes:
        heaviest[lane.pool] = max(heaviest[lane.pool], lane.weight)
    for pool, peak in zip(model.pools, peaks["pools"], strict=True):
        if pool not in unseen_pools and peak > 0 and (size := max(int(peak), heaviest[pool])) < pool.capacity < inf:
            change = f"Shrink {pool} from {pool.capacity:,} to {size:,}"
            yield {"change": change, "changes": [setting("pool", pool.resource, "slots", size)]}
    for group, peak in zip(model.deployment.groups, peaks["groups"], strict=True):
        if group not in unseen_groups and 0 < (size := ceil(peak / group.concurrency)) < group.max_replicas:
            changes = [setting("worker", group.name, "replicas", min(size, group.min_replicas))]
            changes.append(setting("worker", group.name, "max_replicas", size if size > group.min_replicas else None))
            yield {
                "change": f"Shrink workers {shown(group.name)} from {count(group.max_replicas, 'replica')} to {size:,}",
                "changes": changes,
            }
