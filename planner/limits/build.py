"""From a plan to the model. Only this package knows how Airflow's versions and executors differ."""

from graphlib import TopologicalSorter

from planner.limits.arrivals import Backfill, Origin, arrivals_of
from planner.limits.kinds import Claims
from planner.limits.limit import Limit
from planner.limits.model import DagNode, Deployment, Lane, Mode, TaskNode, Use
from planner.limits.retries import Retries
from planner.limits.routing import HYBRIDS, Router, class_name
from planner.limits.scheduler import scheduler_of
from planner.limits.versions import behaviour_of
from planner.limits.workers import Route
from planner.plan import schema
from planner.plan.trigger_rules import TRIGGER_RULES

NO_DAGS = "The plan has no DAGs. Read them from a live Airflow, from serialized_dag rows or from a table of tasks."
MODES = {mode.value: mode for mode in Mode}


def build(plan: schema.Plan) -> Deployment:
    return _Builder(plan).deployment()


class _Builder:
    def __init__(self, plan: schema.Plan) -> None:
        self.plan = plan
        self.behaviour, self.version_note = behaviour_of(plan.airflow.version, map(class_name, plan.airflow.executors))
        self.router = Router(plan, self.behaviour)
        self.claims = Claims(plan, self.behaviour, self.router.executors)
        self.backfills = {backfill.dag_id: backfill for backfill in plan.backfills}
        self.no_retries = Retries(schema.Task(task_id=""), self.behaviour)
        self.unknown_executors: dict[str, list[TaskNode]] = {}
        self.lanes: dict[tuple[str, int, Route], Lane] = {}
        # Different spellings of the same request share a lane, so this has more keys.
        self.lanes_as_stated: dict[tuple[str, int, str | None, str | None], Lane] = {}

    def deployment(self) -> Deployment:
        airflow, claims = self.plan.airflow, self.claims
        listed_budgets = list(claims.budgets.values())
        dags = [self._dag(spec) for spec in self.plan.dags]
        tasks = [task for dag in dags for task in dag.tasks]
        pool_slots = sum(pool.capacity for pool in claims.pools.values())
        notes = [self.version_note] if self.version_note else []
        if not dags:
            notes.append(NO_DAGS)
        return Deployment(
            version=str(self.behaviour),
            executors=airflow.executors,
            startup_fault=self._startup_fault(),
            scheduler=scheduler_of(airflow, self.behaviour, claims.parallelism.capacity, pool_slots),
            parallelism=claims.parallelism,
            triggerers=claims.triggerers,
            pools=claims.pools,
            budgets=listed_budgets,
            groups=self.router.groups,
            routes=list(self.router.routes.values()),
            lanes=list(self.lanes.values()),
            dags=dags,
            tasks=tasks,
            unknown_executors=self.unknown_executors,
            awaited=_awaited(dags, tasks),
            visibility_timeout=airflow.visibility_timeout,
            workers_keep_logs=airflow.logs == "worker",
            backfills_have_own_cap=self.behaviour.backfills_have_own_cap,
            notes=notes,
        )

    def _startup_fault(self) -> str:
        if self.behaviour.has_legacy_executors:
            return ""
        return next((name for name in self.router.executors if name in HYBRIDS), "")

    def _dag(self, spec: schema.Dag) -> DagNode:
        arrivals = arrivals_of(spec, self.behaviour)
        runs = self.claims.runs_of(spec)
        if arrivals.origin is Origin.CONTINUOUS:
            runs.capacity = min(runs.capacity, 1)
        dag = DagNode(
            dag_id=spec.dag_id,
            owner=spec.owner,
            paused=spec.paused,
            timeout=spec.dagrun_timeout,
            deadline=spec.deadline,
            arrivals=arrivals,
            runs=runs,
            backfill=self._backfill(spec.dag_id, runs),
            claims=self.claims.of_dag(spec),
        )
        nodes: dict[str, TaskNode] = {}
        for task in _upstream_first(spec.tasks):
            nodes[task.task_id] = self._task(task, dag, [nodes[parent] for parent in task.upstream])
        dag.tasks = list(nodes.values())
        return dag

    def _backfill(self, dag_id: str, runs_of_dag: Limit) -> Backfill | None:
        spec = self.backfills.get(dag_id)
        if spec is None:
            return None
        has_own_cap = self.behaviour.backfills_have_own_cap
        return Backfill(
            runs=spec.runs,
            max_active_runs=spec.max_active_runs,
            start=spec.start,
            limit=self.claims.runs_of_backfill(spec) if has_own_cap else runs_of_dag,
            has_own_cap=has_own_cap,
            shares_parallelism=self.behaviour.scheduler_runs_backfills,
        )

    def _task(self, spec: schema.Task, dag: DagNode, parents: list[TaskNode]) -> TaskNode:
        name = f"{dag.dag_id}/{spec.task_id}"
        lane = None if spec.empty else self._lane(spec)
        retries = self.no_retries
        if spec.retries or spec.failures or spec.retry_on or spec.retry_style != "airflow":
            retries = Retries(spec, self.behaviour)
        # By position, because keywords make a large plan's build a fifth slower.
        task = TaskNode(
            name,
            spec.task_id,
            dag,
            parents,
            TRIGGER_RULES[spec.trigger_rule],
            lane,
            self.claims.of_task(name, spec),
            spec.pool_slots,
            spec.map_count,
            spec.duration,
            MODES[spec.sensor],
            spec.priority_weight,
            spec.weight_rule,
            retries,
            spec.waits_for,
            spec.requires,
        )
        if spec.uses:
            task.uses = tuple(self._use(use) for use in spec.uses)
        if spec.map_spread:
            task.widths = tuple(spec.widths)
        if lane:
            lane.tasks.append(task)
        if spec.executor and spec.executor not in self.router.by_any_name:
            self.unknown_executors.setdefault(spec.executor, []).append(task)
        return task

    def _use(self, use: schema.Use) -> Use:
        return Use(self.claims.budget_named(use.name), use.connections, use.requests, use.cost)

    def _lane(self, spec: schema.Task) -> Lane:
        stated = spec.pool, spec.pool_slots, spec.executor, spec.queue
        lane = self.lanes_as_stated.get(stated)
        if lane is None:
            pool, weight = self.claims.pool_named(spec.pool), spec.pool_slots
            route = self.router.route(spec.executor, spec.queue)
            new = Lane(pool, weight, route, self.claims.of_lane(pool, weight), route.claim(weight))
            lane = self.lanes.setdefault((spec.pool, weight, route), new)
            self.lanes_as_stated[stated] = lane
        return lane


def _awaited(dags: list[DagNode], tasks: list[TaskNode]) -> dict[TaskNode, list[TaskNode]]:
    waiters = [task for task in tasks if task.waits_for and task.lane]
    if not waiters:
        return {}
    named = {task.name: [task] for task in tasks} | {dag.dag_id: dag.tasks for dag in dags}
    awaited = {}
    for waiter in waiters:
        work = named.get(str(waiter.waits_for))
        if not work:
            continue
        awaited[waiter] = work
        other = work[0].dag
        if other is not waiter.dag and other.arrivals.origin is Origin.MANUAL:
            other.arrivals.origin = Origin.ANOTHER_TASK
    return awaited


def _upstream_first(tasks: list[schema.Task]) -> list[schema.Task]:
    seen: set[str] = set()
    for task in tasks:
        if not seen.issuperset(task.upstream):
            by_id = {task.task_id: task for task in tasks}
            order = TopologicalSorter({task.task_id: task.upstream for task in tasks}).static_order()
            return [by_id[task_id] for task_id in order]
        seen.add(task.task_id)
    return tasks
