"""The sentence that leads a forecast. It is made from the result's own rows, so it cannot disagree with them."""

from planner.forecast.results.forecast import ACCEPTABLE_MISS_CHANCE, DagResult, DeadlineWithoutRun, ForecastResult
from planner.wording import count, listing, resource_name, shown, span, verb


def percent(share: float) -> str:
    """Only what never happens is 0%."""
    if 0 < share < 0.01:
        return f"{max(share, 0.001):.1%}"
    return f"{share:.0%}"


def upper_first(text: str) -> str:
    return text[0].upper() + text[1:]


def lower_first(text: str) -> str:
    return text[0].lower() + text[1:]


def is_fine(result: ForecastResult) -> bool:
    """It decides the exit status. A run that is lost now and then is in the headline, but is no reason to fail."""
    if result.deadlocks or result.blocked_tasks or result.expired_tokens or not result.has_runs:
        return False
    return not any(dag.is_late or dag.unsuccessful_runs > ACCEPTABLE_MISS_CHANCE * dag.runs for dag in result.dags)


def unchecked_deadlines(deadlines: list[DeadlineWithoutRun]) -> str:
    names = listing([shown(deadline.dag_id) for deadline in deadlines])
    if len(deadlines) == 1:
        return f"the deadline of {names} is not checked, because it has no run in this period"
    return f"the deadlines of {names} are not checked, because they have no run in this period"


def troubles(result: ForecastResult) -> list[str]:
    """Everything in a forecast that is worse than a wait, a clause for each."""
    incomplete = sum(dag.incomplete_runs > 0 for dag in result.dags)
    failing = sum(dag.failed > 0 for dag in result.dags)
    skipping = sum(dag.skipped > 0 for dag in result.dags)
    clauses = []
    if result.deadlocks:
        clauses.append("the deployment can deadlock")
    if result.blocked_tasks:
        clauses.append(f"{count(result.blocked_tasks, 'task')} can never run")
    if incomplete:
        clauses.append(f"{count(incomplete, 'DAG')} cannot finish all runs")
    if failing:
        clauses.append(f"{count(failing, 'DAG')} {verb(failing, 'has', 'have')} runs that fail")
    if result.expired_tokens:
        clauses.append("attempts fail because they are queued for longer than task_token_lifetime")
    if skipping:
        clauses.append(f"{count(skipping, 'DAG')} {verb(skipping, 'skips', 'skip')} runs")
    if result.never_started and not (result.blocked_tasks or incomplete or failing):
        clauses.append("some tasks never start")
    return clauses + _missed_deadlines(result.dags)


def _missed_deadlines(dags: list[DagResult]) -> list[str]:
    always = sum(dag.miss_chance == 1 for dag in dags)
    sometimes = sum(dag.is_late for dag in dags) - always
    clauses = []
    if always:
        clauses.append(f"{count(always, 'deadline')} {verb(always, 'is', 'are')} missed every time")
    if sometimes:
        noun = "more deadline" if always else "deadline"
        clauses.append(f"{count(sometimes, noun)} can be missed")
    return clauses


def forecast_headline(result: ForecastResult) -> str:
    clauses = []
    if not result.has_runs:
        clauses.append("no run is due in this period")
    clauses += troubles(result)
    if result.deadlines_without_runs:
        clauses.append(unchecked_deadlines(result.deadlines_without_runs))
    served = [wait for wait in result.waits if not wait.never_started]
    if served and not result.deadlocks:
        longest = served[0]
        subject = "otherwise tasks" if result.never_started else "tasks"
        name = resource_name(longest.state, longest.resource)
        clauses.append(f"{subject} wait longest for {name}, {span(longest.p95_s)} at p95")
    if not clauses:
        return "No task needs a slot"
    return upper_first("; ".join(clauses))
