"""Every kind of limit: its capacity in a plan, and which tasks claim how much of it.

The chain of limits, the rule for closed limits, the forecast and triage all work from claims. So a new limit that
keeps tasks in `scheduled` needs only a Kind here, and a claim in one of the three methods of `Claims`.
"""

from dataclasses import dataclass
from math import inf

from planner.limits.limit import DEFERRED_TOO, ONCE_ADMITTED, UNTIL_IT_ENDS, Claim, Kind, Limit, Setting, State, Status
from planner.limits.versions import Behaviour, airflow_2_executor
from planner.plan import schema
from planner.wording import count, shown

POOL = Kind("pool", "Pool", State.SCHEDULED, counts_slots=True, if_missing="the pool does not exist")
PARALLELISM = Kind("parallelism", "Deployment", State.SCHEDULED)
ACTIVE_TASKS = Kind("max_active_tasks", "DAG", State.SCHEDULED)
INSTANCES_PER_DAG = Kind("max_active_tis_per_dag", "DAG", State.SCHEDULED)
INSTANCES_PER_RUN = Kind("max_active_tis_per_dagrun", "Run", State.SCHEDULED)
DEPENDS_ON_PAST = Kind("depends_on_past", "Task", State.NONE)
TEAM = Kind("team", "Team", State.SCHEDULED, if_missing="the pool belongs to another team")
ACTIVE_RUNS = Kind("max_active_runs", "DAG", State.NONE)
WORKERS = Kind("workers", "Workers", State.QUEUED)
TRIGGERERS = Kind("triggerers", "Deployment", State.DEFERRED)
BUDGET = Kind("budget", "Dependency", None)


@dataclass(slots=True, eq=False)
class Pool(Limit):
    """If it is resized on a schedule, its capacity is the largest that it gets."""

    team: str | None = None
    policies: tuple[schema.PoolPolicy, ...] = ()

    def __str__(self) -> str:
        return f"pool {shown(self.resource)}"

    @property
    def title(self) -> str:
        return str(self)


@dataclass(slots=True, eq=False)
class GlobalLimit(Limit):
    """One that the whole deployment shares. It goes by the name of the setting that decides it."""

    arithmetic: str = ""  # How its capacity comes about.

    def __str__(self) -> str:
        return self.resource

    @property
    def title(self) -> str:
        return self.resource


@dataclass(slots=True, eq=False)
class Budget(Limit):
    """What an outside system allows. The capacity is its connections."""

    rate_limit: schema.RateLimit | None = None

    def __str__(self) -> str:
        return f"dependency {shown(self.resource)}"

    @property
    def title(self) -> str:
        return str(self)

    @property
    def max_connections(self) -> int | None:
        return None if self.capacity == inf else int(self.capacity)


class Claims:
    """Makes a plan's limits, and says what each task claims."""

    def __init__(self, plan: schema.Plan, behaviour: Behaviour, executors: list[str]) -> None:
        self.airflow = plan.airflow
        self.behaviour = behaviour
        self.pools_are_complete = plan.is_complete("pools")
        self.parallelism = _parallelism(plan.airflow, behaviour, executors)
        self.triggerers = _triggerers(plan.airflow)
        self.unread_trigger_queues: dict[str, Limit] = {}
        self.other_teams_pools: dict[tuple[Pool, str], Limit] = {}
        default_pool = schema.Pool(name=schema.DEFAULT_POOL, slots=schema.DEFAULT_POOL_SLOTS)
        self.pools = {pool.name: _pool(pool) for pool in (default_pool, *(plan.pools or ()))}
        self.budgets = {dependency.name: _budget(dependency) for dependency in plan.dependencies}

    def of_lane(self, pool: Pool, pool_slots: int) -> tuple[Claim, ...]:
        """Those that every task with this pool and these slots makes."""
        return Claim(pool, pool_slots), Claim(self.parallelism)

    def of_dag(self, dag: schema.Dag) -> tuple[Claim, ...]:
        """Those that every task of this DAG makes. The first is max_active_tasks."""
        capacity, setting = self._own_or_default(dag, "max_active_tasks")
        per_run = self.behaviour.counts_tasks_per_run
        return (Claim(Limit(ACTIVE_TASKS, dag.dag_id, capacity, setting, per_run)),)

    def of_task(
        self, name: str, task: schema.Task, pool: Pool, team: str | None, awaits_past: bool
    ) -> tuple[Claim, ...]:
        """Those that only this task makes."""
        claims: tuple[Claim, ...] = ()
        if task.max_active_tis_per_dagrun is not None:
            claims += (self._task_cap(INSTANCES_PER_RUN, name, task.max_active_tis_per_dagrun, per_run=True),)
        if task.max_active_tis_per_dag is not None:
            claims += (self._task_cap(INSTANCES_PER_DAG, name, task.max_active_tis_per_dag, per_run=False),)
        if awaits_past:
            # One run has it at a time. The forecast also keeps the runs in their order.
            setting = Setting("task", name, "depends_on_past")
            claims += (Claim(Limit(DEPENDS_ON_PAST, name, task.map_count, setting, held_in=UNTIL_IT_ENDS)),)
        if pool.team and team and team != pool.team:
            claims += (Claim(self._other_teams_pool(pool, team)),)
        return claims

    def _other_teams_pool(self, pool: Pool, team: str) -> Limit:
        """To a DAG of another team, it is as if the pool had no place at all."""
        setting = Setting("pool", pool.resource, "team_name")
        closed = Limit(TEAM, pool.resource, 0, setting, status=Status.MISSING)
        return self.other_teams_pools.setdefault((pool, team), closed)

    def triggerers_for(self, queue: str) -> Limit:
        queues = self.airflow.triggerer_queues
        if queues is None or queue in queues or not self.triggerers.capacity:
            return self.triggerers
        setting = Setting("settings", "", "triggerer_queues")
        closed = Limit(TRIGGERERS, queue, 0, setting, held_in=self.triggerers.held_in)
        return self.unread_trigger_queues.setdefault(queue, closed)

    def _task_cap(self, kind: Kind, name: str, capacity: int, per_run: bool) -> Claim:
        held_in = UNTIL_IT_ENDS if self.behaviour.task_caps_count_deferred else ONCE_ADMITTED
        return Claim(Limit(kind, name, capacity, Setting("task", name, kind.name), per_run, held_in))

    def pool_named(self, name: str) -> Pool:
        if name not in self.pools:
            setting = Setting("pool", name, "slots")
            if self.pools_are_complete:
                self.pools[name] = Pool(POOL, name, 0, setting, status=Status.MISSING)
            else:
                self.pools[name] = Pool(POOL, name, inf, setting, status=Status.UNKNOWN)
        return self.pools[name]

    def budget_named(self, name: str) -> Budget:
        if name not in self.budgets:
            self.budgets[name] = _budget(schema.Dependency(name=name))
            self.budgets[name].status = Status.UNKNOWN
        return self.budgets[name]

    def runs_of(self, dag: schema.Dag) -> Limit:
        """A run holds it, and not a task."""
        capacity, setting = self._own_or_default(dag, "max_active_runs")
        return Limit(ACTIVE_RUNS, dag.dag_id, capacity, setting, held_in=frozenset())

    def runs_of_backfill(self, backfill: schema.Backfill) -> Limit:
        capacity = min(backfill.max_active_runs, backfill.runs or backfill.max_active_runs)
        setting = Setting("backfill", backfill.dag_id, "max_active_runs")
        return Limit(ACTIVE_RUNS, backfill.dag_id, capacity, setting, held_in=frozenset())

    def _own_or_default(self, dag: schema.Dag, field: str) -> tuple[int, Setting]:
        own = getattr(dag, field)
        if own is None:
            default = f"{field}_per_dag"
            return getattr(self.airflow, default), Setting("settings", "", default)
        return own, Setting("dag", dag.dag_id, field)


def pool_size(slots: int) -> float:
    return inf if slots == schema.UNLIMITED else slots


def _pool(pool: schema.Pool) -> Pool:
    policies = tuple(pool.policies or ())
    capacity = max(pool_size(size.slots) for size in policies or [pool])
    held_in = DEFERRED_TOO if pool.include_deferred else ONCE_ADMITTED
    setting = Setting("pool", pool.name, "slots")
    return Pool(POOL, pool.name, capacity, setting, held_in=held_in, team=pool.team_name, policies=policies)


def _parallelism(airflow: schema.Airflow, behaviour: Behaviour, executors: list[str]) -> GlobalLimit:
    schedulers = count(airflow.schedulers, "scheduler")
    setting = Setting("settings", "", "parallelism")
    if airflow.schedulers == 0:
        setting = Setting("settings", "", "schedulers")
        return GlobalLimit(PARALLELISM, "schedulers", 0, setting, arithmetic=f"0 × {schedulers}")
    if executors == ["SequentialExecutor"]:
        setting = Setting("settings", "", "executors")
        return GlobalLimit(PARALLELISM, executors[0], airflow.schedulers, setting, arithmetic=f"1 × {schedulers}")
    if airflow.parallelism == 0 and airflow.version is None and not airflow_2_executor(executors):
        # A guessed version must not decide this.
        doubt = "0 is unlimited in Airflow 2, and stops Airflow 3"
        return GlobalLimit(PARALLELISM, "parallelism", inf, setting, status=Status.UNKNOWN, arithmetic=doubt)
    if airflow.parallelism == 0 and behaviour.zero_parallelism_is_unlimited:
        return GlobalLimit(PARALLELISM, "parallelism", inf, setting, arithmetic="0 means unlimited in Airflow 2")
    capacity = airflow.parallelism * airflow.schedulers
    arithmetic = f"{airflow.parallelism:,} × {schedulers}"
    return GlobalLimit(PARALLELISM, "parallelism", capacity, setting, arithmetic=arithmetic)


def _triggerers(airflow: schema.Airflow) -> GlobalLimit:
    capacity = airflow.triggerers * airflow.triggerer_capacity
    setting = Setting("settings", "", "triggerers")
    return GlobalLimit(TRIGGERERS, "triggerers", capacity, setting, held_in=frozenset([State.DEFERRED]))


def _budget(dependency: schema.Dependency) -> Budget:
    capacity = inf if dependency.max_concurrency is None else dependency.max_concurrency
    setting = Setting("dependency", dependency.name, "max_concurrency")
    at_work = frozenset([State.RUNNING, State.DEFERRED])
    return Budget(BUDGET, dependency.name, capacity, setting, held_in=at_work, rate_limit=dependency.rate_limit)
