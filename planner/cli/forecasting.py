"""The commands that simulate. Each imports the simulation itself, so that other commands start quickly."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from planner.cli import forecast_printing
from planner.cli.common import output_format, plan_with_tasks, print_json, progress
from planner.forecast.options import AdviceOptions, BackfillOptions, ForecastOptions, ScenarioOptions
from planner.forecast.results.forecast import ForecastWithRuns
from planner.plan import text
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults
from planner.plan.schema import Plan
from planner.serializing import Json, as_json, from_json

if TYPE_CHECKING:
    from planner.forecast.observed import Observed

Options = TypeVar("Options")
Result = TypeVar("Result")


def simulating(command: Callable[..., None]) -> Any:
    for option in (
        output_format(),
        click.option("--history", type=click.File("rb"), help="Learn durations, delays and arrivals from this CSV."),
        click.option("--seed", help="Default 1. The same seed gives the same result."),
        click.option("--replications", help="Default 20."),
        click.option("--start", help="A time such as 2027-01-04T00:00:00Z."),
        click.argument("plan", type=click.File("rb")),
    ):
        command = option(command)
    return command


days = click.option("--days", help="Default 7.")
exit_code = click.option("--exit-code", is_flag=True, help="Exit with 1 if it finds trouble, as in a pipeline.")


def _validated(kind: type[Options], stated: Json) -> Options:
    return from_json(kind, fill_defaults(kind, stated))


def _read(plan_file: BinaryIO, history_file: BinaryIO | None) -> tuple[Plan, "Observed"]:
    plan = plan_with_tasks(plan_file)
    from planner.forecast.observed import Observed, observe

    if history_file is None:
        return plan, Observed()
    from planner.cli.importing import learnt_from, read_history

    attempts = read_history(history_file)
    return learnt_from(attempts, plan), observe(attempts)


def _show(result: Result, form: str, print_text: Callable[[Result], None]) -> None:
    progress(1, "")
    if form == "json":
        print_json(as_json(result))
    else:
        print_text(result)


@click.command()
@simulating
@days
@click.option("--attempts", type=click.File("wb"), help="Write the first replication as a history file.")
@exit_code
def forecast(
    plan: BinaryIO, exit_code: bool, history: BinaryIO | None, attempts: BinaryIO | None, form: str, **stated: Any
) -> None:
    """Simulate PLAN, and report how long tasks will wait."""
    options = _validated(ForecastOptions, stated)
    document, observed = _read(plan, history)
    from planner.forecast.simulation import Simulator
    from planner.forecast.summary import first_runs

    found = Simulator.of(options, observed).forecast(document, progress)
    if attempts:
        from planner.forecast.traces import first_replication
        from planner.history.attempts import to_csv

        to_csv(first_replication(found.totals.tables, options.seed)).write_csv(attempts)
    result = ForecastWithRuns(**vars(found.result), runs=first_runs(found.totals))
    _show(result, form, forecast_printing.print_forecast)
    if exit_code and not result.ok:
        sys.exit(1)


def _stated_changes(settings: list[tuple[str, str, str]], removals: list[str], load: str | None) -> list[Json]:
    changes = []
    for part, field, written in settings:
        is_yaml = not written or written.startswith(("[", "{"))
        value = text.load(written) if is_yaml else written
        changes.append(_kind_and_name(part) | {"field": field, "value": value})
    for part in removals:
        changes.append(_kind_and_name(part) | {"remove": True})
    if load:
        changes.append({"kind": "load", "value": load})
    if not changes:
        raise BadInput.because("Give at least one change: --set, --remove or --load.")
    return changes


def _kind_and_name(part: str) -> Json:
    kind, _, name = part.partition(":")
    return {"kind": kind, "name": name or None}


@click.command("what-if")
@simulating
@days
@click.option(
    "--set", "settings", nargs=3, multiple=True, metavar="KIND:NAME FIELD VALUE", help="Such as: pool:warehouse slots 8"
)
@click.option("--remove", multiple=True, metavar="KIND:NAME", help="Such as: worker:general")
@click.option("--load", metavar="FACTOR", help="Multiply the work of every task.")
@click.option("--apply", type=click.File("wb", atomic=True), help="Write the changed plan to this file.")
@exit_code
def what_if(
    plan: BinaryIO, exit_code: bool, history: BinaryIO | None, apply: BinaryIO | None, form: str, **stated: Any
) -> None:
    """Compare PLAN with a changed copy of it."""
    changes = _stated_changes(stated.pop("settings"), stated.pop("remove"), stated.pop("load"))
    options = _validated(ScenarioOptions, stated | {"changes": changes})
    document, observed = _read(plan, history)
    from planner.forecast.changes import changed
    from planner.forecast.scenario import compare
    from planner.forecast.simulation import Simulator
    from planner.plan.write import to_document, to_yaml

    result = compare(document, options.changes, Simulator.of(options, observed), progress)
    if apply:
        with apply:
            apply.write(to_yaml(to_document(changed(document, options.changes))).encode())
    _show(result, form, forecast_printing.print_scenario)
    if exit_code and not result.ok:
        sys.exit(1)


@click.command()
@simulating
@click.option("--dag-id", required=True)
@click.option("--from-date", required=True, help="A date, which is a whole day in the DAG's time zone, or a time.")
@click.option("--to-date", required=True, help="The last date or time, which is included.")
@click.option("--reprocess-behavior", help="Which earlier runs are run again: completed (default), failed or none.")
def backfill(plan: BinaryIO, history: BinaryIO | None, form: str, **stated: Any) -> None:
    """Find the largest max_active_runs for a backfill that keeps every deadline and budget."""
    options = _validated(BackfillOptions, stated)
    document, observed = _read(plan, history)
    from planner.forecast.backfill import plan_backfill

    result = plan_backfill(document, options, observed, progress)
    _show(result, form, forecast_printing.print_backfill_plan)
    if result.max_active_runs is None:
        sys.exit(1)


@click.command()
@simulating
@days
@click.option("--wait-goal", help="The p95 wait to stay under, such as 5m. Without it, the goal is the deadlines.")
@click.option("--resource", help="Apply the wait goal only to this pool or queue.")
@click.option("--dag-id", help="Count only this DAG's deadline.")
@exit_code
def advise(plan: BinaryIO, exit_code: bool, history: BinaryIO | None, form: str, **stated: Any) -> None:
    """Find the one change that helps most with a wait or a deadline."""
    options = _validated(AdviceOptions, stated)
    document, observed = _read(plan, history)
    from planner.forecast.advice import Adviser
    from planner.forecast.simulation import Simulator

    advice = Adviser(document, options, Simulator.of(options, observed), progress).advise()
    _show(advice, form, forecast_printing.print_advice)
    if exit_code and not advice.goal_met:
        sys.exit(1)
