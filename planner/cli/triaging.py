"""`slotwise triage`."""

from typing import Any, BinaryIO

import click

from planner.cli.common import output_format, plan_from, print_json
from planner.plan import text
from planner.plan.problems import BadInput


@click.command()
@click.argument("plan", type=click.File("rb"))
@click.argument("url", required=False)
@click.option("--dag-id")
@click.option("--run-id")
@click.option("--task-id")
@click.option("--map-index")
@click.option("--try-number")
@click.option("--state")
@click.option("--messages", type=click.File("rb"), help="Scheduler, executor, worker or pod messages.")
@click.option("--evidence", type=click.File("rb"), help="A YAML or JSON file with anything else that is known.")
@click.option("--airflow-url", help="Ask this Airflow for the rest, with the credentials that `import` uses.")
@output_format("markdown")
def triage(
    plan: BinaryIO,
    messages: BinaryIO | None,
    evidence: BinaryIO | None,
    airflow_url: str | None,
    form: str,
    **named: Any,
) -> None:
    """Say why one attempt is still waiting. URL is its page in Airflow."""
    from planner.cli.printing import print_diagnosis
    from planner.triage.diagnosis import diagnose
    from planner.triage.evidence import identified
    from planner.triage.ticket import as_markdown

    stated = (text.load(text.decode(evidence.read(text.MAX_BYTES + 1))) if evidence else None) or {}
    if not isinstance(stated, dict):
        raise BadInput.because("The evidence must be a mapping of fields to values.")
    named["messages"] = messages and text.decode(messages.read(text.MAX_BYTES + 1))
    known = identified(stated | {name: value for name, value in named.items() if value})
    if airflow_url:
        from planner.cli.importing import live_airflow
        from planner.sources.airflow.attempt import fill_in

        with live_airflow(airflow_url) as client:
            known = identified(fill_in(client, known))
    diagnosis = diagnose(plan_from(plan), known)
    if form == "json":
        print_json(diagnosis | {"evidence": known})
    elif form == "markdown":
        click.echo(as_markdown(diagnosis, known), nl=False)
    else:
        print_diagnosis(diagnosis)
