"""A deployment's limits and routes as the kernel's arrays."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from math import inf
from typing import Any

import numpy as np

from planner.forecast.arrivals import Window, arrivals, seed_of
from planner.forecast.kernel import world as k
from planner.limits.model import USUAL_LOOP, DagNode, Dispatch, Route, TaskNode
from planner.limits.priority import Priorities
from planner.limits.retries import delay_after, is_permanent, most_attempts
from planner.plan.problems import BadInput
from planner.plan.values import LARGEST_COUNT
from planner.rules.finding import Fate
from planner.rules.review import Review

# What idle clusters took to start a task and to wind it up.
START_DELAY = {2: 0.5, 3: 0.1}
CONTAINER_START = 15
# Work that is still unfinished this long after the last arrival is reported as such.
DRAIN = 7 * 86400
MOST_INSTANCES, MOST_CELLS, MOST_DELAYS = 100_000_000, 10_000_000, 32
MODES = {None: k.HOLDS, "poke": k.HOLDS, "reschedule": k.RESCHEDULES, "deferred": k.DEFERS}


def from_rows(dtype: Any, rows: list[dict[str, Any]]) -> Any:
    return k.table(dtype, len(rows), **{name: [row[name] for row in rows] for name in (rows[0] if rows else ())})


class Model:
    def __init__(self, review: Review, window: Window) -> None:
        self.review, self.window = review, window
        deployment = self.deployment = review.deployment
        airflow, observed = deployment.plan.airflow, window.observed
        self.loop = airflow.scheduler_delay or observed.scheduler_delay or USUAL_LOOP
        delays = airflow.start_delay, observed.start_delay, START_DELAY[deployment.behaviour.line[0]]
        self.start_delay = next(delay for delay in delays if delay is not None)
        queued_limit, setting = deployment.queued_limit
        self.token_lifetime = queued_limit if setting == "task_token_lifetime" else inf
        self.pools = list(deployment.pools.values())
        self.queues = list(dict.fromkeys(route.queue for route in deployment.routes))
        self.task_ids = {task: index for index, task in enumerate(deployment.tasks)}
        self.arrivals = arrivals(review.load, window, self.task_ids)
        self._lists = self.arrivals.awaiting.tolist()
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.tables = self._tables()

    @property
    def resources(self) -> list[tuple[str, str]]:
        return [*(("scheduled", pool.resource) for pool in self.pools), *(("queued", queue) for queue in self.queues)]

    def _slice(self, name: str, indexes: Iterable[int]) -> dict[str, int]:
        start = len(self._lists)
        self._lists += indexes
        return {f"{name}_from": start, f"{name}_to": len(self._lists)}

    def _append(self, name: str, rows: Iterable[dict[str, Any]]) -> dict[str, int]:
        start = len(self._rows[name])
        self._rows[name] += rows
        return {f"{name}_from": start, f"{name}_to": len(self._rows[name])}

    def _tables(self) -> dict[str, Any]:
        deployment, pool_ids = self.deployment, {pool: index for index, pool in enumerate(self.pools)}
        classes = {key: n for n, key in enumerate(dict.fromkeys((lane.pool, lane.weight) for lane in deployment.lanes))}
        tasks = self._tasks(classes)
        pools = [{"capacity": pool.capacity, "counts_deferred": pool.counts_deferred} for pool in self.pools]
        return {
            "clock": self._clock(),
            "tasks": tasks,
            "dags": self._dags(tasks),
            "runs": self.arrivals.runs,
            "links": self.arrivals.links,
            "classes": from_rows(k.CLASS, [{"pool": pool_ids[pool], "weight": weight} for pool, weight in classes]),
            "pools": from_rows(k.POOL_RECORD, pools),
            **self._workers(),
            "failures": from_rows(k.FAILURE, self._rows["failures"]),
            "delays": from_rows(k.DELAY, self._rows["delays"]),
            "uses": from_rows(k.USE, self._rows["uses"]),
            "widths": from_rows(k.WIDTH, self._rows["widths"]),
            "dependencies": self._dependencies(),
            "lists": np.array(self._lists, dtype=np.int32),
        }

    def _clock(self) -> Any:
        airflow, behaviour = self.deployment.plan.airflow, self.deployment.behaviour
        return k.table(
            k.CLOCK,
            1,
            stop=self.window.seconds + DRAIN,
            loop_at=k.NEVER,
            sweep_at=k.NEVER,
            last_loop=-k.NEVER,
            loop_period=self.loop,
            queued_timeout=airflow.task_queued_timeout,
            token_lifetime=self.token_lifetime,
            parallelism=self.deployment.parallelism.capacity,
            batch=min((airflow.max_tis_per_query or LARGEST_COUNT) * max(airflow.schedulers, 1), LARGEST_COUNT),
            arrivals=self.arrivals.on_time,
            tasks_per_run=behaviour.counts_tasks_per_run,
            backfills_apart=behaviour.backfills_have_own_cap,
            has_triggerer=airflow.triggerers > 0,
        )

    def _tasks(self, classes: dict[Any, int]) -> Any:
        deployment, priorities = self.deployment, Priorities()
        nodes, route_ids = deployment.tasks, {route: index for index, route in enumerate(deployment.routes)}
        dag_ids = {dag: index for index, dag in enumerate(deployment.dags)}
        parents = [dict.fromkeys(task.parents) for task in nodes]
        edges = np.array([(self.task_ids[p], child) for child, own in enumerate(parents) for p in own], int).reshape(
            -1, 2
        )
        ends = len(self._lists) + np.cumsum(np.bincount(edges[:, 0], minlength=len(nodes)))
        self._lists += edges[np.argsort(edges[:, 0], kind="stable"), 1].tolist()
        rules = {rule: index for index, rule in enumerate(k.TRIGGER_RULES)}
        tasks = k.table(
            k.TASK,
            len(nodes),
            dag=[dag_ids[task.dag] for task in nodes],
            seed=[seed_of(task.name) for task in nodes],
            median=[
                t.spec.duration.median if t.spec.duration else 0 if t in deployment.awaited else t.p95 for t in nodes
            ],
            sigma=[task.spec.duration.sigma if task.spec.duration else 0 for task in nodes],
            priority=[priorities[task] for task in nodes],
            width=[task.spec.map_count for task in nodes],
            weight=[task.spec.pool_slots for task in nodes],
            parents=list(map(len, parents)),
            rule=[rules.get(task.spec.trigger_rule, k.ALL_DONE) for task in nodes],
            mode=[MODES[task.spec.sensor] for task in nodes],
            is_empty=[task.lane is None for task in nodes],
            klass=[classes[task.lane.pool, task.lane.weight] if task.lane else k.NONE for task in nodes],
            route=[route_ids[task.lane.route] if task.lane else k.NONE for task in nodes],
            children_to=ends,
            children_from=ends - np.bincount(edges[:, 0], minlength=len(nodes)),
            cap_per_dag=LARGEST_COUNT,
            cap_per_run=LARGEST_COUNT,
            caps_count_deferred=deployment.behaviour.task_caps_count_deferred,
        )
        slots: dict[DagNode, int] = defaultdict(int)
        for waiter in deployment.awaited:
            tasks["link_slot"][self.task_ids[waiter]] = slots[waiter.dag]
            slots[waiter.dag] += 1
        failing = [f for f in self.review.findings if f.fate is Fate.FAILED]
        tasks["always_fails"][[self.task_ids[task] for finding in failing for task in finding.tasks]] = 1
        dependency_ids = {spec.name: index for index, spec in enumerate(deployment.plan.dependencies)}
        for index, task in enumerate(nodes):
            spec = task.spec
            if task.caps or spec.failures or spec.uses or spec.map_spread or self._retries_after_expiry(task):
                for name, value in self._extras(task, dependency_ids).items():
                    tasks[name][index] = value
        return tasks

    def _retries_after_expiry(self, task: TaskNode) -> int:
        """A task whose token has expired never runs its own code, so only Airflow can retry it."""
        return task.spec.retries if self.token_lifetime < inf and task.spec.retry_style == "airflow" else 0

    def _widths(self, task: TaskNode) -> list[dict[str, Any]]:
        widths = task.spec.widths
        totals = list(accumulate(width.share for width in widths))
        return [
            {"count": width.count, "below": total / totals[-1]} for width, total in zip(widths, totals, strict=True)
        ]

    def _extras(self, task: TaskNode, dependency_ids: dict[str, int]) -> dict[str, Any]:
        spec, retries = task.spec, self._retries_after_expiry(task)
        failures = [
            {"rate": f.rate, "most_attempts": most_attempts(spec, f), "is_permanent": is_permanent(f)}
            for f in spec.failures or ()
        ]
        delays = [
            delay_after(spec, n + 1, self.deployment.behaviour)
            for n in range(min(spec.retries, MOST_DELAYS) if failures or retries else 0)
        ]
        is_prefect = spec.retry_style == "prefect" and spec.retry_jitter
        uses = [
            {
                "dependency": dependency_ids[use.name],
                "connections": use.connections,
                "tokens": (1 if use.requests is None else use.requests) * use.cost,
            }
            for use in spec.uses or ()
            if use.name in dependency_ids
        ]
        return {
            **{"cap_per_run" if cap.per_run else "cap_per_dag": cap.capacity for cap in task.caps},
            "is_capped": bool(task.caps),
            "holds_retries": spec.retry_style != "airflow",
            **self._append("failures", failures),
            "retries": retries,
            **self._append("uses", uses),
            **self._append("widths", self._widths(task)),
            **self._append(
                "delays",
                (
                    {"least": d.least, "most": d.most, "scale": d.most / (1 + spec.retry_jitter) if is_prefect else 0}
                    for d in delays
                ),
            ),
        }

    def _dags(self, tasks: Any) -> Any:
        deployment, rows, first, cells = self.deployment, [], 0, 0
        run_counts = np.bincount(self.arrivals.runs["dag"], minlength=len(deployment.dags))
        cannot_start = {task.dag for f in self.review.findings if f.fate is Fate.NO_RUN for task in f.tasks}
        classes, leaders = tasks["klass"].tolist(), []
        for dag, runs in zip(deployment.dags, run_counts.tolist(), strict=True):
            spec, last, own = dag.spec, first + len(dag.tasks), dict[int, int]()
            leaders += [own.setdefault(classes[index], index) for index in range(first, last)]
            catchup = deployment.behaviour.catches_up_by_default if spec.catchup is None else spec.catchup
            rows.append(
                {
                    "tasks_from": first,
                    "tasks_to": last,
                    **self._slice("leaders", own.values()),
                    "max_runs": 0
                    if dag in cannot_start
                    else 1
                    if spec.schedule == "@continuous"
                    else dag.max_active_runs,
                    "max_backfill_runs": 0 if dag in cannot_start else dag.backfill_runs,
                    "max_tasks": dag.active_tasks.capacity,
                    "catchup": catchup and spec.schedule != "@continuous",
                    "timeout": spec.dagrun_timeout or k.NEVER,
                    "cells_next": min(cells, MOST_CELLS),
                }
            )
            first, cells = last, cells + len(dag.tasks) * min(runs, dag.run_cap)
        tasks["leader"], self.cells = leaders, cells
        widths, varying = tasks["width"].astype(float), np.flatnonzero(tasks["widths_from"] < tasks["widths_to"])
        widths[varying] = [deployment.tasks[index].spec.mean_width for index in varying]
        self.runs_that_vary = np.flatnonzero(np.isin(self.arrivals.runs["dag"], tasks["dag"][varying]))
        self.instances = int(np.bincount(tasks["dag"], widths * (1 - tasks["is_empty"]), len(rows)) @ run_counts)
        if self.instances > MOST_INSTANCES or cells > MOST_CELLS:
            limits = f"{MOST_INSTANCES:,} task instances, and {MOST_CELLS:,} in open runs"
            raise BadInput.because(f"This is past the limits of {limits}. Forecast fewer days.")
        return from_rows(k.DAG, rows)

    def _workers(self) -> dict[str, Any]:
        deployment, queue_ids = self.deployment, {queue: len(self.pools) + n for n, queue in enumerate(self.queues)}
        group_ids = {group: index for index, group in enumerate(deployment.groups)}
        reads = defaultdict(list)
        routes = []
        for index, route in enumerate(deployment.routes):
            for group in route.groups:
                reads[group].append(index)
            routes.append(
                {
                    "resource": queue_ids[route.queue],
                    "needs_worker": is_limited(route),
                    "is_weighted": route.dispatch is Dispatch.EDGE,
                    "start_delay": self._start_delay(route),
                    **self._slice("groups", (group_ids[group] for group in route.groups)),
                }
            )
        groups = [
            {
                "concurrency": min(group.concurrency, LARGEST_COUNT // max(group.max_replicas, 1)),
                "least": group.min_replicas,
                "replicas": group.min_replicas,
                "most": group.max_replicas,
                "startup": group.startup,
                **self._slice("routes", reads[group]),
            }
            for group in deployment.groups
        ]
        return {"routes": from_rows(k.ROUTE, routes), "groups": from_rows(k.GROUP, groups)}

    def _start_delay(self, route: Route) -> float:
        stated = self.deployment.plan.airflow.start_delay is not None
        return CONTAINER_START if route.dispatch is Dispatch.CONTAINER and not stated else self.start_delay

    def _dependencies(self) -> Any:
        buckets = [spec.rate_limit for spec in self.deployment.plan.dependencies]
        return k.table(
            k.DEPENDENCY,
            len(buckets),
            burst=[bucket.burst if bucket else 0 for bucket in buckets],
            per_second=[bucket.per_second if bucket else 0 for bucket in buckets],
            is_shared=[bool(bucket and bucket.scope == "global") for bucket in buckets],
            drained_until=-inf,
        )


def is_limited(route: Route) -> bool:
    """Where no worker is known and some may exist, tasks are taken to start at once."""
    return route.needs_worker and (route.complete or bool(route.groups))
