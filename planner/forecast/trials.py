"""Try the steps of one lever by simulation, from the smallest up."""

from dataclasses import dataclass

from planner.forecast.budgets import broken_budget
from planner.forecast.changes import changed
from planner.forecast.goals import Standing, measure
from planner.forecast.levers import Lever, Step
from planner.forecast.options import AdviceOptions
from planner.forecast.replications import Progress
from planner.forecast.results.advice import NoHelp, Suggestion
from planner.forecast.savings import Peaks, peaks_of
from planner.forecast.simulation import Forecast, Simulator
from planner.plan.schema import Plan
from planner.rules.review import Review, review
from planner.wording import listing, shown

LEAST_GAIN = 0.05


@dataclass
class Trial:
    """A lever to try, and what to judge it by. These are the arguments of a job."""

    lever: Lever
    options: AdviceOptions
    before: Standing


@dataclass
class TrialResult:
    summary: str  # The lever's title.
    outcome: Suggestion | NoHelp
    peaks: Peaks | None = None  # With the suggestion applied.


@dataclass
class TriedStep:
    suggestion: Suggestion
    peaks: Peaks


def run_trial(
    plan: Plan, trial: Trial, simulator: Simulator, progress: Progress, reviewed: Review | None = None
) -> TrialResult:
    """Finds the smallest step that meets the goal, or else the one that gains most for its size.

    `reviewed` is the review of `plan`, if the caller already has it.
    """
    tried = []
    refusal = ""
    for step in trial.lever.steps:
        changed_plan = changed(plan, step.changes)
        if changed_plan.dependencies:
            reviewed = reviewed or review(plan)
            refusal = broken_budget(reviewed, review(changed_plan))
            if refusal:
                break
        forecast = simulator.forecast(changed_plan, progress)
        suggestion = _judge(step, forecast, trial)
        if suggestion.meets_goal:
            return TrialResult(trial.lever.title, suggestion, peaks_of(forecast))
        tried.append(TriedStep(suggestion, peaks_of(forecast)))
    return _short_of_the_goal(trial.lever, tried, refusal)


def _short_of_the_goal(lever: Lever, tried: list[TriedStep], refusal: str) -> TrialResult:
    useful = [step for step in tried if step.suggestion.gain >= LEAST_GAIN]
    if lever.unblocks and not useful:  # Letting a task run is worth it, even if the goal comes no nearer.
        useful = tried[:1]
    if not useful:
        why = _why_no_help([step.suggestion for step in tried], refusal)
        return TrialResult(lever.title, NoHelp(change=lever.title, why=why))

    best = max(useful, key=lambda step: step.suggestion.gain_for_size)
    if refusal:
        best.suggestion.caveat = f"{best.suggestion.caveat} It cannot go much further: {refusal}.".strip()
    return TrialResult(lever.title, best.suggestion, best.peaks)


def _why_no_help(tried: list[Suggestion], refusal: str) -> str:
    if refusal:
        return f"It is ruled out: {refusal}."
    bottleneck = tried[-1].binds
    if any(suggestion.gain < -LEAST_GAIN for suggestion in tried):
        return f"It only moves the wait. The bottleneck is then {bottleneck}."
    return f"It changes nothing. The bottleneck is {bottleneck}."


def _judge(step: Step, forecast: Forecast, trial: Trial) -> Suggestion:
    before = trial.before
    after = measure(forecast, trial.options, before)
    if trial.lever.unblocks:
        gain = _gain_from_unblocking(before, after)
        meets_goal = after.is_met_in_full
    else:
        gain = 0.0
        if after.never_started <= before.never_started:
            gain = _fall(before.distance.score, after.distance.score)
        meets_goal = after.distance.is_met and gain > 0

    caveats = []
    if trial.lever.note:
        caveats.append(trial.lever.note)
    newly_late = [shown(dag_id) for dag_id in after.late_dags if dag_id not in before.late_dags]
    if newly_late:
        caveats.append(f"It makes {listing(newly_late)} late.")

    return Suggestion(
        change=step.description,
        size=step.size,
        changes=step.changes,
        gain=round(gain, 3),
        meets_goal=meets_goal,
        result=after.distance.description,
        binds=after.bottleneck,
        caveat=" ".join(caveats),
        stuck=after.stuck_waits,
        blocked=after.blocked_tasks,
    )


def _gain_from_unblocking(before: Standing, after: Standing) -> float:
    """Never negative: work that can now run adds waits of its own, and may lead to more work that is blocked."""
    if before.distance.is_met and before.blocked_tasks:  # Only the blocked tasks keep the goal from being met.
        gain = _fall(before.blocked_tasks, after.blocked_tasks)
    else:
        gain = _fall(before.distance.score, after.distance.score)
    return max(gain, 0.0)


def _fall(before: float, after: float) -> float:
    """As a share of `before`."""
    if not before:
        return 0.0
    return 1 - after / before
