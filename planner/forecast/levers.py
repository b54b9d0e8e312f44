"""The single changes that advice can try, each as a ladder of steps from small to large."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import ceil, inf

from planner.forecast.goals import seconds_held_by_run_cap
from planner.forecast.results.advice import FieldChange
from planner.forecast.results.forecast import wait_key
from planner.forecast.simulation import Forecast
from planner.limits.limit import Claim, Limit, Setting, Status
from planner.limits.load import grouped, lane_of
from planner.limits.model import DagNode, Deployment, TaskNode
from planner.limits.workers import Group
from planner.plan.schema import LARGEST_COUNT
from planner.wording import count, shown, span

GROWTH = (1.25, 1.5, 2, 3, 5)
POD_GROWTH = (2, 4, 8, 16, 32)  # The default of one pod a loop is far below what a cluster can take.
MOST_OF_A_KIND = 3
MOST_CAPS_OF_A_KIND = 2
MOST_POOLS_TO_SPLIT = 2
STAGGER_MINUTES = (15, 30, 60, 120)
LAST_MINUTE_OF_DAY = 24 * 60 - 1


@dataclass
class Step:
    description: str
    size: int | float  # How large a change it is. Doubling a limit is 1.
    changes: list[FieldChange]


@dataclass
class Lever:
    title: str
    steps: list[Step]
    raises: Setting | None = None  # The setting, if the lever just raises one.
    unblocks: bool = False  # It lets tasks run that now never can.
    note: str = ""  # Goes with whichever step is suggested.


def sizes_to_try(now: float, needs: Collection[int] = ()) -> list[int]:
    """`needs` are the sizes at which blocked tasks fit. A step below them all would be of no use."""
    if needs:
        base: float = max(needs)
        sizes = {*sorted(needs)[:MOST_OF_A_KIND], max(needs)}
    else:
        base = now
        sizes = {int(now) + 1}
    for factor in GROWTH:
        sizes.add(min(ceil(base * factor), LARGEST_COUNT))
    return sorted(size for size in sizes if size != now)


def raising_step(title: str, setting: Setting, now: float, size: int) -> Step:
    relative_size = size / now - 1 if now else float(size)
    change = FieldChange(setting.part, setting.key or None, setting.field, size)
    return Step(f"Raise {title} from {now:,.0f} to {size:,}", relative_size, [change])


def raising(title: str, setting: Setting, now: float, needs: Collection[int] = ()) -> Lever:
    steps = [raising_step(title, setting, now, size) for size in sizes_to_try(now, needs)]
    return Lever(f"Raising {title}", steps, raises=setting)


def levers(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Lever]:
    """`focus` holds the tasks that keep the goal from being met."""
    deployment = forecast.review.deployment
    seconds_waited = {wait.key: wait.mean_s * wait.attempts for wait in forecast.result.waits}
    pools = _slowest_pools(focus, seconds_waited)
    for pool in pools:
        yield raising(str(pool), Setting("pool", pool.resource, "slots"), pool.capacity)

    parallelism = deployment.parallelism
    if parallelism.setting.field == "parallelism" and 0 < parallelism.capacity < inf:
        per_scheduler = parallelism.capacity // deployment.scheduler.count
        yield raising("parallelism", Setting("settings", "", "parallelism"), per_scheduler)
    for group in _slowest_groups(focus, seconds_waited):
        yield _more_replicas(group)
    yield from _larger_caps(forecast, focus)
    yield from _more_pods_and_triggerers(forecast, focus)
    if forecast.result.expired_tokens:
        yield _longer_tokens(deployment)
    yield from _rearranging(forecast, pools)


def _slowest_pools(focus: list[TaskNode], seconds_waited: dict[str, float]) -> list[Limit]:
    used = dict.fromkeys(lane_of(task).pool for task in focus)
    pools: list[Limit] = [pool for pool in used if 0 < pool.capacity < inf and pool.status is Status.KNOWN]
    pools.sort(key=lambda pool: -seconds_waited.get(wait_key("scheduled", pool.resource), 0))
    return pools[:MOST_OF_A_KIND]


def _slowest_groups(focus: list[TaskNode], seconds_waited: dict[str, float]) -> list[Group]:
    routes = list(dict.fromkeys(lane_of(task).route for task in focus))
    routes.sort(key=lambda route: -seconds_waited.get(wait_key("queued", route.queue), 0))
    groups = dict.fromkeys(route.groups[0] for route in routes if route.groups)
    return list(groups)[:MOST_OF_A_KIND]


def _more_replicas(group: Group) -> Lever:
    autoscales = group.min_replicas < group.max_replicas
    field = "max_replicas" if autoscales else "replicas"
    name = shown(group.name)
    lever = raising(f"the {field} of workers {name}", Setting("worker", group.name, field), group.max_replicas)
    lever.title = f"Adding workers to {name}"
    if not autoscales:
        for step in lever.steps:  # A max_replicas that equals the old number would now be too low.
            step.changes.insert(0, FieldChange("worker", group.name, "max_replicas", None))
    return lever


def _more_pods_and_triggerers(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Lever]:
    deployment, load = forecast.review.deployment, forecast.review.load
    scheduler = deployment.scheduler
    in_pods = [task for task in focus if lane_of(task).route.makes_pods]
    if in_pods:
        field = "worker_pods_creation_batch_size"
        setting = Setting("settings", "", field)
        now = scheduler.pods_per_loop // max(scheduler.count, 1)
        yield Lever(f"Raising {field}", [raising_step(field, setting, now, now * factor) for factor in POD_GROWTH])
    deferring = [task for task in load.tasks if task.defers]
    if any(task.defers for task in focus) and 0 < deployment.triggerers.capacity < load.peak(deferring):
        yield raising("triggerers", deployment.triggerers.setting, deployment.triggerer_count)


def _longer_tokens(deployment: Deployment) -> Lever:
    """Past task_queued_timeout a task is queued again with a new token, so that is as long as one needs to last."""
    timeout = deployment.scheduler.queued_timeout
    now = timeout.token_lifetime
    enough = timeout.requeue_after
    step = Step(
        description=f"Raise task_token_lifetime from {span(now)} to {span(enough)}",
        size=enough / now - 1,
        changes=[FieldChange("settings", None, "task_token_lifetime", enough)],
    )
    return Lever("Raising task_token_lifetime", [step])


def _larger_caps(forecast: Forecast, focus: list[TaskNode]) -> Iterator[Lever]:
    """The caps of single DAGs and tasks."""
    waited = forecast.totals.waited_for_limits()
    dags = list(dict.fromkeys(task.dag for task in focus))
    dag_claims = [claim for dag in dags for claim in dag.claims]
    task_claims = [claim for task in focus for claim in task.own_claims]
    limits = _most_waited_for(dag_claims, waited) + _most_waited_for(task_claims, waited)

    held = seconds_held_by_run_cap(forecast)
    held_dags = [dag for dag in dags if dag.deadline and dag.max_active_runs and dag in held]
    held_dags.sort(key=lambda dag: -held[dag])
    limits += [dag.runs for dag in held_dags[:MOST_CAPS_OF_A_KIND]]

    for limit in limits:
        yield raising(limit.title, limit.own_setting, limit.capacity)


def _most_waited_for(claims: list[Claim], waited: dict[Limit, float]) -> list[Limit]:
    limits = list(dict.fromkeys(claim.limit for claim in claims if waited.get(claim.limit, 0) > 0))
    limits.sort(key=lambda limit: -waited[limit])
    return limits[:MOST_CAPS_OF_A_KIND]


def _rearranging(forecast: Forecast, pools: list[Limit]) -> Iterator[Lever]:
    """Changes to which tasks share these pools, and when."""
    users: dict[Limit, list[TaskNode]] = grouped(forecast.review.load.tasks, lambda task: lane_of(task).pool)
    pools = [pool for pool in pools if pool in users]  # The others have only tasks that never run.
    for pool in pools[:MOST_POOLS_TO_SPLIT]:
        yield from _pool_for_heavy_tasks(pool, users[pool], forecast.review.deployment)
    if pools:
        dags = dict.fromkeys(task.dag for task in users[pools[0]])
        yield from _staggering(list(dags))


def _pool_for_heavy_tasks(pool: Limit, users: list[TaskNode], deployment: Deployment) -> Iterator[Lever]:
    weight = max(task.pool_slots for task in users)
    heavy = [task for task in users if task.pool_slots == weight]
    name = f"{pool.resource[:240]}_heavy"
    if len(heavy) == len(users) or name in deployment.pools:
        return
    moves = [FieldChange("task", task.name, "pool", name) for task in heavy]
    steps = []
    for slots in (weight, 2 * weight):
        description = f"Move {count(len(heavy), 'heavy task')} from {pool} to a new pool of {slots}"
        steps.append(Step(description, slots / pool.capacity, [FieldChange("pool", name, "slots", slots), *moves]))
    yield Lever(f"A separate pool for the heavy tasks of {pool}", steps)


@dataclass(frozen=True)
class SimpleCron:
    """A cron expression that fires at one minute of the hour."""

    minute: int
    hours: str
    days: list[str]  # The remaining fields.

    @classmethod
    def of(cls, dag: DagNode) -> "SimpleCron | None":
        fields = (dag.arrivals.cron or "").split()
        if not fields or not fields[0].isdigit():
            return None
        return cls(int(fields[0]), fields[1], fields[2:])

    @property
    def hour(self) -> int | None:
        """None if it fires in several."""
        return int(self.hours) if self.hours.isdigit() else None

    def later_by(self, minutes: int) -> str:
        if self.hour is None:
            return " ".join([str((self.minute + minutes) % 60), self.hours, *self.days])
        minute_of_day = min(self.hour * 60 + self.minute + minutes, LAST_MINUTE_OF_DAY)
        hour, minute = divmod(minute_of_day, 60)
        return " ".join([str(minute), str(hour), *self.days])


def _staggering(dags: list[DagNode]) -> Iterator[Lever]:
    """Spread the DAGs that start in the same minute. Those with the tightest deadlines stay first."""
    crons = {}
    by_start: dict[tuple[int, int | None, str], list[DagNode]] = defaultdict(list)
    for dag in dags:
        cron = SimpleCron.of(dag)
        if cron:
            crons[dag] = cron
            by_start[cron.minute, cron.hour, dag.arrivals.timezone].append(dag)
    together: list[DagNode] = max(by_start.values(), key=len, default=[])
    if len(together) < 2:
        return
    together.sort(key=lambda dag: dag.deadline or inf)

    steps = []
    for spread in STAGGER_MINUTES:
        if spread > 60 and crons[together[0]].hour is None:  # Only the minute of such a schedule is moved.
            break
        changes = []
        for place, dag in enumerate(together[1:], start=1):
            schedule = crons[dag].later_by(spread * place // len(together))
            changes.append(FieldChange("dag", dag.dag_id, "schedule", schedule))
        description = f"Spread {count(len(together), 'DAG')} that start together over {spread} minutes"
        steps.append(Step(description, spread / max(STAGGER_MINUTES), changes))
    yield Lever("Staggering the schedules", steps)
