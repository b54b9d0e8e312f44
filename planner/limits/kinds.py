"""Every kind of limit: its capacity in a plan, and which tasks claim how much of it.

The chain of limits, the rule for closed limits, the forecast and triage all work from claims. So a new limit that
keeps tasks in `scheduled` needs only a Kind here, and a claim in one of the three methods of `Claims`.
"""

from dataclasses import dataclass
from math import inf

from planner.limits.limit import DEFERRED_TOO, ONCE_ADMITTED, Claim, Kind, Limit, Setting, State, Status
from planner.limits.versions import Behaviour, airflow_2_executor
from planner.plan import schema
from planner.wording import count, shown

POOL = Kind("pool", "Pool", State.SCHEDULED, counts_slots=True)
PARALLELISM = Kind("parallelism", "Deployment", State.SCHEDULED)
ACTIVE_TASKS = Kind("max_active_tasks", "DAG", State.SCHEDULED)
INSTANCES_PER_DAG = Kind("max_active_tis_per_dag", "DAG", State.SCHEDULED)
INSTANCES_PER_RUN = Kind("max_active_tis_per_dagrun", "Run", State.SCHEDULED)
ACTIVE_RUNS = Kind("max_active_runs", "DAG", State.NONE)
WORKERS = Kind("workers", "Workers", State.QUEUED)
TRIGGERERS = Kind("triggerers", "Deployment", State.DEFERRED)
BUDGET = Kind("budget", "Dependency", None)


@dataclass(slots=True, eq=False)
class Pool(Limit):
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

    def of_task(self, name: str, task: schema.Task) -> tuple[Claim, ...]:
        """Those that only this task makes."""
        claims: tuple[Claim, ...] = ()
        if task.max_active_tis_per_dagrun is not None:
            claims += (self._task_cap(INSTANCES_PER_RUN, name, task.max_active_tis_per_dagrun, per_run=True),)
        if task.max_active_tis_per_dag is not None:
            claims += (self._task_cap(INSTANCES_PER_DAG, name, task.max_active_tis_per_dag, per_run=False),)
        return claims

    def _task_cap(self, kind: Kind, name: str, capacity: int, per_run: bool) -> Claim:
        held_in = DEFERRED_TOO if self.behaviour.task_caps_count_deferred else ONCE_ADMITTED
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


def _pool(pool: schema.Pool) -> Pool:
    capacity = inf if pool.slots == schema.UNLIMITED else pool.slots
    held_in = DEFERRED_TOO if pool.include_deferred else ONCE_ADMITTED
    return Pool(POOL, pool.name, capacity, Setting("pool", pool.name, "slots"), held_in=held_in)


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
    capacity = inf if airflow.triggerers else 0
    setting = Setting("settings", "", "triggerers")
    return GlobalLimit(TRIGGERERS, "triggerers", capacity, setting, held_in=frozenset([State.DEFERRED]))


def _budget(dependency: schema.Dependency) -> Budget:
    capacity = inf if dependency.max_concurrency is None else dependency.max_concurrency
    setting = Setting("dependency", dependency.name, "max_concurrency")
    at_work = frozenset([State.RUNNING, State.DEFERRED])
    return Budget(BUDGET, dependency.name, capacity, setting, held_in=at_work, rate_limit=dependency.rate_limit)
