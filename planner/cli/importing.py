"""`slotwise import`: merge files and a live Airflow into one plan."""

import io
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import click
import polars as pl

from planner.cli.common import progress
from planner.history import attempts
from planner.plan.parts import KINDS, OWN_SETTINGS, SETTINGS, split, with_defaults
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.plan.write import to_document
from planner.sources.airflow.client import AirflowError, Client, Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from planner.sources.files import Upload, history_of, read_files
from planner.sources.fragment import Fragment, open_questions
from planner.sources.merge import Merged, blank, merge


def upload_of(file: BinaryIO) -> Upload:
    return Upload(file.name, file if file.seekable() else io.BytesIO(file.read()))


def merged_plan(
    files: Sequence[BinaryIO], url: str | None, version: str | None, history_days: int, history_out: BinaryIO | None
) -> Merged:
    read = read_files(list(map(upload_of, files)))
    base = split(read.plan) if read.plan else blank(Plan().name)
    live = [_read_live(url, history_days, [key for kind, key in base if kind == "pool"])] if url else []
    fragments = read.fragments(version, live[0].settings["version"] if live else None) + live
    if version and live:
        del live[0].settings["version"]
    history = history_of(fragments)
    merged = merge(base, fragments, history, {})
    if history_out:
        attempts.to_csv(attempts.none() if history is None else history).write_csv(history_out)
    return merged


@contextmanager
def live_airflow(url: str) -> Iterator[Client]:
    credentials = Credentials(
        *(os.environ.get(f"AIRFLOW_{name}", "") for name in ("API_TOKEN", "USERNAME", "PASSWORD"))
    )
    try:
        with connect(url, credentials) as client:
            yield client
    except AirflowError as error:
        raise BadInput.because(str(error)) from None
    finally:
        progress(1, "")


def _read_live(url: str, history_days: int, pools: list[str]) -> Fragment:
    with live_airflow(url) as client:
        return read_deployment(client, time.time() - history_days * 86400 if history_days else None, progress, pools)


def read_history(file: BinaryIO) -> pl.DataFrame:
    read = read_files([upload_of(file)])
    if (history := history_of(read.ready)) is None:
        raise BadInput.because("This is not a history file.").in_file(file.name)
    return history


def learnt_from(history: pl.DataFrame, plan: Plan) -> Plan:
    """The plan with its blank durations, widths and failure rates filled in."""
    return merge(split(plan), [], history, {}).plan if plan.dags else plan


def print_remarks(merged: Merged) -> None:
    kinds = {fragment.kind for fragment in merged.fragments}
    for fragment in merged.fragments:
        unknown = open_questions(fragment.unknown, kinds, merged.parts[SETTINGS])
        remarks = [*fragment.notes, *(f"Unknown: {what}. {how}" for what, how in unknown.items())]
        if remarks:
            click.secho(fragment.title, bold=True, err=True)
        for remark in remarks:
            click.echo(f"  {remark if remark.isprintable() else repr(remark)}", err=True)


def as_stated(merged: Merged) -> dict[str, Any]:
    """Settings, pools and workers keep values that a source stated even where they equal the default."""

    def stated(kind: str, data: dict[str, Any]) -> dict[str, Any]:
        return {field: value for field, value in with_defaults(kind, data).items() if field in data}

    document = to_document(merged.plan)
    settings = stated("settings", merged.parts[SETTINGS])
    lists = {
        KINDS[kind].plural: [stated(kind, data) for ref, data in merged.parts.items() if ref[0] == kind]
        for kind in ("pool", "worker")
        if KINDS[kind].plural in document
    }
    start = {key: document.pop(key) for key in ("version", "name", "partial") if key in document}
    return (
        start
        | {"airflow": {}}
        | document
        | lists
        | {"airflow": {k: v for k, v in settings.items() if k not in OWN_SETTINGS}}
    )
