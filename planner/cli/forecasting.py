"""The commands that simulate."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from planner.cli.common import output_format, plan_with_tasks, print_json, progress
from planner.forecast.options import AdviceOptions, BackfillOptions, ForecastOptions, ScenarioOptions
from planner.plan import text
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults
from planner.plan.schema import Plan

if TYPE_CHECKING:
    from planner.forecast.simulation import Simulator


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


def _prepare(
    file: BinaryIO, history: BinaryIO | None, kind: type, stated: dict[str, Any]
) -> tuple[Plan, dict[str, Any], "Simulator"]:
    options, plan, attempts = fill_defaults(kind, stated), plan_with_tasks(file), None
    if history:
        from planner.cli.importing import learnt_from, read_history

        plan = learnt_from(attempts := read_history(history), plan)
    from planner.forecast.observed import observe
    from planner.forecast.simulation import Simulator

    return plan, options, Simulator.of(options, observe(attempts))


def _show(result: dict[str, Any], form: str) -> None:
    from planner.cli.forecast_printing import print_result

    progress(1, "")
    (print_json if form == "json" else print_result)(result)


@click.command()
@simulating
@days
@click.option("--attempts", type=click.File("wb"), help="Write the first replication as a history file.")
@exit_code
def forecast(
    plan: BinaryIO, exit_code: bool, history: BinaryIO | None, attempts: BinaryIO | None, form: str, **stated: Any
) -> None:
    """Simulate PLAN, and report how long tasks will wait."""
    read, _, simulator = _prepare(plan, history, ForecastOptions, stated)
    from planner.forecast.summary import runs_json

    found = simulator.forecast(read, progress)
    if attempts:
        from planner.forecast.traces import first_replication
        from planner.history.attempts import to_csv

        to_csv(first_replication(found.totals.tables, simulator.seed)).write_csv(attempts)
    _show(found.result | {"runs": runs_json(found.totals)}, form)
    sys.exit(exit_code and not found.result["ok"])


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
    """Compare PLAN with a few changes laid over it."""

    def part(name: str) -> dict[str, Any]:
        return {"kind": name.partition(":")[0], "name": name.partition(":")[2] or None}

    changes = [
        part(name) | {"field": field, "value": text.load(value) if value[:1] in "[{" else value}
        for name, field, value in stated.pop("settings")
    ]
    changes += [part(name) | {"remove": True} for name in stated.pop("remove")]
    changes += [{"kind": "load", "value": factor}] if (factor := stated.pop("load")) else []
    if not changes:
        raise BadInput.because("Give at least one change: --set, --remove or --load.")
    read, options, simulator = _prepare(plan, history, ScenarioOptions, stated | {"changes": changes})
    from planner.forecast.changes import changed
    from planner.forecast.scenario import compare
    from planner.plan.write import to_document, to_yaml

    comparison = compare(read, options["changes"], simulator, progress)
    if apply:
        with apply:
            apply.write(to_yaml(to_document(changed(read, options["changes"]))).encode())
    _show(comparison, form)
    sys.exit(exit_code and not comparison["ok"])


@click.command()
@simulating
@click.option("--dag-id", required=True)
@click.option("--from-date", required=True, help="A date, which is a whole day in the DAG's time zone, or a time.")
@click.option("--to-date", required=True, help="The last date or time, which is included.")
@click.option("--reprocess-behavior", help="Which earlier runs are run again: completed (default), failed or none.")
def backfill(plan: BinaryIO, history: BinaryIO | None, form: str, **stated: Any) -> None:
    """Find the largest max_active_runs for a backfill that keeps every deadline and budget."""
    read, options, simulator = _prepare(plan, history, BackfillOptions, stated)
    from planner.forecast.backfill import plan_backfill

    _show(result := plan_backfill(read, options, simulator.observed, progress), form)
    sys.exit(result["max_active_runs"] is None)


@click.command()
@simulating
@days
@click.option("--wait-goal", help="The p95 wait to stay under, such as 5m. Unstated, the goal is the deadlines.")
@click.option("--resource", help="Hold only this pool or queue to the wait goal.")
@click.option("--dag-id", help="Count only this DAG's deadline.")
@exit_code
def advise(plan: BinaryIO, exit_code: bool, history: BinaryIO | None, form: str, **stated: Any) -> None:
    """Find the one change that helps most with a wait or a deadline."""
    read, options, simulator = _prepare(plan, history, AdviceOptions, stated)
    from planner.forecast.advice import Adviser

    advice = Adviser(read, options, simulator, progress).advise()
    _show(advice, form)
    sys.exit(exit_code and not advice["goal_met"])
