"""From a plan to the model. Only this package knows how Airflow's versions and executors differ."""

from graphlib import TopologicalSorter

from planner.limits.arrivals import Backfill, Origin, arrivals_of
from planner.limits.between_dags import BetweenDags
from planner.limits.branches import branches_of
from planner.limits.kinds import Claims
from planner.limits.limit import Limit
from planner.limits.model import DagNode, Deployment, Drift, Lane, Mode, Past, TaskNode, Use
from planner.limits.order import awaited_parents
from planner.limits.retries import Retries
from planner.limits.routing import HYBRIDS, Router, class_name
from planner.limits.scheduler import scheduler_of
from planner.limits.versions import behaviour_of
from planner.limits.workers import Route
from planner.plan import schema
from planner.plan.trigger_rules import TRIGGER_RULES
from planner.plan.values import Duration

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
        self.between_dags = BetweenDags()
        self.has_teams = bool(plan.airflow.teams) or any(pool.team for pool in self.claims.pools.values())
        self.unknown_executors: dict[str, list[TaskNode]] = {}
        self.deferring: list[TaskNode] = []
        self.drifting: list[TaskNode] = []
        self.not_modelled: list[TaskNode] = []
        self.executor_depends_on_team: set[TaskNode] = set()
        self.lanes: dict[tuple[str, int, Route], Lane] = {}
        # Different spellings of the same request share a lane, so this has more keys.
        self.lanes_as_stated: dict[tuple[str, int, str | None, str | None, str | None], Lane] = {}

    def deployment(self) -> Deployment:
        airflow, claims = self.plan.airflow, self.claims
        listed_budgets = list(claims.budgets.values())
        dags = [self._dag(spec) for spec in self.plan.dags]
        tasks = [task for dag in dags for task in dag.tasks]
        self.between_dags.resolve(dags)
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
            triggerer_count=claims.airflow.triggerers,
            pools=claims.pools,
            budgets=listed_budgets,
            groups=self.router.groups,
            routes=list(self.router.routes.values()),
            lanes=list(self.lanes.values()),
            dags=dags,
            tasks=tasks,
            unknown_executors=self.unknown_executors,
            awaited=self.between_dags.awaited,
            triggered=self.between_dags.triggered,
            producers=dict(self.between_dags.producers),
            lists_every_dag=self.plan.is_complete("dags"),
            has_teams=self.has_teams,
            deferring=self.deferring,
            drifting=self.drifting,
            not_modelled=self.not_modelled,
            executor_depends_on_team=self.executor_depends_on_team,
            import_errors=airflow.import_errors or [],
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
            team=spec.team_name if self.has_teams else schema.NO_TEAM,
            producer_teams=spec.producer_teams,
            not_modelled=spec.not_modelled or [],
        )
        nodes: dict[str, TaskNode] = {}
        for task in _upstream_first(spec.tasks):
            nodes[task.task_id] = self._task(task, dag, [nodes[parent] for parent in task.upstream])
        dag.tasks = list(nodes.values())
        if any(task.branch for task in spec.tasks):
            dag.branches = branches_of(dag, spec.tasks)
        if dag.deadline is None and self.behaviour.has_slas:
            dag.deadline = _deadline_by_slas(dag, spec.tasks)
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
        lane = None if spec.empty else self._lane(spec, dag.team)
        retries = self.no_retries
        if spec.retries or spec.failures or spec.retry_on or spec.retry_style != "airflow":
            retries = Retries(spec, self.behaviour)
        awaits_past = (spec.depends_on_past or spec.wait_for_downstream) and dag.arrivals.has_logical_dates
        # By position, because keywords make a large plan's build a fifth slower.
        task = TaskNode(
            name,
            spec.task_id,
            dag,
            parents,
            TRIGGER_RULES[spec.trigger_rule],
            lane,
            self.claims.of_task(name, spec, lane.pool, dag.team, awaits_past) if lane else (),
            spec.pool_slots,
            spec.map_count,
            spec.duration,
            MODES[spec.sensor],
            spec.priority_weight,
            spec.weight_rule,
            retries,
            spec.requires,
        )
        if lane:
            lane.tasks.append(task)
        if spec.executor and spec.executor not in self.router.names_for(dag.team):
            self.unknown_executors.setdefault(spec.executor, []).append(task)
        if dag.team is None and lane and self.router.depends_on_team(spec.executor):
            self.executor_depends_on_team.add(task)
        if awaits_past:
            task.awaits_past = Past.ITS_CHILDREN_TOO if spec.wait_for_downstream else Past.ITSELF
        if (awaits_past or dag.serial_tasks) and _is_serial(task):
            dag.serial_tasks.add(task)
        self._add_what_few_have(task, spec)
        return task

    def _add_what_few_have(self, task: TaskNode, spec: schema.Task) -> None:
        if spec.uses:
            task.uses = tuple(self._use(use) for use in spec.uses)
        if spec.map_spread:
            task.widths = tuple(spec.widths)
        if spec.waits_for or spec.triggers or spec.outlets:
            self.between_dags.note(task, spec)
        if spec.iterations or spec.max_iterations:
            task.duration = _looped(spec.duration, spec)
        if task.lane and task.mode is Mode.DEFERS:
            task.triggerers = self.claims.triggerers_for(task.lane.route.queue)
            self.deferring.append(task)
        if spec.not_modelled:
            task.not_modelled = tuple(spec.not_modelled)
            self.not_modelled.append(task)
        if spec.ran_in_pool or spec.ran_on_queue or spec.seen_running:
            task.drift = self._drift(spec)
            self.drifting.append(task)

    def _drift(self, spec: schema.Task) -> Drift:
        queue = spec.queue or self.plan.airflow.default_queue
        return Drift(
            planned_pool=None if spec.ran_in_pool in (None, spec.pool) else spec.pool,
            planned_queue=None if spec.ran_on_queue in (None, queue) else queue,
            ran_although_blocked=spec.seen_running,
        )

    def _use(self, use: schema.Use) -> Use:
        return Use(self.claims.budget_named(use.name), use.connections, use.requests, use.cost)

    def _lane(self, spec: schema.Task, team: str | None) -> Lane:
        pool_name, queue = spec.ran_in_pool or spec.pool, spec.ran_on_queue or spec.queue
        stated = pool_name, spec.pool_slots, spec.executor, queue, team
        lane = self.lanes_as_stated.get(stated)
        if lane is None:
            pool, weight = self.claims.pool_named(pool_name), spec.pool_slots
            route = self.router.route(spec.executor, queue, team)
            new = Lane(pool, weight, route, self.claims.of_lane(pool, weight), route.claim(weight))
            lane = self.lanes.setdefault((pool_name, weight, route), new)
            self.lanes_as_stated[stated] = lane
        return lane


def _is_serial(task: TaskNode) -> bool:
    if task.awaits_past is not Past.NOTHING:
        return True
    return any(parent.awaits_past is Past.ITS_CHILDREN_TOO for parent in awaited_parents(task))


def _looped(duration: Duration | None, spec: schema.Task) -> Duration | None:
    iterations = spec.iterations or spec.max_iterations
    if duration is None or iterations is None:
        return duration
    return Duration(duration.median * iterations, duration.p95 * iterations)


def _deadline_by_slas(dag: DagNode, specs: list[schema.Task]) -> float | None:
    """The latest that the run ends, if each task with an SLA just keeps it."""
    slas = {spec.task_id: spec.sla for spec in specs if spec.sla}
    if not slas:
        return None
    ends: dict[TaskNode, float] = {}
    for task in dag.tasks:
        starts = [ends[parent] for parent in task.parents if parent in ends]
        if task.task_id in slas:
            ends[task] = slas[task.task_id]
        elif starts:
            ends[task] = max(starts) + task.p95
    return max(ends.values())


def _upstream_first(tasks: list[schema.Task]) -> list[schema.Task]:
    seen: set[str] = set()
    for task in tasks:
        if not seen.issuperset(task.upstream):
            by_id = {task.task_id: task for task in tasks}
            order = TopologicalSorter({task.task_id: task.upstream for task in tasks}).static_order()
            return [by_id[task_id] for task_id in order]
        seen.add(task.task_id)
    return tasks
