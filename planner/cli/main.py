"""The `slotwise` command. Each subcommand imports what it needs, so `check` never loads Django."""

import gc
import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import click
from pydantic_core import to_json

from planner.plan.problems import BadInput
from planner.plan.read import read_plan
from planner.plan.schema import Plan
from planner.plan.text import MAX_BYTES

FOUND, BAD_INPUT = 1, 2


def output_format(*others: str) -> Callable[[Any], Any]:
    return click.option(
        "--format", "form", type=click.Choice(["text", "json", *others]), default="text", show_default=True
    )


def plan_from(file: BinaryIO) -> Plan:
    # These commands build one large structure and exit, so searching it for cycles only costs time.
    gc.disable()
    try:
        return read_plan(file.read(MAX_BYTES + 1))
    except BadInput as error:
        raise error.in_file(file.name) from None


def print_json(value: Any) -> None:
    click.echo(to_json(value, indent=2, ensure_ascii=True))


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="slotwise")
def slotwise() -> None:
    """Find the Airflow tasks that can never run, before they get stuck."""


@slotwise.command()
@click.argument("plan", type=click.File("rb"))
@output_format()
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "info", "never"]),
    default="error",
    show_default=True,
    help="Exit with status 1 if a finding is at least this grave.",
)
def check(plan: BinaryIO, form: str, fail_on: str) -> None:
    """Report the tasks in PLAN that can never run, and why."""
    from planner.cli.printing import print_review
    from planner.rules.finding import SEVERITIES
    from planner.rules.report import report_json
    from planner.rules.review import review

    result = review(plan_from(plan))
    if form == "json":
        print_json(report_json(result))
    else:
        print_review(result)
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on in SEVERITIES else ()
    if any(finding.severity in failing for finding in result.findings):
        sys.exit(FOUND)


@slotwise.command()
@click.argument("plan", type=click.File("rb"))
@output_format()
def alerts(plan: BinaryIO, form: str) -> None:
    """Suggest queue-age thresholds for each pool and queue in PLAN."""
    from planner.alerts.thresholds import suggest
    from planner.cli.printing import print_alerts
    from planner.limits.usage import usage
    from planner.rules.review import review

    load = review(plan_from(plan)).load
    suggestions = suggest(load, usage(load))
    if form == "json":
        print_json(suggestions.as_json() | {"notes": load.deployment.notes})
    else:
        print_alerts(suggestions, load.deployment.notes)


@slotwise.command("import")
@click.argument("files", nargs=-1, type=click.File("rb"))
@click.option(
    "--airflow-url", help="Also read a live Airflow, with AIRFLOW_API_TOKEN or AIRFLOW_USERNAME and AIRFLOW_PASSWORD."
)
@click.option("--airflow-version", help="The version to use, whatever the sources say.")
@click.option(
    "--history-days", type=click.IntRange(0, 3650), default=30, show_default=True, help="Live history to read."
)
@click.option("--save-history", type=click.File("wb"), help="Write the history that was read to this CSV file.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["yaml", "json", "pools"]),
    default="yaml",
    show_default=True,
    help="`pools` gives the file that `airflow pools import` reads.",
)
def import_(
    files: tuple[BinaryIO, ...],
    airflow_url: str | None,
    airflow_version: str | None,
    history_days: int,
    save_history: BinaryIO | None,
    form: str,
) -> None:
    """Merge FILES and a live Airflow into one plan, and print it."""
    from planner.cli.importing import as_stated, merged_plan, print_remarks
    from planner.plan.write import to_yaml
    from planner.sources.pools import for_airflow

    if not files and not airflow_url:
        raise click.UsageError("Give at least one file, or --airflow-url.")
    merged = merged_plan(files, airflow_url, airflow_version, history_days, save_history)
    print_remarks(merged)
    document = as_stated(merged)
    if form == "yaml":
        click.echo(to_yaml(document).encode(), nl=False)
    else:
        print_json(document if form == "json" else for_airflow(document.get("pools", ())))


@slotwise.command()
@click.option("--until-input-ends", is_flag=True, hidden=True)
def worker(until_input_ends: bool) -> None:
    """Run background jobs. `serve` starts one worker itself."""
    from planner.cli.app import run_worker

    run_worker(until_input_ends)


@slotwise.command()
@click.option("--demo", is_flag=True, help="Load an example deployment with a few faults in it.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(demo: bool, host: str, port: int) -> None:
    """Run the web app. Its data is kept in SLOTWISE_DATA_DIR."""
    from planner.cli.app import serve_app

    serve_app(host, port, demo)


@slotwise.command()
@click.argument("user")
@click.option("--create", is_flag=True, help="Add the user, who becomes the owner if there is none.")
@click.option("--label", default="command line", help="What the token is for.")
def token(user: str, create: bool, label: str) -> None:
    """Print a new API token for USER."""
    from planner.cli.app import new_token

    click.echo(new_token(user, create, label))


@slotwise.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run a Django command, such as changepassword."""
    from planner.cli.app import run_django_command

    run_django_command(arguments)


def main() -> None:
    try:
        slotwise()
    except BadInput as error:
        click.secho(str(error), fg="red", err=True)
        sys.exit(BAD_INPUT)
