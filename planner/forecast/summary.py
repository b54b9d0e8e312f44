"""A forecast's totals as the JSON that every entrance gives."""

from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np

from planner.forecast.assumptions import assumptions
from planner.forecast.deadlines import deadlines_without_runs
from planner.forecast.headlines import forecast_headline, is_fine, is_late, lost_runs
from planner.forecast.kernel.states import RunKind
from planner.forecast.tables import Tables
from planner.forecast.totals import RANGE, Totals, quantiles
from planner.wording import shown

Json = dict[str, Any]
RUN_KINDS = ("scheduled", "manual", "backfill", "triggered", "asset_triggered")
MOST_RUNS_LISTED = 2000
LOOP, START_UP = "the scheduler's loop", "task start-up"


def at(tables: Tables, seconds: float) -> str | None:
    return None if seconds == np.inf else datetime.fromtimestamp(tables.window.start + seconds, UTC).isoformat()


def run_id(tables: Tables, index: int) -> str:
    run = tables.runs[index]
    moment = at(
        tables,
        run.logical_date if run.kind == RunKind.BACKFILL and run.logical_date > -tables.window.start else run.due,
    )
    return f"{RUN_KINDS[run.kind]}__{moment}__{index}"


def summarise(totals: Totals, seed: int) -> Json:
    tables = totals.tables
    result: Json = {
        "start": at(tables, 0),
        "days": tables.window.seconds / 86400,
        "replications": totals.count,
        "seed": seed,
        "attempts": totals.attempts,
        "never_started": int(totals.sums["unserved"].sum()),
        "requeues": totals.requeues,
        "expired_tokens": int(totals.sums["expired"].sum()),
        "blocked_tasks": tables.review.tally()["blocked"],
        "waits": _waits(totals),
        "dags": _dags(totals),
        "deadlines_without_runs": [asdict(entry) for entry in deadlines_without_runs(totals)],
        "backfills": _backfills(totals),
        "dependencies": [
            {"name": budget.resource, "peak_connections": int(peak), "budget": budget.max_connections}
            for budget, peak in zip(tables.deployment.budgets, totals.peaks["dependencies"], strict=True)
        ],
        "deadlocks": [{"cause": cause, "chance": n / totals.count} for cause, n in sorted(totals.deadlocks.items())],
        "assumptions": assumptions(tables),
    }
    return {"summary": forecast_headline(result), "ok": is_fine(result)} | result


def _range(values: Any) -> list[float]:
    return np.quantile(values, RANGE).round(2).tolist()


def _waits(totals: Totals) -> list[Json]:
    tables, sums = totals.tables, totals.sums
    medians, p95s, owed = quantiles(sums["bins"], 0.5), quantiles(sums["bins"], 0.95), _owed(totals)
    observed = {(wait["state"], wait["resource"]): wait for wait in tables.window.observed.waits}
    means_by_replication, p95s_by_replication = np.array(totals.means).T, np.array(totals.p95s).T
    waits = []
    for index, (state, resource) in enumerate(tables.resources):
        if attempts := sums["count"][index]:
            seen = observed.get((state, resource))
            waits.append(
                {
                    "state": state,
                    "resource": resource,
                    "attempts": int(attempts),
                    "never_started": int(sums["unserved"][index]),
                    "expired_tokens": int(sums["expired"][index]),
                    "mean_s": round(sums["total"][index] / attempts, 3),
                    "p50_s": round(medians[index], 3),
                    "p95_s": round(p95s[index], 3),
                    "max_s": round(totals.peaks["wait"][index], 3),
                    "mean_range_s": _range(means_by_replication[index]),
                    "p95_range_s": _range(p95s_by_replication[index]),
                    "owed_to": _shares(owed[index] if state == "scheduled" else _owed_in_queue(totals, index)),
                    "observed": seen and {"mean_s": seen["mean"], "p95_s": seen["p95"], "attempts": seen["samples"]},
                }
            )
    return sorted(waits, key=lambda wait: -wait["p95_s"])


def _owed(totals: Totals) -> dict[int, dict[str, float]]:
    tables, sums = totals.tables, totals.sums
    owed: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    tallies = {pool: index for index, pool in enumerate(tables.pools)}
    for (claim, pool), seconds in zip(tables.claims.claimed, sums["waited_for_claims"].tolist(), strict=True):
        if seconds:
            owed[tallies[pool]][claim.limit.title] += seconds
    for cohort, seconds in zip(tables.initial.cohorts, sums["waited_for_loop"], strict=True):
        owed[cohort.tally][LOOP] += max(round(seconds, 3), 0)
    return owed


def _owed_in_queue(totals: Totals, index: int) -> dict[str, float]:
    routes, total = totals.tables.initial.routes, totals.sums["total"][index]
    starting = min(routes["start_delay"][routes["tally"] == index].max() * totals.sums["count"][index], total)
    return {f"workers on queue {shown(totals.tables.resources[index][1])}": total - starting, START_UP: starting}


def _shares(owed: dict[str, float]) -> list[Json]:
    total = sum(owed.values())
    largest = sorted(owed.items(), key=lambda item: -item[1])[:4]
    return [
        {"limit": limit, "share": round(seconds / total, 3)} for limit, seconds in largest if seconds > 0.02 * total
    ]


def _dags(totals: Totals) -> list[Json]:
    runs, dags = totals.tables.runs, totals.tables.deployment.dags
    ordinary = runs["kind"] != RunKind.BACKFILL
    sums = {name: totals.by_dag(name, ordinary).tolist() for name in ("ended", "length", "judged", "missed")}
    outcomes = {
        name: totals.by_dag(name).tolist()
        for name in ("happened", "failed", "skipped", "timed_out", "never_started", "unfinished")
    }
    longest = np.zeros(len(dags))
    np.maximum.at(longest, runs["dag"], totals.peaks["length"] * ordinary)
    rows = [
        {
            "dag_id": dag.dag_id,
            **{
                "runs" if name == "happened" else name: _rounded(own[n] / totals.count, 2)
                for name, own in outcomes.items()
            },
            "mean_s": round(sums["length"][n] / sums["ended"][n], 2) if sums["ended"][n] else None,
            "max_s": round(longest[n], 2) if sums["ended"][n] else None,
            "deadline_s": dag.deadline,
            "miss_chance": _rounded(sums["missed"][n] / sums["judged"][n], 4) if sums["judged"][n] else None,
        }
        for n, dag in enumerate(dags)
        if outcomes["happened"][n] or dag.deadline
    ]
    return sorted(rows, key=_worst_first)


def _rounded(value: float, digits: int) -> float:
    """What happened at all is never rounded to nothing."""
    return max(round(value, digits), 10**-digits) if value else 0.0


def _worst_first(dag: Json) -> tuple[float, ...]:
    """Pages show only the first rows, and those must hold what the headline speaks of."""
    is_not_judged = bool(dag["deadline_s"]) and dag["miss_chance"] is None
    has_trouble = is_late(dag) or is_not_judged or lost_runs(dag) > 0
    return not has_trouble, not dag["deadline_s"], -(dag["miss_chance"] or 0), -dag["unfinished"], -(dag["mean_s"] or 0)


def _backfills(totals: Totals) -> list[Json]:
    found = []
    for dag in totals.backfill_ends[0]:
        ends = np.quantile([ends[dag] for ends in totals.backfill_ends], (RANGE[0], 0.5, RANGE[1]), method="higher")
        earliest, middle, latest = (at(totals.tables, end) for end in ends)
        found.append(
            {"dag_id": totals.tables.deployment.dags[dag].dag_id, "ends": middle, "ends_range": [earliest, latest]}
        )
    return found


def runs_json(totals: Totals) -> list[Json]:
    """The first runs. A run's length counts from when it is due, over the replications in which it ends."""
    tables, sums, listed = totals.tables, totals.sums, []
    for index in np.flatnonzero(sums["happened"])[:MOST_RUNS_LISTED]:
        run, ended = tables.runs[index], sums["ended"][index]
        lengths = [-totals.peaks["shortest"][index], totals.peaks["length"][index]]
        listed.append(
            {
                "dag_id": tables.deployment.dags[run.dag].dag_id,
                "run_id": run_id(tables, index),
                "due": at(tables, run.due),
                "ends": at(tables, run.due + sums["length"][index] / ended) if ended else None,
                "length_range_s": np.round(lengths, 2).tolist() if ended else None,
            }
        )
    return listed
