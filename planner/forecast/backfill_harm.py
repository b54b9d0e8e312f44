"""What a backfill does to the other runs. Each run is compared with itself in a forecast without the backfill."""

from dataclasses import dataclass

import numpy as np

from planner.forecast.kernel.records import Column
from planner.forecast.kernel.states import RunKind
from planner.forecast.results.backfill import BackfillDelay
from planner.forecast.totals import Totals

# A backfill may add this much to the chance that any one run misses its deadline or does not succeed.
TOLERANCE = 0.05
# A run that is late anyway may end this many seconds later, or this share of its deadline if that is more.
ALLOWED_SLIP_SECONDS = 60
ALLOWED_SLIP_SHARE = 0.05
NOTICEABLE_DELAY = 30
MOST_DELAYS = 50


@dataclass(frozen=True)
class Losses:
    """How many of a backfill's own runs do not succeed, on average."""

    finished: float  # Runs that succeeded, failed or timed out.
    failed: float
    timed_out: float


def backfill_losses(totals: Totals, dag_id: str) -> Losses:
    tables = totals.tables
    index = [dag.dag_id for dag in tables.deployment.dags].index(dag_id)
    in_backfill = (tables.runs["dag"] == index) & (tables.runs["kind"] == RunKind.BACKFILL)

    def mean(column: Column) -> float:
        return float(column[in_backfill].sum() / totals.replications)

    timed_out = mean(totals.runs.timed_out)
    return Losses(finished=mean(totals.runs.ended) + timed_out, failed=mean(totals.runs.failed), timed_out=timed_out)


@dataclass(frozen=True)
class Harm:
    delays: list[BackfillDelay]  # The longest first.
    made_late: list[str]  # DAGs with a run that would have met its deadline.
    made_later: list[BackfillDelay]  # DAGs with a run that is late anyway.
    made_to_fail: list[str]  # DAGs with a run that fails, times out or never ends.
    skipped_runs: float


class RunAverages:
    """For each chosen run of a forecast: the chance of each outcome, and its mean times if it ends."""

    def __init__(self, totals: Totals, chosen: Column) -> None:
        runs = totals.runs
        replications = totals.replications
        self.failed = runs.failed[chosen] / replications
        self.skipped = runs.skipped[chosen] / replications
        self.missed = runs.missed[chosen] / replications
        self.incomplete = (runs.timed_out + runs.never_started + runs.unfinished)[chosen] / replications
        times_ended = np.where(runs.ended > 0, runs.ended, np.nan)[chosen]
        self.seconds = runs.seconds[chosen] / times_ended
        self.seconds_late = runs.seconds_late[chosen] / times_ended


def _identities(totals: Totals) -> Column:
    """A run has the same DAG, kind and seed in every forecast, though not the same place in the table."""
    runs = totals.tables.runs
    return runs["dag"].astype(np.int64) << 34 | runs["kind"].astype(np.int64) << 32 | runs["seed"]


def harm(baseline: Totals, trial: Totals) -> Harm:
    _, in_baseline, in_trial = np.intersect1d(_identities(baseline), _identities(trial), return_indices=True)
    before = RunAverages(baseline, in_baseline)
    after = RunAverages(trial, in_trial)
    dags = baseline.tables.deployment.dags
    dag_of_run = baseline.tables.runs["dag"][in_baseline]

    def worst_by_dag(rises: Column) -> Column:
        worst = np.zeros(len(dags))
        np.fmax.at(worst, dag_of_run, rises)
        return worst

    def dags_at_risk(rises_in_chance: Column) -> set[str]:
        too_high = worst_by_dag(rises_in_chance) > TOLERANCE + 1e-9
        return {dags[index].dag_id for index in np.flatnonzero(too_high)}

    def delays_above(allowed: float | Column, seconds_later: Column) -> list[BackfillDelay]:
        worst = worst_by_dag(seconds_later)
        indexes = sorted(np.flatnonzero(worst > allowed), key=lambda index: -worst[index])
        return [
            BackfillDelay(dags[index].dag_id, round(worst[index]), dags[index].deadline)
            for index in indexes[:MOST_DELAYS]
        ]

    is_late_anyway = before.missed > TOLERANCE
    slips = np.where(is_late_anyway, after.seconds_late - before.seconds_late, 0)
    allowed_slips = np.array([max(ALLOWED_SLIP_SECONDS, ALLOWED_SLIP_SHARE * (dag.deadline or 0)) for dag in dags])
    # A run that was late already cannot miss more often, so being skipped or never ending is looked at by itself.
    with_deadline = {dag.dag_id for dag in dags if dag.deadline}
    skipping = dags_at_risk(after.skipped - before.skipped) & with_deadline
    never_ending = dags_at_risk(after.incomplete - before.incomplete)
    return Harm(
        delays=delays_above(NOTICEABLE_DELAY, after.seconds - before.seconds),
        made_late=sorted(dags_at_risk(after.missed - before.missed) | skipping),
        made_later=delays_above(allowed_slips, slips),
        made_to_fail=sorted(dags_at_risk(after.failed - before.failed) | never_ending),
        skipped_runs=float(after.skipped.sum() - before.skipped.sum()),
    )
