"""Lay files and a live Airflow over each other, for the commands that keep no database."""

import io
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import click
import polars as pl

from planner.cli.common import progress
from planner.layers.layer import Layer, Stack, dag_of
from planner.layers.losses import mass_removal
from planner.layers.overlay import levels_of, resolve
from planner.layers.questions import open_questions
from planner.layers.relearning import settle_change
from planner.layers.settle import Settled
from planner.plan.parts import KINDS, OWN_SETTINGS, SETTINGS, Data, describe, split, with_defaults
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.plan.write import to_document
from planner.sources.airflow.client import AirflowError, Credentials, connect
from planner.sources.airflow.deployment import LiveReading, read_deployment
from planner.sources.contradictions import note_contradictions
from planner.sources.files import Files, Upload, read_files
from planner.sources.intake import Intake, blank_stack, lay, lay_history, lay_plan_file
from planner.sources.plan_files import combined
from planner.wording import listing

# No source but a table gives these, so a plan file is where they live.
ONLY_TYPED = (
    "deadline",
    "triggered_at",
    "duration",
    "waits_for",
    "requires",
    "uses",
    "retry_on",
    "provides",
    "startup",
)


@dataclass
class Combined:
    plan: Plan
    settled: Settled
    stack: Stack
    read: list[Layer]
    history: pl.DataFrame | None


def upload_of(file: BinaryIO) -> Upload:
    return Upload(file.name, file if file.seekable() else io.BytesIO(file.read()))


def combine(intake: Intake) -> Combined:
    stack, history = blank_stack(Plan().name), intake.take_attempts()
    read = lay(stack, intake, history)
    in_files = combined(intake.files.plans) if intake.files.plans else {}
    # What the sources say otherwise than the plan files has changed since those were written.
    settled = settle_change(stack, Settled(in_files, {}))
    return Combined(settled.plan(in_files), settled, stack, read, history)


def read_all(files: Sequence[BinaryIO], url: str | None, version: str | None, history_days: int) -> Intake:
    read = read_files(list(map(upload_of, files)))
    return Intake(read, _read_live(url, history_days, read) if url else None, version)


def credentials_from_environment() -> Credentials:
    return Credentials(*(os.environ.get(f"AIRFLOW_{name}", "") for name in ("API_TOKEN", "USERNAME", "PASSWORD")))


def _read_live(url: str, history_days: int, files: Files) -> LiveReading:
    pools = [pool.name for file in files.plans for pool in file.plan.pools or ()]
    since = time.time() - history_days * 86400 if history_days else None
    try:
        with connect(url, credentials_from_environment()) as client:
            return read_deployment(client, since, progress, pools)
    except AirflowError as error:
        raise BadInput.because(str(error)) from None
    finally:
        progress(1, "")


def refuse_mass_removal(intake: Intake, result: Combined) -> None:
    if intake.live and intake.files.plans:
        removal = mass_removal(combined(intake.files.plans), result.settled.stated, is_first_sync=True)
        if removal:
            raise BadInput.because(f"{removal} Nothing was written. If they are really gone, add --allow-removals.")


def read_history(file: BinaryIO) -> pl.DataFrame:
    history = Intake(read_files([upload_of(file)])).take_attempts()
    if history is None:
        raise BadInput.because("This is not a history file.").in_file(file.name)
    return history


def learnt_from(history: pl.DataFrame, plan: Plan) -> Plan:
    """The plan with what history teaches filled in."""
    if not plan.dags:
        return plan
    stack = Stack()
    parts = split(plan)
    lay_plan_file(stack, parts)
    learnt = lay_history(stack, history)
    learnt.notes.clear()  # The others are about importing it.
    note_contradictions(stack, [learnt], parts)
    print_notes(learnt.title, learnt.notes)
    return settle_change(stack, Settled({}, {})).plan()


def print_remarks(result: Combined) -> None:
    for layer in result.read:
        unknown = open_questions(layer, result.stack)
        print_notes(layer.title, [*layer.notes, *(f"Unknown: {what}. {how}" for what, how in unknown.items())])
    print_notes("Plan file", _left_behind(result))


def print_notes(title: str, notes: list[str]) -> None:
    if notes:
        click.secho(title, bold=True, err=True)
    for note in notes:
        click.echo(f"  {note if note.isprintable() else repr(note)}", err=True)


def _left_behind(result: Combined) -> list[str]:
    """A stored plan keeps typed values for a DAG that is away. A file has no place for them."""
    stack, remaining = result.stack, result.settled.stated
    typed = levels_of(Stack(held=stack.held, overruled=stack.overruled))
    lost: dict[str, set[str]] = defaultdict(set)
    for ref in stack.held.parts.keys() - remaining.keys():
        if names := resolve(ref, typed).values.keys() & ONLY_TYPED:
            with_its_dag = dag_of(ref) and ("dag", dag_of(ref)) not in remaining
            lost[describe(("dag", dag_of(ref)) if with_its_dag else ref)].update(names)
    return [
        f"The {what} is gone, and with it: {listing(sorted(names), most=9)}. Keep the old file if it may return."
        for what, names in sorted(lost.items())
    ]


def as_stated(result: Combined) -> dict[str, Any]:
    """Settings, pools and workers keep values that a source stated even where they equal the default."""
    parts, document = result.settled.stated, to_document(result.plan)

    def stated(kind: str, data: Data) -> Data:
        return {field: value for field, value in with_defaults(kind, data).items() if field in data}

    settings = {name: value for name, value in stated("settings", parts[SETTINGS]).items() if name not in OWN_SETTINGS}
    start = {key: document.pop(key) for key in ("version", "name", "partial") if key in document}
    for kind in ("pool", "worker"):
        plural = KINDS[kind].plural
        if plural in document:
            document[plural] = [stated(kind, parts[kind, entry["name"]]) for entry in document[plural]]
    for dag in document.get("dags", ()):
        for task in dag.get("tasks", ()):
            if parts["task", f"{dag['dag_id']}/{task['task_id']}"].get("map_count") == 1:
                task["map_count"] = 1  # Without it, the next import would learn a width.
    document.pop("airflow", None)
    return start | {"airflow": settings} | document
