"""From a plan to its limits and routes."""

from graphlib import TopologicalSorter
from math import inf

from planner.limits.model import DagNode, Deployment, Lane, Limit, Route, TaskNode
from planner.limits.routing import HYBRIDS, Router, class_name
from planner.limits.versions import Behaviour, airflow_2_executor, behaviour_of
from planner.plan import schema

NO_DAGS = "The plan has no DAGs. Read them from a live Airflow, from serialized_dag rows or from a table of tasks."
TASK_CAPS = {"max_active_tis_per_dagrun": True, "max_active_tis_per_dag": False}


def build(plan: schema.Plan) -> Deployment:
    behaviour, note = behaviour_of(plan.airflow.version, map(class_name, plan.airflow.executors))
    router = Router(plan, behaviour)
    hybrids = [name for name in router.executors if name in HYBRIDS]
    deployment = Deployment(
        plan=plan,
        behaviour=behaviour,
        parallelism=_parallelism(plan.airflow, behaviour, router.executors),
        startup_fault=hybrids[0] if hybrids and not behaviour.has_legacy_executors else "",
        notes=list(filter(None, [note, "" if plan.dags else NO_DAGS])),
        pools=_pools(plan),
        groups=router.groups,
    )
    lanes = _Lanes(deployment, router)
    backfills = {backfill.dag_id: backfill for backfill in plan.backfills}
    for spec in plan.dags:
        dag = _dag(spec, backfills.get(spec.dag_id), deployment)
        _add_tasks(dag, lanes)
        deployment.dags.append(dag)
        deployment.tasks += dag.tasks
    deployment.routes = list(router.routes.values())
    deployment.awaited = _awaited(deployment)
    return deployment


def _parallelism(airflow: schema.Airflow, behaviour: Behaviour, executors: list[str]) -> Limit:
    each: float = airflow.parallelism
    if each == 0 and behaviour.zero_parallelism_is_unlimited:
        each = inf
    if executors == ["SequentialExecutor"]:
        return Limit("SequentialExecutor", "SequentialExecutor", airflow.schedulers)
    if airflow.schedulers == 0:
        return Limit("schedulers", "schedulers", 0)
    if airflow.parallelism == 0 and airflow.version is None and not airflow_2_executor(executors):
        # It is unlimited in Airflow 2 and stops Airflow 3, so a guessed version must not decide.
        return Limit("parallelism", "parallelism", inf, status="unknown")
    return Limit("parallelism", "parallelism", each * airflow.schedulers)


def _pools(plan: schema.Plan) -> dict[str, Limit]:
    pools = [schema.Pool(name=schema.DEFAULT_POOL, slots=schema.DEFAULT_POOL_SLOTS), *(plan.pools or ())]
    return {
        p.name: Limit(
            "pool", p.name, inf if p.slots == schema.UNLIMITED else p.slots, counts_deferred=p.include_deferred
        )
        for p in pools
    }


def _awaited(deployment: Deployment) -> dict[TaskNode, list[TaskNode]]:
    waiters = [task for task in deployment.tasks if task.spec.waits_for and task.lane]
    if not waiters:
        return {}
    named = {task.name: [task] for task in deployment.tasks} | {dag.spec.dag_id: dag.tasks for dag in deployment.dags}
    return {task: work for task in waiters if (work := named.get(str(task.spec.waits_for)))}


def _dag(spec: schema.Dag, backfill: schema.Backfill | None, deployment: Deployment) -> DagNode:
    airflow, behaviour = deployment.plan.airflow, deployment.behaviour
    runs = airflow.max_active_runs_per_dag if spec.max_active_runs is None else spec.max_active_runs
    tasks = airflow.max_active_tasks_per_dag if spec.max_active_tasks is None else spec.max_active_tasks
    extra_runs = 0
    if backfill and behaviour.backfills_have_own_cap:
        extra_runs = min(backfill.max_active_runs, backfill.runs or backfill.max_active_runs)
    active_tasks = Limit("max_active_tasks", spec.dag_id, tasks, per_run=behaviour.counts_tasks_per_run)
    return DagNode(spec, runs, active_tasks, backfill, extra_runs)


class _Lanes(dict[tuple[str, int, str | None, str | None], Lane]):
    """Lanes by what a task states. Different spellings of the same request share one."""

    def __init__(self, deployment: Deployment, router: Router) -> None:
        self.deployment = deployment
        self.router = router
        self.resolved: dict[tuple[str, int, Route], Lane] = {}

    def __missing__(self, stated: tuple[str, int, str | None, str | None]) -> Lane:
        pool, weight, executor, queue = stated
        pools = self.deployment.pools
        if pool not in pools:
            complete = self.deployment.plan.is_complete("pools")
            pools[pool] = Limit("pool", pool, 0 if complete else inf, False, "missing" if complete else "unknown")
        key = pool, weight, self.router.route(executor, queue)
        if key not in self.resolved:
            self.resolved[key] = Lane(pools[pool], weight, key[2])
            self.deployment.lanes.append(self.resolved[key])
        self[stated] = self.resolved[key]
        return self[stated]


def _add_tasks(dag: DagNode, lanes: _Lanes) -> None:
    prefix = dag.spec.dag_id + "/"
    nodes: dict[str, TaskNode] = {}
    for spec in _upstream_first(dag.spec.tasks):
        name = prefix + spec.task_id
        lane = None if spec.empty else lanes[spec.pool, spec.pool_slots, spec.executor, spec.queue]
        uncapped = spec.max_active_tis_per_dag is None and spec.max_active_tis_per_dagrun is None
        parents = [nodes[parent] for parent in spec.upstream]
        node = nodes[spec.task_id] = TaskNode(
            name, spec, dag, lane, () if uncapped else _caps(name, spec, lanes.deployment.behaviour), parents
        )
        if lane:
            lane.tasks.append(node)
        if spec.executor and spec.executor not in lanes.router.by_any_name:
            lanes.deployment.unknown_executors.setdefault(spec.executor, []).append(node)
    dag.tasks = list(nodes.values())


def _caps(name: str, spec: schema.Task, behaviour: Behaviour) -> tuple[Limit, ...]:
    stated = ((kind, getattr(spec, kind), per_run) for kind, per_run in TASK_CAPS.items())
    return tuple(
        Limit(kind, name, cap, per_run, counts_deferred=behaviour.task_caps_count_deferred)
        for kind, cap, per_run in stated
        if cap is not None
    )


def _upstream_first(tasks: list[schema.Task]) -> list[schema.Task]:
    seen: set[str] = set()
    for task in tasks:
        if not seen.issuperset(task.upstream):
            by_id = {task.task_id: task for task in tasks}
            order = TopologicalSorter({task.task_id: task.upstream for task in tasks}).static_order()
            return [by_id[task_id] for task_id in order]
        seen.add(task.task_id)
    return tasks
