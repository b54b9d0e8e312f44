"""`slotwise triage`."""

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from planner.cli.common import output_format, plan_from, print_json
from planner.plan import text

if TYPE_CHECKING:
    from planner.triage.evidence import Evidence
    from planner.triage.verdict import Report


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
    from planner.serializing import as_json
    from planner.triage.diagnosis import diagnose
    from planner.triage.evidence import identified
    from planner.triage.ticket import as_markdown
    from planner.triage.unquoted import load_evidence

    stated = load_evidence(text.decode(evidence.read(text.MAX_BYTES + 1))) if evidence else {}
    named["messages"] = messages and text.decode(messages.read(text.MAX_BYTES + 1))
    known = identified(stated | {name: value for name, value in named.items() if value})
    if airflow_url:
        known = _ask_airflow(airflow_url, known)
    diagnosis = diagnose(plan_from(plan), known)
    if form == "json":
        print_json(as_json(diagnosis))
    elif form == "markdown":
        click.echo(as_markdown(diagnosis), nl=False)
    else:
        _print(diagnosis)


def _ask_airflow(url: str, known: "Evidence") -> "Evidence":
    from planner.cli.importing import credentials_from_environment
    from planner.sources.airflow.attempt import TRIAGE, AttemptReading, read_attempt
    from planner.sources.airflow.client import AirflowError, connect
    from planner.triage.evidence import filled_in

    try:
        with connect(url, credentials_from_environment(), patience=TRIAGE) as client:
            reading = read_attempt(client, known.address, known.try_number)
    except AirflowError as error:
        reading = AttemptReading(failure=error)
    if reading.failure:
        click.echo(f"Airflow could not tell everything, so this rests on what is known. {reading.remark}", err=True)
    return filled_in(known, reading.facts)


def _print(report: "Report") -> None:
    from planner.cli.printing import paragraph, say
    from planner.triage.ticket import next_step, what_became_of_lines

    say(f"{click.style(report.summary + '.', bold=True)} ({report.boundary})")
    for line in report.because:
        paragraph(line)
    for line in report.ruled_out:
        paragraph(line, 2, "Ruled out: ", dim=True)
    if lines := what_became_of_lines(report.lines):
        paragraph(lines, dim=True)
    say()
    paragraph(next_step(report), 0, "Next: ")
    if report.command:
        say(f"  {report.command}")
    say()
    say("Confirm before any clear or re-run:")
    for line in report.before_clearing:
        paragraph(line, 2, "- ")
