"""What the replications of a forecast add up to."""

from collections import Counter
from typing import Any

import numpy as np

from planner.forecast.kernel import world as k
from planner.forecast.model import Model
from planner.limits.model import Limit
from planner.wording import listing

UNENDED_LATENESS = 10  # In deadlines. A run that does not succeed counts as this late.
RANGE = (0.05, 0.95)


def quantiles(bins: Any, share: float) -> Any:
    """For each resource, the mean of the bin in which the quantile falls."""
    counts = bins[:, :, 0].cumsum(axis=1)
    at = (counts < share * counts[:, -1:]).sum(axis=1).clip(max=k.BINS - 1)
    chosen = bins[np.arange(len(bins)), at]
    return chosen[:, 1] / np.maximum(chosen[:, 0], 1)


class Totals:
    def __init__(self, model: Model) -> None:
        self.model = model
        runs, dags = model.arrivals.runs, model.deployment.dags
        self.deadlines = np.array([dag.spec.deadline or np.inf for dag in dags] or [np.inf])[runs["dag"]]
        self.is_continuous = np.array([dag.spec.schedule == "@continuous" for dag in dags], bool)[runs["dag"]]
        self.is_continuous &= runs["kind"] == k.SCHEDULED
        self.count = self.attempts = self.requeues = 0
        self.sums: dict[str, Any] = {}
        self.peaks: dict[str, Any] = {}
        self.means: list[Any] = []
        self.p95s: list[Any] = []
        self.backfill_ends: list[Any] = []
        self.deadlocks: Counter[str] = Counter()
        self.first_lengths: Any = None

    def add(self, w: k.World) -> None:
        clock, runs = w.clock[0], w.runs
        ended, skipped = runs["state"] == k.ENDED, runs["state"] == k.SKIPPED_RUN
        # The ticks of a continuous DAG only keep a run ready. It is due when it starts, and none is ever skipped.
        happened = (runs["state"] != k.NOT_DUE) & ~(skipped & self.is_continuous)
        due = np.where(self.is_continuous & (runs["started_at"] != k.NEVER), runs["started_at"], runs["due"])
        lengths = np.where(ended, runs["ended_at"] - due, 0)
        succeeded = ended & (runs["failed"] == 0)
        late = ~succeeded | (lengths > self.deadlines)
        lateness = np.where(succeeded, np.maximum(lengths / self.deadlines - 1, 0), UNENDED_LATENESS)
        is_judged = happened & (runs["kind"] != k.BACKFILL) & (self.deadlines < np.inf)
        sums = {
            **{name: w.tallies[name] for name in ("count", "total", "unserved", "expired")},
            **{name: w.classes[name] for name in ("owed_to_pool", "owed_to_parallelism", "owed_to_scheduler")},
            **{name: w.tasks[name] for name in ("owed_to_dag", "owed_to_cap", "owed_to_run_cap")},
            "bins": w.bins,
            "hours": w.hours,
            "happened": happened,
            "ended": ended,
            "length": lengths,
            "succeeded": succeeded,
            "failed": ended & ~succeeded,
            "skipped": skipped & happened,
            "wait_to_start": np.where(runs["started_at"] != k.NEVER, runs["started_at"] - due, 0),
            "timed_out": runs["state"] == k.TIMED_OUT,
            "never_started": runs["state"] == k.PENDING,
            "unfinished": runs["state"] == k.OPEN,
            "judged": is_judged,
            "lateness": is_judged * lateness,
            "missed": is_judged & late,
        }
        peaks = {
            "wait": w.tallies["longest"],
            "pools": w.pools["peak"],
            "groups": w.groups["peak"],
            "dependencies": w.dependencies["peak"],
            "parallelism": clock.peak_held,
            "length": lengths,
            "shortest": -np.where(ended, lengths, np.inf),
        }
        self.sums = {name: self.sums.get(name, 0) + value for name, value in sums.items()}
        self.peaks = {name: np.maximum(self.peaks.get(name, value), value) for name, value in peaks.items()}
        self.means.append(w.tallies["total"] / np.maximum(w.tallies["count"], 1))
        self.p95s.append(quantiles(w.bins, 0.95))
        self.backfill_ends.append(self._backfill_ends(runs))
        self.deadlocks.update(deadlocks(self.model, w))
        self.first_lengths = np.where(happened & ~ended, np.inf, lengths) if not self.count else self.first_lengths
        self.count, self.attempts = self.count + 1, self.attempts + int(clock.attempts)
        self.requeues += int(clock.requeues)

    def _backfill_ends(self, runs: Any) -> dict[int, float]:
        own = runs[runs["kind"] == k.BACKFILL]
        return {int(dag): float(own["ended_at"][own["dag"] == dag].max()) for dag in np.unique(own["dag"])}

    def owed_to_caps(self, task_id: int) -> dict[Limit, float]:
        """The seconds that a task's instances waited for each of its own caps."""
        both, per_run = self.sums["owed_to_cap"][task_id], self.sums["owed_to_run_cap"][task_id]
        return {cap: per_run if cap.per_run else both - per_run for cap in self.model.deployment.tasks[task_id].caps}

    def by_dag(self, name: str, among: Any = True) -> Any:
        runs = self.model.arrivals.runs
        return np.bincount(runs["dag"], self.sums[name] * among, len(self.model.deployment.dags))


def deadlocks(model: Model, w: k.World) -> set[str]:
    """Limits that tasks still hold at the end, while they wait for work that those limits keep out."""
    instances, tasks = w.instances[: w.clock[0].instances_used], model.deployment.tasks
    waiters = [tasks[index] for index in np.unique(instances["task"][instances["place"] == k.AWAITING])]
    if not waiters:
        return set()
    causes = set()
    shut_out = [tasks[index] for index in np.unique(instances["task"][instances["place"] == k.IN_SCHEDULED])]
    for pool, state in zip(model.pools, w.pools, strict=True):
        holders = [task.name for task in waiters if task.lane and task.lane.pool is pool and task.keeps(pool)]
        stuck = [
            t.name
            for t in shut_out
            if t.lane and t.lane.pool is pool and pool.capacity >= t.lane.weight > pool.capacity - state.used
        ]
        if holders and stuck:
            causes.add(f"{listing(holders)} holds {pool} while it waits, so {listing(stuck)} can never get in.")
    holders = [task.name for task in waiters if not task.frees_slots]
    if holders and shut_out and w.clock[0].held >= w.clock[0].parallelism:
        limit, stuck = model.deployment.parallelism, [task.name for task in shut_out]
        causes.add(f"{listing(holders)} holds {limit} while it waits, so {listing(stuck)} can never get in.")
    return causes or {f"{listing([task.name for task in waiters])} waits for work that never ends."}
