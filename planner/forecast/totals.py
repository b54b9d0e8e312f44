"""What the replications of a forecast add up to."""

from collections import Counter, defaultdict

import numpy as np

from planner.forecast.deadlocks import deadlocks
from planner.forecast.kernel.records import NEVER, Column, Table
from planner.forecast.kernel.states import RunKind, RunState
from planner.forecast.kernel.world import BINS, Run, World
from planner.forecast.tables import Tables
from planner.limits.arrivals import Origin
from planner.limits.limit import Limit

UNENDED_LATENESS = 10  # In deadlines. A run that does not succeed counts as this late.


def quantiles(bins: Column, share: float) -> Column:
    """For each pool and queue, the mean of the bin in which the quantile falls."""
    counts = bins[:, :, 0].cumsum(axis=1)
    index = (counts < share * counts[:, -1:]).sum(axis=1).clip(max=BINS - 1)
    chosen = bins[np.arange(len(bins)), index]
    return chosen[:, 1] / np.maximum(chosen[:, 0], 1)


class WaitTotals:
    """Each column has an entry for each of `Tables.resources`."""

    def __init__(self, tables: Tables) -> None:
        size = len(tables.initial.tallies)
        self.attempts: Column = np.zeros(size)
        self.seconds: Column = np.zeros(size)
        self.longest: Column = np.zeros(size)
        self.never_started: Column = np.zeros(size)
        self.expired_tokens: Column = np.zeros(size)
        self.bins: Column = np.zeros(tables.initial.bins.shape)
        self.slot_seconds_by_hour: Column = np.zeros(tables.initial.hours.shape)
        self.mean_by_replication: list[Column] = []
        self.p95_by_replication: list[Column] = []

    def add(self, world: World) -> None:
        tallies = world.tallies
        self.attempts += tallies["count"]
        self.seconds += tallies["total"]
        self.longest = np.maximum(self.longest, tallies["longest"])
        self.never_started += tallies["unserved"]
        self.expired_tokens += tallies["expired"]
        self.bins += world.bins
        self.slot_seconds_by_hour += world.hours
        self.mean_by_replication.append(tallies["total"] / np.maximum(tallies["count"], 1))
        self.p95_by_replication.append(quantiles(world.bins, 0.95))


class RunTotals:
    """Each column has an entry for each of `Tables.runs`."""

    def __init__(self, tables: Tables) -> None:
        runs = tables.runs
        dags = tables.deployment.dags
        self._deadlines = np.array([dag.deadline or np.inf for dag in dags], float)[runs["dag"]]
        self._has_deadline = (self._deadlines < np.inf) & (runs["kind"] != RunKind.BACKFILL)
        continuous_dags = np.array([dag.arrivals.origin is Origin.CONTINUOUS for dag in dags], bool)
        self._is_continuous = continuous_dags[runs["dag"]] & (runs["kind"] == RunKind.SCHEDULED)

        size = len(runs)
        # In how many replications the run...
        self.came_due: Column = np.zeros(size)
        self.ended: Column = np.zeros(size)  # ...succeeded or failed,
        self.failed: Column = np.zeros(size)
        self.skipped: Column = np.zeros(size)
        self.timed_out: Column = np.zeros(size)
        self.never_started: Column = np.zeros(size)
        self.unfinished: Column = np.zeros(size)  # ...started and never ended,
        self.with_deadline: Column = np.zeros(size)  # ...came due and had a deadline to meet,
        self.missed: Column = np.zeros(size)  # ...and did not succeed by then.

        self.seconds_to_start: Column = np.zeros(size)
        self.seconds: Column = np.zeros(size)  # From when it was due to when it ended.
        self.seconds_late: Column = np.zeros(size)  # Past its deadline, where it ended.
        self.lateness: Column = np.zeros(size)  # In deadlines, whether or not it ended.
        self.shortest: Column = np.full(size, np.inf)
        self.longest: Column = np.zeros(size)
        self.first_lengths: Column = np.zeros(size)  # In the first replication. Infinite if it did not end.

    def add(self, runs: Table[Run], is_first: bool) -> None:
        state = runs["state"]
        started = runs["started_at"] != NEVER
        ended = state == RunState.ENDED
        succeeded = ended & (runs["failed"] == 0)
        skipped = state == RunState.SKIPPED
        # The ticks of a continuous DAG only keep a run ready. It is due when it starts, and none is ever skipped.
        came_due = (state != RunState.NOT_DUE) & ~(skipped & self._is_continuous)
        due = np.where(self._is_continuous & started, runs["started_at"], runs["due"])
        lengths = np.where(ended, runs["ended_at"] - due, 0)

        self.came_due += came_due
        self.ended += ended
        self.failed += ended & ~succeeded
        self.skipped += skipped & came_due
        self.timed_out += state == RunState.TIMED_OUT
        self.never_started += state == RunState.PENDING
        self.unfinished += state == RunState.OPEN

        self.seconds_to_start += np.where(started, runs["started_at"] - due, 0)
        self.seconds += lengths
        self.shortest = np.minimum(self.shortest, np.where(ended, lengths, np.inf))
        self.longest = np.maximum(self.longest, lengths)
        if is_first:
            self.first_lengths = np.where(came_due & ~ended, np.inf, lengths)

        with_deadline = came_due & self._has_deadline
        lateness = np.where(succeeded, np.maximum(lengths / self._deadlines - 1, 0), UNENDED_LATENESS)
        self.with_deadline += with_deadline
        self.missed += with_deadline & (~succeeded | (lengths > self._deadlines))
        self.seconds_late += with_deadline * np.maximum(lengths - self._deadlines, 0)
        self.lateness += with_deadline * lateness


class Totals:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.replications = 0
        self.attempts = 0
        self.requeues = 0
        self.waits = WaitTotals(tables)
        self.runs = RunTotals(tables)
        # Seconds spent in `scheduled`: by claim when a limit was full, and by cohort when none was.
        self.waited_for_claims: Column = np.zeros(len(tables.initial.claims))
        self.waited_for_loop: Column = np.zeros(len(tables.initial.cohorts))
        # The most that was ever in use.
        self.pool_peaks: Column = np.zeros(len(tables.pools))
        self.group_peaks: Column = np.zeros(len(tables.initial.groups))
        self.dependency_peaks: Column = np.zeros(len(tables.initial.dependencies))
        self.backfill_ends: dict[int, list[float]] = defaultdict(list)  # By DAG index, one for each replication.
        self.deadlocks: Counter[str] = Counter()  # The number of replications that had each.

    def add(self, world: World) -> None:
        clock = world.clock[0]
        self.replications += 1
        self.attempts += int(clock.attempts)
        self.requeues += int(clock.requeues)
        self.waits.add(world)
        self.runs.add(world.runs, is_first=self.replications == 1)
        self.waited_for_claims += world.claims["waited"]
        self.waited_for_loop += world.cohorts["waited_for_loop"]
        self.pool_peaks = np.maximum(self.pool_peaks, world.limits["peak"][: len(self.pool_peaks)])
        self.group_peaks = np.maximum(self.group_peaks, world.groups["peak"])
        self.dependency_peaks = np.maximum(self.dependency_peaks, world.dependencies["peak"])
        self.deadlocks.update(deadlocks(self.tables, world))

        backfill_runs = world.runs[world.runs["kind"] == RunKind.BACKFILL]
        for dag in np.unique(backfill_runs["dag"]):
            ends = backfill_runs["ended_at"][backfill_runs["dag"] == dag]
            self.backfill_ends[int(dag)].append(float(ends.max()))

    def waited_for_limits(self) -> dict[Limit, float]:
        """The seconds that instances spent in `scheduled` because each limit was full."""
        waited: dict[Limit, float] = defaultdict(float)
        for (claim, _), seconds in zip(self.tables.claims.claimed, self.waited_for_claims, strict=True):
            waited[claim.limit] += seconds
        return waited

    def by_dag(self, column: Column) -> list[float]:
        """Add up a column of `runs` for each DAG."""
        return np.bincount(self.tables.runs["dag"], column, len(self.tables.deployment.dags)).tolist()
