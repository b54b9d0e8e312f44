"""`slotwise alerts`. Polars and Numba are slow to import, so they are loaded only for the options that need them."""

from typing import TYPE_CHECKING, BinaryIO

import click

from planner.cli.common import output_format, plan_from, plan_with_tasks, print_json
from planner.serializing import as_json

if TYPE_CHECKING:
    import polars as pl

    from planner.alerts.model import Alert, Suggestions
    from planner.alerts.replay import Replay
    from planner.rules.review import Review


@click.command()
@click.argument("plan", type=click.File("rb"))
@click.option("--history", type=click.File("rb"), help="Learn the thresholds from this CSV.")
@click.option("--forecast", is_flag=True, help="Where there is no history, learn them from a simulation.")
@click.option("--replay", type=click.File("rb"), help="Show when they would have fired on this later history.")
@click.option("--budget", help="False pages a week, for the whole deployment. Default 1.")
@click.option("--waiting-url", default="", help="The plan's Waiting page, for Prometheus alerts to link to.")
@output_format("prometheus", "sql", "csv")
def alerts(
    plan: BinaryIO,
    history: BinaryIO | None,
    forecast: bool,
    replay: BinaryIO | None,
    budget: str | None,
    waiting_url: str,
    form: str,
) -> None:
    """Suggest queue-age thresholds for each pool and queue in PLAN."""
    from planner.alerts.thresholds import suggest
    from planner.limits.usage import usage
    from planner.plan.parts import with_defaults
    from planner.rules.review import review

    document = plan_from(plan) if history else plan_with_tasks(plan)  # History gives thresholds even with no tasks.
    if budget is not None:
        settings = with_defaults("settings", {"false_pages_per_week": budget})
        document.false_pages_per_week = settings["false_pages_per_week"]
    training = _read_history(history)
    later = _read_history(replay)
    if training is not None:
        from planner.alerts.replay import before
        from planner.cli.importing import learnt_from

        if later is not None:
            training = before(training, later)
        document = learnt_from(training, document)
    reviewed = review(document)
    suggestions = suggest(reviewed, usage(reviewed.load), _fits(reviewed, training, forecast))
    replayed = None
    if later is not None:
        from planner.alerts import replay as replaying

        replayed = replaying.replay(suggestions, document, training, later)
    _print(reviewed, suggestions, replayed, form, waiting_url)


def _read_history(file: BinaryIO | None) -> "pl.DataFrame | None":
    if file is None:
        return None
    from planner.cli.importing import read_history

    return read_history(file)


def _fits(reviewed: "Review", training: "pl.DataFrame | None", forecast: bool) -> list["Alert"]:
    fits = []
    if forecast:
        from planner.alerts.from_forecast import fit_to_forecast
        from planner.forecast.observed import observe
        from planner.forecast.options import ForecastOptions
        from planner.forecast.simulation import Simulator

        fits += fit_to_forecast(reviewed.plan, Simulator.of(ForecastOptions(replications=1), observe(training)))
    if training is not None:
        from planner.alerts.fitting import fit
        from planner.alerts.thresholds import time_zones

        fits += fit(training, reviewed.plan, time_zones(reviewed.load))
    return [fitted.alert for fitted in fits]


def _print(
    reviewed: "Review", suggestions: "Suggestions", replayed: "Replay | None", form: str, waiting_url: str
) -> None:
    notes = reviewed.deployment.notes
    if form == "json":
        answer = as_json(suggestions) | {"notes": notes}
        if replayed:
            answer |= as_json(replayed)
        print_json(answer)
    elif form == "text":
        from planner.cli.alert_printing import print_alerts, print_replay

        print_alerts(suggestions, notes)
        if replayed:
            print_replay(replayed)
    else:
        from planner.alerts.export import export

        for note in notes:
            click.echo(f"Note: {note}", err=True)
        content = export(suggestions, form, reviewed.plan.name, reviewed.deployment.version, waiting_url)
        click.echo(content.encode(), nl=False)
