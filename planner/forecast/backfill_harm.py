"""What a backfill does to the other runs. Each run is compared with itself in a forecast without the backfill."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from planner.forecast.kernel.states import RunKind, RunState
from planner.forecast.kernel.world import World
from planner.forecast.tables import Tables

# A backfill may add this much to the chance that any one run misses its deadline or is lost.
TOLERANCE = 0.05
# A run that is late anyway may end this much later: seconds, or that share of its deadline if it is more.
LEAST_SLIP, SLIP_SHARE = 60, 0.05
NOTICEABLE_DELAY = 30
MOST_DELAYS = 50


@dataclass
class RunCounts:
    """For each run of a forecast, in how many replications each thing happened."""

    ended: Any
    failed: Any  # It ended, and a task's failure made it fail.
    timed_out: Any
    skipped: Any
    stuck: Any  # It came due, and never started or never ended.
    missed: Any  # It has a deadline, and did not succeed by then.
    length: Any  # The total of the seconds from when it was due to when it ended.
    lateness: Any  # The total of the seconds past its deadline.


class Outcomes:
    """What became of each run, over the replications of one forecast."""

    def __init__(self, tables: Tables) -> None:
        self.dags = tables.deployment.dags
        self.runs = tables.runs
        self.deadlines = np.array([dag.deadline or np.inf for dag in self.dags])[self.runs["dag"]]
        self.counts = RunCounts(*np.zeros((len(fields(RunCounts)), len(self.runs))))
        self.replications = 0

    def add(self, world: World) -> None:
        runs, counts = world.runs, self.counts
        state = runs["state"]
        ended = state == RunState.ENDED
        failed = ended & (runs["failed"] > 0)
        length = np.where(ended, runs["ended_at"] - runs["due"], 0)
        has_deadline = (state != RunState.NOT_DUE) & (runs["kind"] != RunKind.BACKFILL) & (self.deadlines < np.inf)
        counts.ended += ended
        counts.failed += failed
        counts.timed_out += state == RunState.TIMED_OUT
        counts.skipped += state == RunState.SKIPPED
        counts.stuck += (state == RunState.PENDING) | (state == RunState.OPEN)
        counts.missed += has_deadline & (~ended | failed | (length > self.deadlines))
        counts.length += length
        counts.lateness += has_deadline * np.maximum(length - self.deadlines, 0)
        self.replications += 1

    def identities(self) -> Any:
        """A run has the same DAG, kind and seed in every forecast, though not the same place in the table."""
        runs = self.runs
        return runs["dag"].astype(np.int64) << 34 | runs["kind"].astype(np.int64) << 32 | runs["seed"]

    def mean_if_ended(self, totals: Any) -> Any:
        return np.where(self.counts.ended > 0, totals / np.maximum(self.counts.ended, 1), np.nan)

    def chance(self, counts: Any) -> Any:
        return counts / self.replications


@dataclass(frozen=True)
class Losses:
    """How many of a backfill's own runs do not succeed, on average."""

    decided: float  # Runs that ended in any way.
    failed: float
    timed_out: float


def own_losses(outcomes: Outcomes, dag_id: str) -> Losses:
    index = [dag.dag_id for dag in outcomes.dags].index(dag_id)
    own = (outcomes.runs["dag"] == index) & (outcomes.runs["kind"] == RunKind.BACKFILL)
    ended, failed, timed_out = (
        float(outcomes.chance(counts[own].sum()))
        for counts in (outcomes.counts.ended, outcomes.counts.failed, outcomes.counts.timed_out)
    )
    return Losses(ended + timed_out, failed, timed_out)


@dataclass(frozen=True)
class Delay:
    dag_id: str
    later_by_s: int  # Of its worst-hit run.
    deadline_s: float | None


@dataclass(frozen=True)
class Harm:
    delays: list[Delay]  # The longest first.
    made_late: list[str]  # DAGs with a run that would have met its deadline.
    made_later: list[Delay]  # DAGs with a run that is late anyway.
    made_to_fail: list[str]  # DAGs with a run that fails, times out or never ends.
    skipped_runs: float


def harm(baseline: Outcomes, trial: Outcomes) -> Harm:
    _, old, new = np.intersect1d(baseline.identities(), trial.identities(), return_indices=True)
    before, after, dags = baseline.counts, trial.counts, baseline.dags

    def worst_rise(without: Any, with_backfill: Any) -> Any:
        """For each DAG, the most by which a figure rises in any one of its runs."""
        worst = np.zeros(len(dags))
        np.fmax.at(worst, baseline.runs["dag"][old], with_backfill[new] - without[old])
        return worst

    def more_likely(without: Any, with_backfill: Any) -> list[str]:
        rise = worst_rise(baseline.chance(without), trial.chance(with_backfill))
        return [dags[index].dag_id for index in np.flatnonzero(rise > TOLERANCE + 1e-9)]

    def longest_first(seconds: Any, above: Any) -> list[Delay]:
        indexes = sorted(np.flatnonzero(seconds > above), key=lambda index: -seconds[index])
        return [Delay(dags[n].dag_id, round(seconds[n]), dags[n].deadline) for n in indexes[:MOST_DELAYS]]

    later = worst_rise(baseline.mean_if_ended(before.length), trial.mean_if_ended(after.length))
    is_late_anyway = baseline.chance(before.missed) > TOLERANCE
    lateness = np.where(is_late_anyway, baseline.mean_if_ended(before.lateness), np.nan)
    slips = np.array([max(LEAST_SLIP, SLIP_SHARE * (dag.deadline or 0)) for dag in dags])
    # A run that fails by itself, or is skipped, has missed already, so only these show that it fares worse.
    never_ends = more_likely(before.timed_out + before.stuck, after.timed_out + after.stuck)
    with_deadline = {dag.dag_id for dag in dags if dag.deadline}
    skipped = [dag_id for dag_id in more_likely(before.skipped, after.skipped) if dag_id in with_deadline]
    return Harm(
        delays=longest_first(later, NOTICEABLE_DELAY),
        made_late=sorted({*more_likely(before.missed, after.missed), *skipped}),
        made_later=longest_first(worst_rise(lateness, trial.mean_if_ended(after.lateness)), slips),
        made_to_fail=sorted({*never_ends, *more_likely(before.failed, after.failed)}),
        skipped_runs=float(trial.chance(after.skipped[new].sum()) - baseline.chance(before.skipped[old].sum())),
    )
