"""The largest max_active_runs at which a backfill succeeds and keeps every deadline and budget."""

from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil, log2

from planner.forecast.backfill_dates import Dates, command, dates_to_run, wait_in_vain
from planner.forecast.backfill_harm import TOLERANCE, Harm, Losses, backfill_losses, harm
from planner.forecast.budgets import broken_budget
from planner.forecast.observed import Observed
from planner.forecast.options import BackfillOptions, this_minute
from planner.forecast.replications import Progress
from planner.forecast.results.backfill import BackfillPlan, CapTried
from planner.forecast.results.forecast import BackfillEnd
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.rules.review import review
from planner.wording import count, listing, near_match, shown, span, verb

# The simulation begins this long before the backfill, so that it meets the work that is under way.
LEAD = DAY / 2
FEWEST_DAYS = 2
MOST_DAYS = 92
EVERY_CAP_UP_TO = 16
ASSUMPTIONS = [
    "A run that is late anyway may end later by a minute, or by 5% of its deadline if that is more.",
]


@dataclass
class WorkingCap:
    max_active_runs: int
    end: BackfillEnd
    harm: Harm
    losses: Losses


def plan_backfill(plan: schema.Plan, options: BackfillOptions, observed: Observed, progress: Progress) -> BackfillPlan:
    start = options.start or this_minute()
    search = Search(plan, options, start, observed, progress)
    best = search.largest()
    result = BackfillPlan(
        dag_id=options.dag_id,
        runs=search.dates.runs,
        runs_not_due=search.dates.not_due,
        from_date=search.dates.first.isoformat(),
        to_date=search.dates.last.isoformat(),
        start=start.isoformat(),
        tried=sorted(search.tried, key=lambda tried: -tried.max_active_runs),
        assumptions=search.assumptions,
    )
    if best is None:
        smallest = result.tried[-1]
        result.summary = f"No setting can work: at max_active_runs {smallest.max_active_runs}, {smallest.refusal}"
        return result

    cap = best.max_active_runs
    if not search.has_own_cap and cap != search.dag.max_active_runs:
        result.first_step = (
            "Airflow 2 takes the cap from the DAG, so first lower max_active_runs in the code of "
            f"{shown(options.dag_id)} from {search.dag.max_active_runs:,} to {cap:,}, and put it back afterwards"
        )
    result.summary = _headline(options.dag_id, search.dates, start, best, result.first_step)
    reprocess = options.reprocess_behavior
    if search.turns:
        result.summary += f". {_one_run_at_a_time(search)}"
        if search.has_own_cap and reprocess == "none":
            reprocess = "failed"
            result.summary += (
                ". Airflow refuses --reprocess-behavior none for such a DAG, so the command reruns failed dates"
            )
    result.max_active_runs = cap
    result.ends = best.end.ends
    result.ends_range = best.end.ends_range
    result.delays = best.harm.delays
    result.command = command(options.dag_id, search.dates, cap, reprocess, search.has_own_cap)
    return result


def _check_dag_exists(plan: schema.Plan, dag_id: str) -> None:
    dags = {dag.dag_id for dag in plan.dags}
    if dag_id in dags:
        return
    message = "The plan has no such DAG."
    near = near_match(dag_id, dags)
    if near:
        message += f" Did you mean {near!r}?"
    raise BadInput.because(message, ("dag_id",))


def _one_run_at_a_time(search: "Search") -> str:
    slowest = max(search.turns, key=search.turns.__getitem__)
    sentence = f"Runs go through {shown(slowest.task_id)} one at a time, because it depends on the run before"
    if search.useful_cap < search.dates.runs:
        sentence += f", so a cap above {search.useful_cap:,} does not help"
    return sentence


def _headline(dag_id: str, dates: Dates, start: datetime, best: WorkingCap, first_step: str | None) -> str:
    assert best.end.ends
    length = span(datetime.fromisoformat(best.end.ends).timestamp() - start.timestamp())
    sentences = [
        f"Backfill {count(dates.runs, 'run')} of {shown(dag_id)} with max_active_runs {best.max_active_runs}; "
        f"it takes about {length}"
    ]
    if first_step:
        sentences.append(first_step)
    if dates.not_due:
        sentences.append(f"That leaves out {count(dates.not_due, 'run')} not due yet")
    lost = round(best.losses.failed + best.losses.timed_out)
    if lost:
        sentences.append(f"Expect about {lost:,} of its runs to fail")
    skipped = round(best.harm.skipped_runs)
    if skipped > 0:
        sentences.append(f"About {count(skipped, 'scheduled run')} with no deadline will be skipped")
    return ". ".join(sentences)


class Search:
    def __init__(
        self, plan: schema.Plan, options: BackfillOptions, start: datetime, observed: Observed, progress: Progress
    ) -> None:
        _check_dag_exists(plan, options.dag_id)
        self.plan = replace(plan, backfills=[other for other in plan.backfills if other.dag_id != options.dag_id])
        self.review = review(self.plan)
        self.dag = next(dag for dag in self.review.deployment.dags if dag.dag_id == options.dag_id)
        self.has_own_cap = self.review.deployment.backfills_have_own_cap
        self.dates = dates_to_run(self.dag, options, start)
        self.backfill = schema.Backfill(dag_id=options.dag_id, runs=self.dates.runs, start=start)
        self.simulator = Simulator(start.timestamp() - LEAD, FEWEST_DAYS, options.replications, options.seed, observed)
        self.progress = progress
        self.turns = self.review.load.turns(self.dag)
        self.tried: list[CapTried] = []
        self.assumptions: list[str] = []
        # Both are by the number of days that were simulated.
        self._baselines: dict[int, Forecast] = {}
        self._losses_one_at_a_time: dict[int, Losses] = {}

    def largest(self) -> WorkingCap | None:
        """Caps are tried from the top: a small one can fail where a large one ends in time."""
        caps = self._caps_to_try()
        smallest_refused = caps[0] + 1
        for number, cap in enumerate(caps):
            done = number / len(caps)
            working = self._try(cap, done)
            if working:
                return self._bisect(working, smallest_refused, done)
            smallest_refused = cap
        return None

    @property
    def useful_cap(self) -> int:
        """If runs pass a task one at a time, this many keep it busy. Any more would only wait for it."""
        slowest_turn = max(self.turns.values(), default=0)
        if not slowest_turn:
            return self.dates.runs
        return min(ceil(self.review.load.run_length(self.dag) / slowest_turn), self.dates.runs)

    def _caps_to_try(self) -> list[int]:
        # In Airflow 2 the cap is the DAG's own. It may be there to protect something, so it is never raised.
        cap = self.useful_cap if self.has_own_cap else self.dag.max_active_runs
        caps = [cap]
        while cap > 1:
            if cap > EVERY_CAP_UP_TO:
                cap = max(cap * 2 // 3, EVERY_CAP_UP_TO)
            else:
                cap -= 1
            caps.append(cap)
        return caps

    def _bisect(self, best: WorkingCap, smallest_refused: int, done: float) -> WorkingCap:
        while smallest_refused - best.max_active_runs > 1:
            middle = (smallest_refused + best.max_active_runs) // 2
            working = self._try(middle, done)
            if working:
                best = working
            else:
                smallest_refused = middle
        return best

    def _plan_with(self, cap: int) -> schema.Plan:
        plan = replace(self.plan, backfills=[*self.plan.backfills, replace(self.backfill, max_active_runs=cap)])
        if self.has_own_cap:
            return plan
        dags = [replace(dag, max_active_runs=cap) if dag.dag_id == self.dag.dag_id else dag for dag in plan.dags]
        return replace(plan, dags=dags)

    def _try(self, cap: int, done: float) -> WorkingCap | None:
        plan = self._plan_with(cap)
        refusal = self._refusal_without_simulating(plan)
        if refusal:
            self.tried.append(CapTried(max_active_runs=cap, refusal=refusal))
            return None

        progress = part_of(self.progress, done, 0, f"Trying max_active_runs {cap}")
        forecast, days = self._forecast_to_its_end(plan, progress)
        self.assumptions = [*forecast.result.assumptions, *ASSUMPTIONS]
        if days not in self._baselines:
            self._baselines[days] = self._forecast(self.plan, days, progress)
        baseline = self._baselines[days]

        end = self._end_in(forecast)
        to_others = harm(baseline.totals, forecast.totals)
        losses = backfill_losses(forecast.totals, self.dag.dag_id)
        if self._days_needed(forecast, days) > days:
            refusal = f"it does not end within {MOST_DAYS} days"
        else:
            refusal = _harms_others(to_others) or self._loses_runs(losses, days, progress)
        if not refusal and forecast.result.never_started > (1 + TOLERANCE) * baseline.result.never_started:
            refusal = "tasks time out in queued or never start"
        self.tried.append(CapTried(max_active_runs=cap, ends=end.ends, ends_range=end.ends_range, refusal=refusal))
        if refusal:
            return None
        return WorkingCap(cap, end, to_others, losses)

    def _refusal_without_simulating(self, plan: schema.Plan) -> str:
        blocked = [task.name for task in self.dag.tasks if task in self.review.load.absent]
        if blocked:
            return f"{listing(blocked)} can never run"
        return wait_in_vain(self.dag, self.dates) or broken_budget(self.review, review(plan))

    def _forecast(self, plan: schema.Plan, days: int, progress: Progress) -> Forecast:
        return replace(self.simulator, days=days).forecast(plan, progress)

    def _forecast_to_its_end(self, plan: schema.Plan, progress: Progress) -> tuple[Forecast, int]:
        """Scheduled work has to go on arriving for as long as the backfill lasts. Also gives the number of days."""
        days = FEWEST_DAYS
        while True:
            forecast = self._forecast(plan, days, progress)
            needed = self._days_needed(forecast, days)
            if needed <= days or days == MOST_DAYS or forecast.result.deadlocks:
                return forecast, days
            days = min(2 ** ceil(log2(needed)), MOST_DAYS)

    def _end_in(self, forecast: Forecast) -> BackfillEnd:
        return next(end for end in forecast.result.backfills if end.dag_id == self.dag.dag_id)

    def _days_needed(self, forecast: Forecast, days: int) -> float:
        _, latest = self._end_in(forecast).ends_range
        if latest is None:  # It did not end, so this is only a guess at what to try next.
            return days * 4
        return (datetime.fromisoformat(latest).timestamp() - self.simulator.start) / DAY

    def _loses_runs(self, losses: Losses, days: int, progress: Progress) -> str:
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
            slowest = self._forecast(self._plan_with(1), days, progress)
            self._losses_one_at_a_time[days] = backfill_losses(slowest.totals, self.dag.dag_id)
        anyway = self._losses_one_at_a_time[days]
        scale = runs / max(anyway.finished, 1)
        if losses.timed_out >= scale * anyway.timed_out + 0.5:
            return timeouts
        if losses.failed >= scale * anyway.failed + 0.5 + TOLERANCE * runs:
            return failures
        return ""


def _harms_others(to_others: Harm) -> str:
    if to_others.made_late:
        return f"{listing(to_others.made_late)} can miss a deadline"
    if to_others.made_later:
        worst = to_others.made_later[0]
        return f"{shown(worst.dag_id)}, which is late already, can end {span(worst.later_by_s)} later"
    if to_others.made_to_fail:
        have = verb(len(to_others.made_to_fail), "has", "have")
        return f"{listing(to_others.made_to_fail)} {have} runs that can fail, pass dagrun_timeout or never end"
    return ""
