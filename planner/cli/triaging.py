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
    from planner.triage.unquoted import load_evidence

    stated = load_evidence(text.decode(evidence.read(text.MAX_BYTES + 1))) if evidence else {}
    named["messages"] = messages and text.decode(messages.read(text.MAX_BYTES + 1))
    known = identified(stated | {name: value for name, value in named.items() if value})
    if airflow_url:
        known = identified(_ask_airflow(airflow_url, known))
    diagnosis = diagnose(plan_from(plan), known)
    if form == "json":
        print_json(diagnosis)
    elif form == "markdown":
        click.echo(as_markdown(diagnosis), nl=False)
    else:
        print_diagnosis(diagnosis)


def _ask_airflow(url: str, known: dict[str, Any]) -> dict[str, Any]:
    from planner.cli.importing import live_airflow
    from planner.sources.airflow.attempt import fill_in
    from planner.triage.airflow_errors import could_not_ask

    try:
        with live_airflow(url) as client:
            return fill_in(client, known)
    except BadInput as error:
        # A problem with a place is about one of the user's fields. Any other came from Airflow.
        if error.problems[0].location:
            raise
        raise BadInput.because(could_not_ask(str(error))) from None
