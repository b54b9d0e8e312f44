"""The largest max_active_runs at which a backfill succeeds and keeps every deadline and budget."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from math import ceil, log2
from typing import Any

from planner.forecast.backfill_dates import Dates, command, dates_to_run
from planner.forecast.backfill_harm import TOLERANCE, Harm, Losses, Outcomes, harm, own_losses
from planner.forecast.observed import DAY, Observed
from planner.forecast.replications import Progress, replications
from planner.forecast.scenario import Json, broken_budget
from planner.forecast.simulation import Simulator, part_of
from planner.forecast.summary import summarise
from planner.forecast.totals import Totals
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.rules.review import review
from planner.wording import count, listing, near_match, shown, span, verb

# The simulation begins this long before the backfill, so that it meets the work that is under way.
LEAD = DAY / 2
FEWEST_DAYS, MOST_DAYS = 2, 92
EVERY_CAP_UP_TO = 16
ASSUMPTIONS = [
    "A run that is late anyway may end later by a minute, or by 5% of its deadline if that is more.",
    "Every date is run, and the DAG's start_date and end_date rule none out.",
]


@dataclass
class Simulated:
    outcomes: Outcomes
    result: Json


@dataclass
class Trial:
    cap: int
    refusal: str = ""
    ends: str | None = None
    ends_range: list[str | None] | None = None
    harm: Harm | None = None
    losses: Losses | None = None


def plan_backfill(plan: schema.Plan, options: Mapping[str, Any], observed: Observed, progress: Progress) -> Json:
    dag_id = _known_dag(plan, options["dag_id"])
    start = datetime.fromtimestamp(time.time() // 60 * 60, UTC)
    if options["start"]:
        start = datetime.fromisoformat(options["start"])
    simulator = Simulator(start.timestamp() - LEAD, 1, options["replications"], options["seed"], observed)
    search = Search(plan, dag_id, start, options, simulator, progress)
    best = search.largest()
    result: Json = {
        "summary": "",
        "dag_id": dag_id,
        "runs": search.dates.runs,
        "runs_not_due": search.dates.not_due,
        "from_date": search.dates.first.isoformat(),
        "to_date": search.dates.last.isoformat(),
        "start": start.isoformat(),
        "max_active_runs": None,
        "ends": None,
        "ends_range": None,
        "delays": [],
        "first_step": None,
        "command": None,
        "tried": [
            {"max_active_runs": trial.cap, "ends": trial.ends, "ends_range": trial.ends_range, "refusal": trial.refusal}
            for trial in sorted(search.trials, key=lambda trial: -trial.cap)
        ],
        "assumptions": search.assumptions,
    }
    if best is None:
        smallest = search.trials[-1]
        return result | {"summary": f"No setting can work: at max_active_runs {smallest.cap}, {smallest.refusal}"}

    assert best.harm
    first_step = None
    if not search.has_own_cap and best.cap != search.dag.max_active_runs:
        first_step = (
            f"Airflow 2 takes the cap from the DAG, so first lower max_active_runs in the code of {shown(dag_id)} "
            f"from {search.dag.max_active_runs:,} to {best.cap:,}, and put it back afterwards"
        )
    reprocess = options.get("reprocess_behavior", "completed")
    return result | {
        "summary": _headline(dag_id, search.dates, start, best, first_step),
        "max_active_runs": best.cap,
        "ends": best.ends,
        "ends_range": best.ends_range,
        "delays": [asdict(delay) for delay in best.harm.delays],
        "first_step": first_step,
        "command": command(dag_id, search.dates, best.cap, reprocess, search.has_own_cap),
    }


def _known_dag(plan: schema.Plan, dag_id: str) -> str:
    known = [dag.dag_id for dag in plan.dags]
    if dag_id not in known:
        near = near_match(dag_id, known)
        raise BadInput.because("The plan has no such DAG." + (f" Did you mean {near!r}?" if near else ""), ("dag_id",))
    return dag_id


def _headline(dag_id: str, dates: Dates, start: datetime, best: Trial, first_step: str | None) -> str:
    assert best.ends
    assert best.harm
    assert best.losses
    length = span(datetime.fromisoformat(best.ends).timestamp() - start.timestamp())
    sentences = [
        f"Backfill {count(dates.runs, 'run')} of {shown(dag_id)} with max_active_runs {best.cap}; "
        f"it takes about {length}"
    ]
    if first_step:
        sentences.append(first_step)
    if dates.not_due:
        sentences.append(f"That leaves out {count(dates.not_due, 'run')} not due yet")
    if lost := round(best.losses.failed + best.losses.timed_out):
        sentences.append(f"Expect about {lost:,} of its runs to fail")
    if (skipped := round(best.harm.skipped_runs)) > 0:
        sentences.append(f"About {count(skipped, 'scheduled run')} with no deadline will be skipped")
    return ". ".join(sentences)


class Search:
    def __init__(
        self,
        plan: schema.Plan,
        dag_id: str,
        start: datetime,
        options: Mapping[str, Any],
        simulator: Simulator,
        progress: Progress,
    ) -> None:
        self.plan = replace(plan, backfills=[other for other in plan.backfills if other.dag_id != dag_id])
        self.review = review(self.plan)
        self.dag = next(dag for dag in self.review.deployment.dags if dag.dag_id == dag_id)
        self.has_own_cap = self.review.deployment.backfills_have_own_cap
        self.dates = dates_to_run(self.dag, options, start)
        self.backfill = schema.Backfill(dag_id=dag_id, runs=self.dates.runs, start=start)
        self.simulator = simulator
        self.progress = progress
        self.trials: list[Trial] = []
        self.assumptions: list[str] = []
        self._baselines: dict[float, Simulated] = {}
        self._losses_one_at_a_time: dict[float, Losses] = {}

    def largest(self) -> Trial | None:
        """Caps are tried from the top: a small one can fail where a large one ends in time."""
        # In Airflow 2 the cap is the DAG's own. It may be there to protect something, so it is never raised.
        caps = [self.dates.runs if self.has_own_cap else self.dag.max_active_runs]
        while caps[-1] > 1:
            caps.append(caps[-1] - 1 if caps[-1] <= EVERY_CAP_UP_TO else max(caps[-1] * 2 // 3, EVERY_CAP_UP_TO))
        refused = caps[0] + 1
        for done, cap in enumerate(caps):
            trial = self._try(cap, done / len(caps))
            if not trial.refusal:
                return self._largest_below(refused, trial, done / len(caps))
            refused = cap
        return None

    def _largest_below(self, refused: int, best: Trial, done: float) -> Trial:
        while refused - best.cap > 1:
            trial = self._try((refused + best.cap) // 2, done)
            if trial.refusal:
                refused = trial.cap
            else:
                best = trial
        return best

    def _plan_with(self, cap: int) -> schema.Plan:
        plan = replace(self.plan, backfills=[*self.plan.backfills, replace(self.backfill, max_active_runs=cap)])
        if self.has_own_cap:
            return plan
        dags = [replace(dag, max_active_runs=cap) if dag.dag_id == self.backfill.dag_id else dag for dag in plan.dags]
        return replace(plan, dags=dags)

    def _try(self, cap: int, done: float) -> Trial:
        plan = self._plan_with(cap)
        if blocked := [task.name for task in self.dag.tasks if task in self.review.load.absent]:
            trial = Trial(cap, f"{listing(blocked)} can never run")
        elif refusal := broken_budget(self.review, review(plan)):
            trial = Trial(cap, refusal)
        else:
            trial = self._judge(cap, plan, part_of(self.progress, done, 0, f"Trying max_active_runs {cap}"))
        self.trials.append(trial)
        return trial

    def _simulate(self, plan: schema.Plan, days: float, progress: Progress) -> Simulated:
        simulator = replace(self.simulator, days=days)
        tables = simulator.tables(plan)
        totals, outcomes = Totals(tables), Outcomes(tables)
        for world in replications(tables, simulator.seed, simulator.replications, progress):
            totals.add(world)
            outcomes.add(world)
        return Simulated(outcomes, summarise(totals, simulator.seed))

    def _judge(self, cap: int, plan: schema.Plan, progress: Progress) -> Trial:
        days: float = FEWEST_DAYS
        while True:  # Scheduled work has to go on arriving for as long as the backfill lasts.
            forecast = self._simulate(plan, days, progress)
            ends = next(own for own in forecast.result["backfills"] if own["dag_id"] == self.backfill.dag_id)
            latest = ends["ends_range"][1]
            needed = (datetime.fromisoformat(latest).timestamp() - self.simulator.start) / DAY if latest else days * 4
            if needed <= days or days == MOST_DAYS or forecast.result["deadlocks"]:
                break
            days = min(2 ** ceil(log2(needed)), MOST_DAYS)
        if days not in self._baselines:
            self._baselines[days] = self._simulate(self.plan, days, progress)
        baseline = self._baselines[days]
        self.assumptions = [*forecast.result["assumptions"], *ASSUMPTIONS]

        to_others = harm(baseline.outcomes, forecast.outcomes)
        losses = own_losses(forecast.outcomes, self.backfill.dag_id)
        if needed > days:
            refusal = f"it does not end within {MOST_DAYS} days"
        else:
            refusal = _harms_others(to_others) or self._loses_runs(losses, days, progress)
        if not refusal and forecast.result["never_started"] > (1 + TOLERANCE) * baseline.result["never_started"]:
            refusal = "tasks time out in queued or never start"
        return Trial(cap, refusal, ends["ends"], ends["ends_range"], to_others, losses)

    def _loses_runs(self, losses: Losses, days: float, progress: Progress) -> str:
        """The few runs that are lost even when they go one at a time are not held against a cap."""
        runs = self.dates.runs
        timeouts = f"{max(round(losses.timed_out), 1):,} of its {count(runs, 'run')} can pass dagrun_timeout"
        failures = f"{max(round(losses.failed), 1):,} of its {count(runs, 'run')} can fail"
        if losses.timed_out > TOLERANCE * runs:
            return timeouts
        if losses.failed > (1 - TOLERANCE) * runs:
            return failures
        if losses.timed_out + losses.failed < 0.5:
            return ""
        if days not in self._losses_one_at_a_time:
            slowest = self._simulate(self._plan_with(1), days, progress)
            self._losses_one_at_a_time[days] = own_losses(slowest.outcomes, self.backfill.dag_id)
        anyway = self._losses_one_at_a_time[days]
        scale = runs / max(anyway.decided, 1)
        if losses.timed_out >= scale * anyway.timed_out + 0.5:
            return timeouts
        if losses.failed >= scale * anyway.failed + 0.5 + TOLERANCE * runs:
            return failures
        return ""


def _harms_others(done: Harm) -> str:
    if done.made_late:
        return f"{listing(done.made_late)} can miss a deadline"
    if done.made_later:
        worst = done.made_later[0]
        return f"{shown(worst.dag_id)}, which is late already, can end {span(worst.later_by_s)} later"
    if done.made_to_fail:
        have = verb(len(done.made_to_fail), "has", "have")
        return f"{listing(done.made_to_fail)} {have} runs that can fail, pass dagrun_timeout or never end"
    return ""
