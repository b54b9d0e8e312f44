"""The results of simulations as text."""

import click

from planner.cli.printing import paragraph, say, table
from planner.forecast.headlines import percent
from planner.forecast.results.advice import Advice, Suggestion
from planner.forecast.results.backfill import BackfillPlan
from planner.forecast.results.forecast import DagResult, DeadlineWithoutRun, Deadlock, ForecastResult, WaitResult
from planner.forecast.results.scenario import DagComparison, ScenarioResult, WaitComparison
from planner.wording import resource_name, span

Row = list[str | float | None]


def print_forecast(result: ForecastResult) -> None:
    _print_summary(result.summary)
    _print_deadlocks(result.deadlocks)
    _print_deadlines_without_runs(result.deadlines_without_runs)
    table(
        "Wait for|In|Mean|p95|p95 range|Longest|Never started|Observed p95|Main cause",
        map(_wait_row, result.waits),
    )
    for wait in result.waits:
        if wait.expired_tokens:
            name = resource_name(wait.state, wait.resource)
            share = min(wait.expired_tokens / wait.attempts, 1)
            paragraph(f"On {name}, {percent(share)} of attempts fail because their token has expired.")
    table(
        "DAG|Runs|Mean length|Longest|Deadline|Missed|Failed|Timed out|Skipped|Unfinished",
        map(_dag_row, result.dags),
    )
    table("Backfill|Ends", [(backfill.dag_id, backfill.ends or "never") for backfill in result.backfills])
    _print_assumptions(result.assumptions)


def _wait_row(wait: WaitResult) -> Row:
    low, high = wait.p95_range_s
    return [
        resource_name(wait.state, wait.resource),
        wait.state,
        span(wait.mean_s),
        span(wait.p95_s),
        f"{span(low)} to {span(high)}",
        span(wait.max_s),
        wait.never_started or None,
        span(wait.observed.p95_s) if wait.observed else None,
        wait.owed_to[0].limit if wait.owed_to else None,
    ]


def _dag_row(dag: DagResult) -> Row:
    return [
        dag.dag_id,
        f"{dag.runs:g}",
        _span_or_none(dag.mean_s),
        _span_or_none(dag.max_s),
        _span_or_none(dag.deadline_s),
        _miss_chance(dag),
        dag.failed or None,
        dag.timed_out or None,
        dag.skipped or None,
        round(dag.unfinished + dag.never_started, 2) or None,
    ]


def print_scenario(result: ScenarioResult) -> None:
    _print_summary(result.summary)
    _print_deadlocks(result.deadlocks)
    _print_deadlines_without_runs(result.deadlines_without_runs)
    table("p95 wait for|Plan|Scenario", map(_compared_wait_row, result.waits))
    table("Run length of|Plan|Scenario|Missed in plan|Missed in scenario", map(_compared_dag_row, result.dags))
    for finding in result.findings_added:
        paragraph(f"{finding.rule}: {finding.message}", 0, "Appears: ")
    for finding in result.findings_cleared:
        paragraph(f"{finding.rule}: {finding.message}", 0, "Clears: ")
    _print_assumptions(result.assumptions)


def _compared_wait_row(row: WaitComparison) -> Row:
    return [
        resource_name(row.state, row.resource),
        span(row.plan.p95_s) if row.plan else None,
        span(row.scenario.p95_s) if row.scenario else None,
    ]


def _compared_dag_row(row: DagComparison) -> Row:
    return [
        row.dag_id,
        _span_or_none(row.plan.mean_s) if row.plan else None,
        _span_or_none(row.scenario.mean_s) if row.scenario else None,
        _miss_chance(row.plan),
        _miss_chance(row.scenario),
    ]


def print_backfill_plan(result: BackfillPlan) -> None:
    _print_summary(result.summary)
    if result.command and result.ends_range:
        minutes = [end[:16] for end in result.ends_range if end]
        say(f"It ends between {' and '.join(minutes)} UTC.\n\n  {result.command}")
    delays = [(delay.dag_id, span(delay.later_by_s), _span_or_none(delay.deadline_s)) for delay in result.delays]
    table("It delays|By up to|Deadline", delays)
    outcomes = [(tried.max_active_runs, tried.refusal or "works") for tried in reversed(result.tried)]
    table("max_active_runs|Outcome", outcomes)
    _print_assumptions(result.assumptions)


def print_advice(advice: Advice) -> None:
    _print_summary(advice.summary)
    _print_deadlines_without_runs(advice.deadlines_without_runs)
    table(f"Change|Result, instead of {advice.now}|Meets the goal", map(_suggestion_row, advice.suggestions))
    say()
    for suggestion in advice.suggestions:
        if suggestion.caveat:
            paragraph(f"{suggestion.change}: {suggestion.caveat}")
    for entry in advice.no_help:
        paragraph(f"{entry.change}. {entry.why}", 0, "No help: ")
    for saving in advice.could_shrink:
        paragraph(saving.change, 0, "At no cost: ")
    _print_assumptions(advice.assumptions)


def _suggestion_row(suggestion: Suggestion) -> Row:
    meets_goal = "yes" if suggestion.meets_goal else f"{suggestion.gain:.0%} of the way"
    return [suggestion.change, suggestion.result, meets_goal]


def _span_or_none(seconds: float | None) -> str | None:
    return None if seconds is None else span(seconds)


def _miss_chance(dag: DagResult | None) -> str | None:
    if dag is None or not dag.deadline_s:
        return None
    if dag.miss_chance is None:
        return "no run"
    return percent(dag.miss_chance)


def _print_summary(summary: str) -> None:
    say(click.style(f"{summary}.", bold=True))


def _print_deadlocks(deadlocks: list[Deadlock]) -> None:
    for deadlock in deadlocks:
        paragraph(f"{deadlock.cause} ({deadlock.chance:.0%} of replications)")


def _print_deadlines_without_runs(deadlines: list[DeadlineWithoutRun]) -> None:
    for deadline in deadlines:
        paragraph(f"{deadline.dag_id} has a deadline and no run. {deadline.reason}")


def _print_assumptions(assumptions: list[str]) -> None:
    say()
    for assumption in assumptions:
        paragraph(assumption, 0, "Assumed: ", dim=True)
