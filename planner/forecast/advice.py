"""Which one change brings a wait or a deadline within its goal. Each is confirmed by simulation."""

from collections.abc import Callable
from dataclasses import dataclass

from planner.forecast.changes import changed
from planner.forecast.goals import Standing, measure
from planner.forecast.headlines import lower_first, troubles, unchecked_deadlines, upper_first
from planner.forecast.levers import Lever, levers
from planner.forecast.options import AdviceOptions
from planner.forecast.replications import Progress
from planner.forecast.results.advice import Advice, FieldChange, NoHelp, Saving, Suggestion
from planner.forecast.results.forecast import DeadlineWithoutRun, ForecastResult, split_wait_key
from planner.forecast.savings import Peaks, possible_savings
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.forecast.trials import Trial, TrialResult, run_trial
from planner.forecast.unblocking import unblocking_levers
from planner.limits.load import lane_of
from planner.limits.model import TaskNode
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.rules.review import Review
from planner.wording import count, listing, resource_name, shown

MOST_SAVINGS = 20
RunTrials = Callable[[list[Trial]], list[TrialResult]]


@dataclass
class Adviser:
    plan: Plan
    options: AdviceOptions
    simulator: Simulator
    progress: Progress

    def advise(self, run_trials: RunTrials | None = None) -> Advice:
        """`run_trials` lets a server share the trials among its workers. Without it they run one after another."""
        self._check_there_is_a_goal()
        forecast = self.simulator.forecast(self.plan, part_of(self.progress, 0, 0.1, "Forecasting the plan"))
        self._check_there_are_runs(forecast.result)
        before = measure(forecast, self.options)
        focus = self._tasks_at_fault(forecast, before)

        trials = [Trial(lever, self.options, before) for lever in _levers_to_try(forecast, before, focus)]
        results = run_trials(trials) if run_trials else self._run_in_turn(trials, forecast.review)
        suggestions = [result.outcome for result in results if isinstance(result.outcome, Suggestion)]
        suggestions.sort(key=lambda suggestion: (not suggestion.meets_goal, -suggestion.gain_for_size))
        peaks = [result.peaks for result in results if result.peaks]

        without_runs = self._deadlines_without_runs(forecast.result)
        unchecked = [entry for entry in without_runs if not (entry.paused or entry.ended)]
        return Advice(
            summary=_headline(forecast.result, before, suggestions, unchecked),
            now=before.distance.description,
            goal_met=before.is_met_in_full and not unchecked,
            suggestions=suggestions,
            no_help=[result.outcome for result in results if isinstance(result.outcome, NoHelp)],
            could_shrink=self._free_savings(forecast, before, focus, suggestions, peaks),
            deadlines_without_runs=unchecked,
            assumptions=forecast.result.assumptions,
        )

    def _check_there_is_a_goal(self) -> None:
        if self.options.wait_goal:
            return
        if any(dag.deadline and self.options.covers_dag(dag.dag_id) for dag in self.plan.dags):
            return
        problem = "That DAG has no deadline." if self.options.dag_id else "No DAG has a deadline."
        raise BadInput.because(f"{problem} Give it one, or state a wait goal.", ("wait_goal",))

    def _check_there_are_runs(self, result: ForecastResult) -> None:
        if self.options.wait_goal:
            if result.attempts or result.blocked_tasks:
                return
            raise BadInput.because("No run is due in this period, so nothing waits. Give the DAGs schedules.")
        if any(dag.miss_chance is not None and self.options.covers_dag(dag.dag_id) for dag in result.dags):
            return
        deadlines = self._deadlines_without_runs(result)
        soonest = min(deadlines, key=lambda entry: (entry.next_run is None, entry.next_run or ""))
        raise BadInput.because(
            f"No run of {shown(soonest.dag_id)} is due in this period, so its deadline cannot be checked. "
            + soonest.reason
        )

    def _deadlines_without_runs(self, result: ForecastResult) -> list[DeadlineWithoutRun]:
        """Those that the goal is about."""
        if self.options.wait_goal:
            return []
        return [entry for entry in result.deadlines_without_runs if self.options.covers_dag(entry.dag_id)]

    def _tasks_at_fault(self, forecast: Forecast, before: Standing) -> list[TaskNode]:
        """The tasks that keep the goal from being met."""
        review = forecast.review
        if not self.options.wait_goal:
            late_dags = set(before.distance.dags_at_fault)
            return [task for task in review.deployment.tasks if task.lane and task.dag.dag_id in late_dags]

        resource = self.options.resource
        is_in_use = before.blocked_tasks or any(wait.resource == resource for wait in forecast.result.waits)
        if resource and not is_in_use:
            raise BadInput.because(f"No task waits for a pool or queue called {shown(resource)}.", ("resource",))
        slow = {name for _, name in map(split_wait_key, before.distance.waits_at_fault)}
        tasks = []
        for task in review.load.tasks:
            lane = lane_of(task)
            if lane.pool.resource in slow or lane.route.queue in slow:
                tasks.append(task)
        return tasks

    def _run_in_turn(self, trials: list[Trial], reviewed: Review) -> list[TrialResult]:
        results = []
        for done, trial in enumerate(trials):
            progress = part_of(self.progress, 0.1 + 0.8 * done / len(trials), 0, trial.lever.title)
            results.append(run_trial(self.plan, trial, self.simulator, progress, reviewed))
        return results

    def _free_savings(
        self,
        forecast: Forecast,
        before: Standing,
        focus: list[TaskNode],
        suggestions: list[Suggestion],
        peaks: list[Peaks],
    ) -> list[Saving]:
        """They are confirmed together, and offered only if nothing gets worse, with or without a suggestion."""
        solutions = [suggestion for suggestion in suggestions if suggestion.meets_goal]
        # Until it is known what meets the goal, it is not known what the tasks at fault will need.
        leave_alone = [] if solutions else focus
        savings = possible_savings(forecast, leave_alone, suggestions, peaks)[:MOST_SAVINGS]
        if not savings:
            return []

        shrinking = [change for saving in savings for change in saving.changes]
        if _is_worse(before, measure(self._forecast_with(shrinking), self.options)):
            return []
        for solution in solutions:
            with_both = measure(self._forecast_with(solution.changes + shrinking), self.options, before)
            if not with_both.distance.is_met:
                return []
        return savings

    def _forecast_with(self, changes: list[FieldChange]) -> Forecast:
        progress = part_of(self.progress, 0.9, 0, "Trying smaller limits")
        return self.simulator.forecast(changed(self.plan, changes), progress)


def _levers_to_try(forecast: Forecast, before: Standing, focus: list[TaskNode]) -> list[Lever]:
    unblocking = unblocking_levers(forecast.review, focus)
    if before.distance.is_met:
        return unblocking
    already_raised = {lever.raises for lever in unblocking if lever.raises}
    return unblocking + [lever for lever in levers(forecast, focus) if lever.raises not in already_raised]


def _is_worse(before: Standing, after: Standing) -> bool:
    if after.never_started > before.never_started:
        return True
    if not set(after.late_dags).issubset(before.late_dags):
        return True
    # 2% and a second allow for ties that fall the other way.
    return any(p95 > 1.02 * before.p95_by_wait.get(key, 0) + 1 for key, p95 in after.p95_by_wait.items())


def _headline(
    result: ForecastResult, before: Standing, suggestions: list[Suggestion], unchecked: list[DeadlineWithoutRun]
) -> str:
    if before.is_met_in_full:
        sentences = _already_met(result, before, unchecked)
    elif suggestions and suggestions[0].meets_goal:
        sentences = _met_by(suggestions[0])
    else:
        sentences = _not_met(before, suggestions)
    if unchecked:
        sentences.append(upper_first(unchecked_deadlines(unchecked)))
    return ". ".join(sentences)


def _already_met(result: ForecastResult, before: Standing, unchecked: list[DeadlineWithoutRun]) -> list[str]:
    lead = "The deadlines that can be checked are met" if unchecked else "The goal is already met"
    sentences = [f"{lead}, with {before.distance.description}"]
    other_troubles = troubles(result)
    if other_troubles:
        sentences.append(f"Apart from that, {'; '.join(other_troubles)}")
    return sentences


def _met_by(best: Suggestion) -> list[str]:
    sentences = [f"{best.change} to get {best.result}"]
    if best.stuck:
        sentences.append(f"That leaves out {_resource_names(best.stuck)}, where work never starts")
    elif best.blocked:
        sentences.append(f"That leaves out {count(best.blocked, 'task')} that can never run")
    return sentences


def _not_met(before: Standing, suggestions: list[Suggestion]) -> list[str]:
    if suggestions:
        sentences = [f"No single change meets the goal. The best for its size: {lower_first(suggestions[0].change)}"]
    elif before.distance.is_met:
        sentences = ["The goal is not met"]
    else:
        sentences = [f"No single change helps with {before.distance.description}"]
    if before.stuck_waits:
        sentences.append(f"Work never starts in {_resource_names(before.stuck_waits)}: see the findings")
    elif before.blocked_tasks:
        sentences.append(f"{count(before.blocked_tasks, 'task')} can never run: see the findings")
    return sentences


def _resource_names(wait_keys: list[str]) -> str:
    return listing([resource_name(*split_wait_key(key)) for key in wait_keys])
