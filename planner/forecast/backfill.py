"""The largest max_active_runs for a backfill that keeps every deadline and budget."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import ceil
from typing import Any

import numpy as np

from planner.forecast.arrivals import MOST_RUNS
from planner.forecast.kernel import world as k
from planner.forecast.observed import DAY, Observed
from planner.forecast.replications import Progress
from planner.forecast.scenario import Json, broken_budget
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.forecast.ticks import ticks_between
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.plan.schedule import cadence
from planner.rules.review import review
from planner.wording import count, listing, near_match, shown, span

# The simulation begins this long before the backfill, so that it meets the work that is under way.
LEAD = DAY / 2
MOST_DAYS = 92
# A deadline is kept if the backfill adds no more than this to the chance that any one run misses it.
TOLERANCE = 0.05
EVERY_CAP_UP_TO = 16


def plan_backfill(plan: schema.Plan, options: Mapping[str, Any], observed: Observed, progress: Progress) -> Json:
    dag, runs = backfill_size(plan, options)
    start = (
        datetime.fromisoformat(options["start"])
        if options["start"]
        else datetime.fromtimestamp(time.time() // 60 * 60, UTC)
    )
    without = replace(plan, backfills=[other for other in plan.backfills if other.dag_id != dag.dag_id])
    simulator = Simulator(start.timestamp() - LEAD, 1, options["replications"], options["seed"], observed)
    search = Search(without, schema.Backfill(dag_id=dag.dag_id, runs=runs, start=start), simulator, progress)
    best = search.largest()
    result: Json = {
        "dag_id": dag.dag_id,
        "runs": runs,
        "start": start.isoformat(),
        "max_active_runs": best and best["max_active_runs"],
        **{key: best and best[key] for key in ("ends", "ends_range")},
        "delays": best["delays"] if best else [],
        "command": best and _command(options, best["max_active_runs"], search.has_own_cap),
        "tried": [{key: value for key, value in trial.items() if key != "delays"} for trial in search.trials],
        "assumptions": search.assumptions,
    }
    if best is None:
        return {
            "summary": f"No setting can work: at max_active_runs {search.trials[-1]['max_active_runs']}, "
            f"{search.trials[-1]['refusal']}"
        } | result
    length = span(datetime.fromisoformat(best["ends"]).timestamp() - start.timestamp())
    return {
        "summary": f"Backfill {count(runs, 'run')} of {shown(dag.dag_id)} with max_active_runs "
        f"{best['max_active_runs']}; it takes about {length}"
    } | result


def backfill_size(plan: schema.Plan, options: Mapping[str, Any]) -> tuple[schema.Dag, int]:
    dags = {dag.dag_id: dag for dag in plan.dags}
    if (dag := dags.get(options["dag_id"])) is None:
        near = near_match(options["dag_id"], dags)
        raise BadInput.because("The plan has no such DAG." + (f" Did you mean {near!r}?" if near else ""), ("dag_id",))
    if not dag.schedule or not (ticks := cadence(dag.schedule)) or dag.paused or not dag.tasks:
        raise BadInput.because(
            "Only a DAG that has a schedule and tasks, and is not paused, can be backfilled.", ("dag_id",)
        )
    first, last = (datetime.fromisoformat(options[key]).timestamp() for key in ("from_date", "to_date"))
    if (last - first) / ticks.mean_gap > MOST_RUNS:
        raise BadInput.because(f"That is more than the limit of {MOST_RUNS:,} runs.", ("to_date",))
    if not (runs := len(ticks_between(dag.schedule, dag.timezone, first, last + 1))):
        raise BadInput.because("The schedule has no tick from the first date to the last.", ("to_date",))
    return dag, runs


@dataclass
class Search:
    plan: schema.Plan
    backfill: schema.Backfill
    simulator: Simulator
    progress: Progress
    trials: list[Json] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.review = review(self.plan)
        self.dag = next(dag for dag in self.review.deployment.dags if dag.spec.dag_id == self.backfill.dag_id)
        self.has_own_cap = self.review.deployment.behaviour.backfills_have_own_cap
        self._baselines: dict[float, Forecast] = {}

    def largest(self) -> Json | None:
        """Caps are tried from the top: a small one can fail where a large one ends in time."""
        caps = [self.backfill.runs or 1] if self.has_own_cap else [self.dag.max_active_runs]
        while self.has_own_cap and caps[-1] > 1:
            caps.append(caps[-1] - 1 if caps[-1] <= EVERY_CAP_UP_TO else max(caps[-1] * 2 // 3, EVERY_CAP_UP_TO))
        refused = caps[0] + 1
        for done, cap in enumerate(caps):
            if not (best := self._try(cap, done / len(caps)))["refusal"]:
                while refused - cap > 1:
                    trial = self._try(middle := (refused + cap) // 2, done / len(caps))
                    best, cap, refused = (best, cap, middle) if trial["refusal"] else (trial, middle, refused)
                self.trials.sort(key=lambda trial: -trial["max_active_runs"])
                return best
            refused = cap
        return None

    def _try(self, cap: int, done: float) -> Json:
        plan = replace(self.plan, backfills=[*self.plan.backfills, replace(self.backfill, max_active_runs=cap)])
        trial: Json = {"max_active_runs": cap, "ends": None, "ends_range": None, "delays": []}
        self.trials.append(trial)
        if blocked := [task.name for task in self.dag.tasks if task in self.review.load.absent]:
            trial["refusal"] = f"{listing(blocked)} can never run"
        elif refusal := broken_budget(self.review, review(plan)):
            trial["refusal"] = refusal
        else:
            trial |= self._simulate(plan, part_of(self.progress, done, 0, f"Trying max_active_runs {cap}"))
        return trial

    def _simulate(self, plan: schema.Plan, progress: Progress) -> Json:
        days: float = 2
        while True:  # Scheduled work has to go on arriving for as long as the backfill lasts.
            forecast = replace(self.simulator, days=days).forecast(plan, progress)
            ends = next(own for own in forecast.result["backfills"] if own["dag_id"] == self.backfill.dag_id)
            latest = ends["ends_range"][1]
            needed = (datetime.fromisoformat(latest).timestamp() - self.simulator.start) / DAY if latest else days * 4
            if needed <= days or days == MOST_DAYS or forecast.result["deadlocks"]:
                break
            days = min(2 ** ceil(np.log2(needed)), MOST_DAYS)
        if days not in self._baselines:
            self._baselines[days] = replace(self.simulator, days=days).forecast(self.plan, progress)
        baseline = self._baselines[days]
        delays, late = _harm(baseline, forecast)
        self.assumptions = [*forecast.result["assumptions"], "A deadline that is missed anyway counts as kept."]
        failing = forecast.totals.sums["unserved"].sum() > 1.05 * baseline.totals.sums["unserved"].sum()
        refusals = {
            f"it does not end within {MOST_DAYS} days": not latest or needed > days,
            f"{listing(late)} can miss a deadline": late,
            "tasks time out in queued or never start": failing,
        }
        refusal = next((text for text, applies in refusals.items() if applies), "")
        return {"ends": ends["ends"], "ends_range": ends["ends_range"], "delays": delays, "refusal": refusal}


def _harm(baseline: Forecast, forecast: Forecast) -> tuple[list[Json], list[str]]:
    """How much later each DAG's worst-hit run ends, and the DAGs whose deadlines are put at risk."""
    sides = []
    for totals in (baseline.totals, forecast.totals):
        runs, sums = totals.model.arrivals.runs, totals.sums
        own = runs["kind"] <= k.TRIGGERED
        lengths = np.where(sums["ended"] > 0, sums["length"] / np.maximum(sums["ended"], 1), np.nan)
        sides.append((runs["dag"][own], lengths[own], sums["missed"][own] / totals.count))
    (dag_ids, old_lengths, old_misses), (_, new_lengths, new_misses) = sides
    dags = baseline.totals.model.deployment.dags
    later, riskier = np.zeros((2, len(dags)))
    np.fmax.at(later, dag_ids, new_lengths - old_lengths)
    np.maximum.at(riskier, dag_ids, new_misses - old_misses)
    delayed = [index for index in np.argsort(-later, kind="stable")[:50] if later[index] > 30]
    delays = [
        {"dag_id": dags[n].spec.dag_id, "later_by_s": round(later[n]), "deadline_s": dags[n].spec.deadline}
        for n in delayed
    ]
    return delays, [dags[index].spec.dag_id for index in np.flatnonzero(riskier > TOLERANCE + 1e-9)]


def _command(options: Mapping[str, Any], cap: int, has_own_cap: bool) -> str:
    first, last = (datetime.fromisoformat(options[key]).isoformat() for key in ("from_date", "to_date"))
    if not has_own_cap:
        return shlex.join(
            ["airflow", "dags", "backfill", "--start-date", first, "--end-date", last, "--", options["dag_id"]]
        )
    dates = ["--from-date", first, "--to-date", last]
    return shlex.join(
        ["airflow", "backfill", "create", f"--dag-id={options['dag_id']}", *dates, "--max-active-runs", str(cap)]
    )
