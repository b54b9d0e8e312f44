"""`slotwise import`."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import click
from pydantic_core import to_json

from planner.cli.writing import write_all
from planner.plan.problems import BadInput
from planner.wording import listing

OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command("import")
@click.argument("files", nargs=-1, type=click.File("rb"))
@click.option(
    "--output", "-o", type=OUTPUT, help="Replace this file in one step, and only on success. It may be one of FILES."
)
@click.option(
    "--airflow-url", help="Also read a live Airflow, with AIRFLOW_API_TOKEN or AIRFLOW_USERNAME and AIRFLOW_PASSWORD."
)
@click.option("--airflow-version", help="The version to use, whatever the sources say.")
@click.option(
    "--history-days", type=click.IntRange(0, 3650), default=30, show_default=True, help="Live history to read."
)
@click.option("--save-history", type=OUTPUT, help="Write the history that was read to this CSV file.")
@click.option("--relearn", is_flag=True, help="Replace stated durations, widths and failure rates with history's.")
@click.option("--allow-removals", is_flag=True, help="Go on even if most of the plan's DAGs or tasks would be removed.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["yaml", "json", "pools"]),
    help="Default yaml, or json for an --output that ends in .json. `pools` is for `airflow pools import`.",
)
def import_(
    files: tuple[BinaryIO, ...],
    output: Path | None,
    airflow_url: str | None,
    airflow_version: str | None,
    history_days: int,
    save_history: Path | None,
    relearn: bool,
    allow_removals: bool,
    form: str | None,
) -> None:
    """Make one plan of FILES and a live Airflow."""
    from planner.cli import importing, overwriting
    from planner.cli.overwriting import Written
    from planner.history import attempts

    if not files and not airflow_url:
        raise click.UsageError("Give at least one file, or --airflow-url.")
    if output and save_history and output.resolve() == save_history.resolve():
        raise click.UsageError("--output and --save-history name the same file.")
    _refuse_if_emptied(files)
    intake = importing.read_all(files, airflow_url, airflow_version, history_days)
    if relearn and not intake.with_attempts:
        raise click.UsageError("--relearn needs history. Give a history file, or --airflow-url.")
    intake.relearn = relearn
    form = form or _format_for(output)
    written = Written.POOLS if form == "pools" else Written.PLAN
    if output:
        overwriting.refuse_another_kind(output, written, files, intake.files)
    if save_history:
        overwriting.refuse_another_kind(save_history, Written.HISTORY, files, intake.files)
    result = importing.combine(intake)
    if not allow_removals:
        importing.refuse_mass_removal(intake, result)
        if output and written is Written.PLAN:
            overwriting.refuse_losing_a_plan(output, files, result.settled.stated)
    importing.print_remarks(result)
    content = _formatted(importing.as_stated(result), form)
    writers = {output or Path("-"): lambda file: file.write(content)}
    if save_history:
        history = attempts.to_csv(attempts.none() if result.history is None else result.history)
        writers = {save_history: history.write_csv} | writers
    for file in files:
        file.close()  # Windows cannot replace a file that is open.
    write_all(writers)


def _format_for(output: Path | None) -> str:
    return "json" if output and output.suffix.lower() == ".json" else "yaml"


def _refuse_if_emptied(files: Sequence[BinaryIO]) -> None:
    for file in files:
        with suppress(OSError, ValueError):  # Either may be no file at all.
            if file.seekable() and os.path.sameopenfile(file.fileno(), sys.stdout.fileno()):
                raise BadInput.because(
                    "The output is redirected to this input, and `>` empties a file before Slotwise starts. "
                    f"Get it back from version control, then use --output {file.name}."
                ).in_file(file.name)


def _formatted(document: dict[str, Any], form: str) -> bytes:
    from planner.cli.importing import print_notes
    from planner.plan.write import to_yaml
    from planner.sources.pools import for_airflow

    if form == "yaml":
        return to_yaml(document).encode()
    if form == "pools":
        document = for_airflow(document.get("pools", ()))
        if blank := [name for name, pool in document.items() if not pool["description"]]:
            note = f"The plan has no description for {listing(blank)}. Importing this clears any that Airflow has."
            print_notes("Pools", [note])
    return to_json(document, indent=2, ensure_ascii=True) + b"\n"
