"""`slotwise alerts`."""

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from planner.cli.common import output_format, plan_from, plan_with_tasks, print_json

if TYPE_CHECKING:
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
    from planner.cli.printing import print_alerts
    from planner.limits.usage import usage
    from planner.plan.parts import with_defaults
    from planner.rules.review import review

    document = plan_from(plan) if history else plan_with_tasks(plan)  # History has thresholds to teach by itself.
    training, later = None, None
    if budget is not None:
        document.false_pages_per_week = with_defaults("settings", {"false_pages_per_week": budget})[
            "false_pages_per_week"
        ]
    if history or replay:
        from planner.alerts import replay as replaying
        from planner.cli.importing import learnt_from, read_history

        training, later = (read_history(file) if file else None for file in (history, replay))
        if training is not None:
            training = training if later is None else replaying.before(training, later)
            document = learnt_from(training, document)
    reviewed = review(document)
    load = reviewed.load
    suggestions = suggest(reviewed, usage(load), _fits(reviewed, training, forecast))
    replayed = {} if later is None else replaying.replay(suggestions, document, training, later)
    if form == "json":
        print_json(suggestions.as_json() | {"notes": load.deployment.notes} | replayed)
    elif form == "text":
        print_alerts(suggestions, load.deployment.notes, replayed)
    else:
        from planner.alerts.export import export

        for note in load.deployment.notes:
            click.echo(f"Note: {note}", err=True)
        click.echo(export(suggestions, form, document.name, load.deployment.version, waiting_url).encode(), nl=False)


def _fits(reviewed: "Review", training: Any, forecast: bool) -> list[Any]:
    fits, plan = [], reviewed.plan
    if forecast:
        from planner.alerts.from_forecast import fit_to_forecast
        from planner.forecast.observed import observe
        from planner.forecast.options import ForecastOptions
        from planner.forecast.simulation import Simulator

        fits += fit_to_forecast(plan, Simulator.of(ForecastOptions(replications=1), observe(training)))
    if training is not None:
        from planner.alerts.fitting import fit
        from planner.alerts.thresholds import time_zones

        fits += fit(training, plan, time_zones(reviewed.load))
    return [own.alert for own in fits]
