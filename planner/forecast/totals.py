"""What the replications of a forecast add up to."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from planner.forecast.kernel.records import NEVER
from planner.forecast.kernel.states import Place, RunKind, RunState
from planner.forecast.kernel.world import BINS, World
from planner.forecast.tables import Tables
from planner.limits.arrivals import Origin
from planner.limits.limit import Limit
from planner.wording import listing

UNENDED_LATENESS = 10  # In deadlines. A run that does not succeed counts as this late.
RANGE = (0.05, 0.95)


def quantiles(bins: Any, share: float) -> Any:
    """For each resource, the mean of the bin in which the quantile falls."""
    counts = bins[:, :, 0].cumsum(axis=1)
    at = (counts < share * counts[:, -1:]).sum(axis=1).clip(max=BINS - 1)
    chosen = bins[np.arange(len(bins)), at]
    return chosen[:, 1] / np.maximum(chosen[:, 0], 1)


class Totals:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        runs, dags = tables.runs, tables.deployment.dags
        self.deadlines = np.array([dag.deadline or np.inf for dag in dags] or [np.inf])[runs["dag"]]
        self.is_continuous = np.array([dag.arrivals.origin is Origin.CONTINUOUS for dag in dags], bool)[runs["dag"]]
        self.is_continuous &= runs["kind"] == RunKind.SCHEDULED
        self.count = self.attempts = self.requeues = 0
        self.sums: dict[str, Any] = {}
        self.peaks: dict[str, Any] = {}
        self.means: list[Any] = []
        self.p95s: list[Any] = []
        self.backfill_ends: list[Any] = []
        self.deadlocks: Counter[str] = Counter()
        self.first_lengths: Any = None

    def add(self, w: World) -> None:
        clock, runs = w.clock[0], w.runs
        ended, skipped = runs["state"] == RunState.ENDED, runs["state"] == RunState.SKIPPED
        # The ticks of a continuous DAG only keep a run ready. It is due when it starts, and none is ever skipped.
        happened = (runs["state"] != RunState.NOT_DUE) & ~(skipped & self.is_continuous)
        due = np.where(self.is_continuous & (runs["started_at"] != NEVER), runs["started_at"], runs["due"])
        lengths = np.where(ended, runs["ended_at"] - due, 0)
        succeeded = ended & (runs["failed"] == 0)
        late = ~succeeded | (lengths > self.deadlines)
        lateness = np.where(succeeded, np.maximum(lengths / self.deadlines - 1, 0), UNENDED_LATENESS)
        is_judged = happened & (runs["kind"] != RunKind.BACKFILL) & (self.deadlines < np.inf)
        sums = {
            **{name: w.tallies[name] for name in ("count", "total", "unserved", "expired")},
            "waited_for_claims": w.claims["waited"],
            "waited_for_loop": w.cohorts["waited_for_loop"],
            "bins": w.bins,
            "hours": w.hours,
            "happened": happened,
            "ended": ended,
            "length": lengths,
            "succeeded": succeeded,
            "failed": ended & ~succeeded,
            "skipped": skipped & happened,
            "wait_to_start": np.where(runs["started_at"] != NEVER, runs["started_at"] - due, 0),
            "timed_out": runs["state"] == RunState.TIMED_OUT,
            "never_started": runs["state"] == RunState.PENDING,
            "unfinished": runs["state"] == RunState.OPEN,
            "judged": is_judged,
            "lateness": is_judged * lateness,
            "missed": is_judged & late,
        }
        peaks = {
            "wait": w.tallies["longest"],
            "pools": w.limits["peak"][: len(self.tables.pools)],
            "groups": w.groups["peak"],
            "dependencies": w.dependencies["peak"],
            "length": lengths,
            "shortest": -np.where(ended, lengths, np.inf),
        }
        self.sums = {name: self.sums.get(name, 0) + value for name, value in sums.items()}
        self.peaks = {name: np.maximum(self.peaks.get(name, value), value) for name, value in peaks.items()}
        self.means.append(w.tallies["total"] / np.maximum(w.tallies["count"], 1))
        self.p95s.append(quantiles(w.bins, 0.95))
        self.backfill_ends.append(self._backfill_ends(runs))
        self.deadlocks.update(deadlocks(self.tables, w))
        self.first_lengths = np.where(happened & ~ended, np.inf, lengths) if not self.count else self.first_lengths
        self.count, self.attempts = self.count + 1, self.attempts + int(clock.attempts)
        self.requeues += int(clock.requeues)

    def _backfill_ends(self, runs: Any) -> dict[int, float]:
        own = runs[runs["kind"] == RunKind.BACKFILL]
        return {int(dag): float(own["ended_at"][own["dag"] == dag].max()) for dag in np.unique(own["dag"])}

    def waited_for_limits(self) -> dict[Limit, float]:
        """The seconds that instances spent in `scheduled` for want of each."""
        waited: dict[Limit, float] = defaultdict(float)
        for (claim, _), seconds in zip(self.tables.claims.claimed, self.sums["waited_for_claims"], strict=True):
            waited[claim.limit] += seconds
        return waited

    def by_dag(self, name: str, among: Any = True) -> Any:
        runs = self.tables.runs
        return np.bincount(runs["dag"], self.sums[name] * among, len(self.tables.deployment.dags))


def deadlocks(tables: Tables, w: World) -> set[str]:
    """Limits that tasks still hold at the end, while they wait for work that those limits keep out."""
    instances, tasks = w.instances[: w.clock[0].instances_used], tables.deployment.tasks
    waiters = [tasks[index] for index in np.unique(instances["task"][instances["place"] == Place.AWAITING])]
    if not waiters:
        return set()
    holders: dict[Limit, list[str]] = defaultdict(list)
    for waiter in waiters:
        for claim in waiter.admission_claims:
            if waiter.keeps(claim.limit):
                holders[claim.limit].append(waiter.name)
    stuck: dict[Limit, list[str]] = defaultdict(list)
    for index in np.unique(instances["task"][instances["place"] == Place.SCHEDULED]):
        for limit, weight in tasks[index].admission_claims:
            if limit in holders and not limit.per_run:
                used = w.limits[tables.claims.row_of[limit]].used
                if limit.capacity - used < weight <= limit.capacity:
                    stuck[limit].append(tasks[index].name)
    causes = {
        f"{listing(holders[limit])} holds {limit.title} while it waits, so {listing(names)} can never get in."
        for limit, names in stuck.items()
    }
    return causes or {f"{listing([task.name for task in waiters])} waits for work that never ends."}
