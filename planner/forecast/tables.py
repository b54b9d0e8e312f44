"""The model of a deployment as the kernel's tables."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
from numpy.typing import NDArray

from planner.forecast.asset_tables import Conditions
from planner.forecast.claim_tables import ClaimTables
from planner.forecast.indexes import Indexes
from planner.forecast.kernel import world
from planner.forecast.kernel.records import NEVER, NONE, Table, from_rows, table
from planner.forecast.kernel.states import Waiting
from planner.forecast.order_tables import add_arms, add_edges, add_past
from planner.forecast.run_table import run_table, seed_of
from planner.forecast.seen_table import seen_table
from planner.forecast.wait_table import WaitTable
from planner.forecast.window import Window
from planner.forecast.work_tables import WorkTables
from planner.limits.model import DagNode, Mode, Past, TaskNode
from planner.limits.pool_sizes import resizes_between, size_at
from planner.limits.priority import Priorities
from planner.limits.scheduler import CONTAINER_START
from planner.limits.workers import Group, Route
from planner.plan.problems import BadInput
from planner.plan.trigger_rules import ANY_ENDING, Ending, TriggerRule
from planner.plan.values import LARGEST_COUNT
from planner.rules import never_triggered
from planner.rules.finding import Fate
from planner.rules.review import Review

# Work that is still unfinished this long after the last arrival is reported as such.
DRAIN = 7 * 86400
MOST_INSTANCES = 100_000_000
MOST_CELLS = 10_000_000
WAITING = {
    Mode.WORKS: Waiting.HOLDS.value,
    Mode.POKES: Waiting.HOLDS.value,
    Mode.RESCHEDULES: Waiting.RESCHEDULES.value,
    Mode.DEFERS: Waiting.DEFERS.value,
    Mode.AWAITS_INPUT: Waiting.AWAITS_INPUT.value,
}
RUNS_AT_ONCE = TriggerRule("", ignores_upstream=True)


class Tables:
    """`initial` is the world before a replication. Each takes a copy, and adds the tables that it fills itself."""

    def __init__(self, review: Review, window: Window) -> None:
        self.review = review
        self.window = window
        self.deployment = deployment = review.deployment
        self.loop = deployment.scheduler.stated_loop or window.observed.scheduler_delay or deployment.scheduler.loop
        self.start_delay = self._start_delay()
        self.pools = list(deployment.pools.values())
        self.queues = list(dict.fromkeys(route.queue for route in deployment.routes))
        self.task_ids = {task: index for index, task in enumerate(deployment.tasks)}
        self.arrivals = run_table(review.load, window)
        self._indexes = Indexes()
        self._waits = WaitTable(review.load, self.arrivals, window, self.task_ids, self._indexes)
        self._conditions = Conditions(self.arrivals.conditions, self._waits.dag_ids)
        self.runs = self._waits.runs
        self._slots = self._count_slots()
        self.claims = ClaimTables(deployment, self._slots)
        self._work = WorkTables(deployment)
        self._rules: dict[TriggerRule, int] = {}
        self.initial = self._world()

    @property
    def resources(self) -> list[tuple[str, str]]:
        """The state and the pool or queue of each tally."""
        return [*(("scheduled", pool.resource) for pool in self.pools), *(("queued", queue) for queue in self.queues)]

    def _start_delay(self) -> float:
        scheduler = self.deployment.scheduler
        if scheduler.stated_start_delay is not None:
            return scheduler.stated_start_delay
        if self.window.observed.start_delay is not None:
            return self.window.observed.start_delay
        return scheduler.usual_start_delay

    def _count_slots(self) -> dict[DagNode, int]:
        """How many runs each DAG can have open. This also sizes the work, and refuses too much."""
        dags = self.deployment.dags
        run_counts = np.bincount(self.runs["dag"], minlength=len(dags)).tolist()
        already_open = Counter(run.dag_id for run in self.arrivals.already_open)
        slots = {}
        instances, self.cells = 0.0, 0
        for dag, runs in zip(dags, run_counts, strict=True):
            slots[dag] = min(runs, dag.run_cap + already_open[dag.dag_id])
            self.cells += slots[dag] * len(dag.tasks)
            instances += runs * sum([task.mean_width for task in dag.tasks if task.lane])
        self.instances = int(instances)
        if self.instances > MOST_INSTANCES or self.cells > MOST_CELLS:
            limits = f"{MOST_INSTANCES:,} task instances, and {MOST_CELLS:,} in open runs"
            raise BadInput.because(f"This is past the limits of {limits}. Forecast fewer days.")
        return slots

    def _world(self) -> world.World:
        tasks, dags, routes, groups = self._tasks(), self._dags(), self._routes(), self._groups()
        varying = tasks["dag"][tasks["widths_from"] < tasks["widths_to"]]
        self.runs_that_vary = np.flatnonzero(np.isin(self.runs["dag"], varying))
        tallies, hours = len(self.resources), int(np.ceil(self.window.seconds / 3600))
        return world.World(
            clock=self._clock(),
            dags=dags,
            tasks=tasks,
            runs=self.runs,
            cells=table(world.Cell, 0),
            instances=table(world.Instance, 0),
            cohorts=self.claims.cohorts,
            limits=self._limits(),
            claims=self.claims.claims(),
            lines=self.claims.lines(),
            routes=routes,
            groups=groups,
            waits=self._waits.rows,
            arms=add_arms(tasks, self.task_ids, self.deployment),
            conditions=from_rows(world.Condition, self._conditions.rows),
            resizes=self._resizes(),
            failures=from_rows(world.Failure, self._work.failures),
            delays=from_rows(world.Delay, self._work.delays),
            widths=from_rows(world.Width, self._work.widths),
            uses=from_rows(world.Use, self._work.uses),
            dependencies=self._work.dependencies(),
            events=table(world.Event, 0),
            seen=seen_table(self.arrivals.already_open, self.task_ids, self.window.start),
            log=table(world.Attempt, 0),
            tallies=table(world.Tally, tallies),
            bins=np.zeros((tallies, world.BINS, 2)),
            hours=np.zeros((tallies, hours)),
            decisions=np.array([_decisions(rule) for rule in self._rules], np.int8).reshape(-1, ANY_ENDING + 1, 2),
            indexes=np.array(self._indexes, np.int32),
            active=np.zeros(len(self.claims.cohorts), np.int32),
        )

    def _clock(self) -> Table[world.Clock]:
        scheduler = self.deployment.scheduler
        return table(
            world.Clock,
            1,
            stop=self.window.seconds + DRAIN,
            loop_period=self.loop,
            batch=min(scheduler.batch() * scheduler.count, LARGEST_COUNT),
            queued_timeout=scheduler.queued_timeout.requeue_after,
            token_lifetime=scheduler.queued_timeout.token_lifetime,
            trigger_capacity=self.deployment.triggerers.capacity,
            pod_interval=self.loop / scheduler.pods_per_loop,
            arrivals=self.arrivals.on_time,
            next_arrival=len(self.arrivals.already_open),
        )

    def _limits(self) -> Table[world.Limit]:
        rows = self.claims.limits()
        for pool in self.pools:
            if pool.policies:
                rows[self.claims.row_of[pool]].capacity = size_at(pool, self.window.start)
        return rows

    def _resizes(self) -> Table[world.Resize]:
        rows = []
        for pool in self.pools:
            for time, size in resizes_between(pool, self.window.start, self.window.end + DRAIN):
                rows.append({"time": time - self.window.start, "limit": self.claims.row_of[pool], "capacity": size})
        return from_rows(world.Resize, sorted(rows, key=lambda row: row["time"]))

    def _tasks(self) -> Table[world.Task]:
        deployment, priorities = self.deployment, Priorities()
        nodes = deployment.tasks
        route_ids = {route: index for index, route in enumerate(deployment.routes)}
        stand_ins = self.window.present.stand_ins if self.window.present else set()
        claim_slices = np.array(self.claims.slice_of_task, int).reshape(-1, 2)
        rows = table(
            world.Task,
            len(nodes),
            dag=np.repeat(np.arange(len(deployment.dags)), [len(dag.tasks) for dag in deployment.dags]),
            seed=[seed_of(task.name) for task in nodes],
            priority=[priorities[task] for task in nodes],
            median=[self._median(task) for task in nodes],
            sigma=[task.duration.sigma if task.duration else 0 for task in nodes],
            waiting=[WAITING[task.mode] for task in nodes],
            is_empty=[task.lane is None or task.name in stand_ins for task in nodes],
            has_triggerer=[task.triggerers is not None and task.triggerers.capacity > 0 for task in nodes],
            width=[task.width for task in nodes],
            rule=[self._rule_row(task) for task in nodes],
            cohort=[self.claims.cohort_of[task.lane] if task.lane else NONE for task in nodes],
            claims_from=claim_slices[:, 0],
            claims_to=claim_slices[:, 1],
            route=[route_ids[task.lane.route] if task.lane else NONE for task in nodes],
            worker_weight=[task.lane.worker_claim.weight if task.lane else 0 for task in nodes],
        )
        add_edges(rows, self.task_ids, self._indexes)
        add_past(rows, self.task_ids, self._indexes)
        rows["always_fails"][[self.task_ids[task] for task in self._tasks_that(Fate.FAILED)]] = True
        for task, triggered in deployment.triggered.items():
            if triggered is None and task in self.review.load.absent:
                rows[self.task_ids[task]].always_fails = True
        for index, task in enumerate(nodes):
            if self._work.is_needed_by(task):
                self._work.add(task, rows[index])
            if task.wait or task.triggers:
                self._waits.fill_in(task, rows[index])
            if task.outlets:
                named = self._conditions.rows_reached_by(task)
                rows[index].outlets_from, rows[index].outlets_to = self._indexes.add(named)
        return rows

    def _median(self, task: TaskNode) -> float:
        if task.duration:
            return task.duration.median
        if task.wait and task.wait.work:
            return 0  # It lasts as long as its wait.
        return task.p95

    def _rule_row(self, task: TaskNode) -> int:
        """A task with nothing upstream runs whatever its trigger rule."""
        rule = task.trigger_rule if task.parents else RUNS_AT_ONCE
        return self._rules.setdefault(rule, len(self._rules))

    def _tasks_that(self, fate: Fate) -> list[TaskNode]:
        """Leaves out what comes of waits and assets, which the simulation works out for itself."""
        tasks = []
        for finding in self.review.findings:
            if finding.fate is fate and not finding.waits_in_vain and finding.rule != never_triggered.RULE:
                tasks += finding.tasks
        return tasks

    def _dags(self) -> Table[world.Dag]:
        cannot_start = {task.dag for task in self._tasks_that(Fate.NO_RUN)}
        rows = []
        first_task = first_cell = 0
        for dag in self.deployment.dags:
            limits_from, limits_to = self._indexes.add(self.claims.row_of[own] for own in self.claims.run_limits[dag])
            conditions_from, conditions_to = self._conditions.slices.get(dag, (0, 0))
            asset_runs_from, asset_runs_to = self.arrivals.asset_runs.get(dag, (0, 0))
            rows.append(
                {
                    "tasks_from": first_task,
                    "tasks_to": first_task + len(dag.tasks),
                    "run_limits_from": limits_from,
                    "run_limits_to": limits_to,
                    "timeout": dag.timeout or NEVER,
                    "catchup": dag.arrivals.catchup,
                    "max_runs": 0 if dag in cannot_start else dag.max_active_runs,
                    "backfill_has_own_cap": bool(dag.backfill and dag.backfill.has_own_cap),
                    "max_backfill_runs": 0 if dag in cannot_start else dag.backfill_runs,
                    "cells_from": first_cell,
                    "wait_slots": self._waits.slots_of_dag.get(dag, 0),
                    "has_past": any(task.awaits_past is not Past.NOTHING for task in dag.tasks),
                    "conditions_from": conditions_from,
                    "conditions_to": conditions_to,
                    "waits_for_assets": dag.arrivals.waits_for_assets and dag in self._conditions.slices,
                    "batches_asset_events": dag.arrivals.batches_asset_events,
                    "asset_runs_from": asset_runs_from,
                    "asset_runs_to": asset_runs_to,
                }
            )
            first_task += len(dag.tasks)
            first_cell += len(dag.tasks) * self._slots[dag]
        return from_rows(world.Dag, rows)

    def _routes(self) -> Table[world.Route]:
        tallies = {queue: len(self.pools) + index for index, queue in enumerate(self.queues)}
        group_ids = {group: index for index, group in enumerate(self.deployment.groups)}
        rows = []
        for route in self.deployment.routes:
            start_delay = self.start_delay
            if route.makes_containers and self.deployment.scheduler.stated_start_delay is None:
                start_delay = CONTAINER_START
            groups_from, groups_to = self._indexes.add(group_ids[group] for group in route.groups)
            rows.append(
                {
                    "tally": tallies[route.queue],
                    "start_delay": start_delay,
                    "needs_worker": is_simulated(route),
                    "makes_pods": route.makes_pods,
                    "groups_from": groups_from,
                    "groups_to": groups_to,
                }
            )
        return from_rows(world.Route, rows)

    def _groups(self) -> Table[world.Group]:
        reads: dict[Group, list[int]] = defaultdict(list)
        for index, route in enumerate(self.deployment.routes):
            for group in route.groups:
                reads[group].append(index)
        rows = []
        for group in self.deployment.groups:
            routes_from, routes_to = self._indexes.add(reads[group])
            rows.append(
                {
                    "concurrency": min(group.concurrency, LARGEST_COUNT // max(group.max_replicas, 1)),
                    "min_replicas": group.min_replicas,
                    "max_replicas": group.max_replicas,
                    "replicas": group.min_replicas,
                    "startup": group.startup,
                    "routes_from": routes_from,
                    "routes_to": routes_to,
                }
            )
        return from_rows(world.Group, rows)


@cache
def _decisions(rule: TriggerRule) -> NDArray[np.int8]:
    rows = [[rule.decide(Ending(seen), all_ended) for all_ended in (False, True)] for seen in range(ANY_ENDING + 1)]
    return np.array(rows, np.int8)


def is_simulated(route: Route) -> bool:
    """Where no worker is known and some may exist, tasks are taken to start at once."""
    return route.needs_worker and (route.complete or bool(route.groups))
