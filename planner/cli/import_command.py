"""`slotwise import`."""

from typing import BinaryIO

import click

from planner.cli.common import print_json


@click.command("import")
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
