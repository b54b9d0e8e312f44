"""Finding the table in a CSV file or a workbook, however it was saved."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from planner.history.attempts import TIMES, WITH_REGIONS
from planner.plan.parts import KINDS
from planner.plan.problems import BadInput
from planner.wording import listing

SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 30
LARGEST_WORKBOOK = 200 * 2**20
MOST_CELLS = 20_000_000
SHARED_ALIASES = {"dag": "dag_id", "task": "task_id", "dag_name": "dag_id", "task_name": "task_id"}
ALIASES = {
    "history": {
        **dict.fromkeys(("scheduled_dttm", "scheduled_when", "scheduled"), "scheduled_at"),
        **dict.fromkeys(("queued_dttm", "queued_when", "queued"), "queued_at"),
        **dict.fromkeys(("start_date", "started"), "started_at"),
        **dict.fromkeys(("end_date", "ended"), "ended_at"),
        "dag_run_id": "run_id",
        "try": "try_number",
    },
    "task": {
        "slots": "pool_slots",
        "priority": "priority_weight",
        "upstream_task_ids": "upstream",
        "team": "team_name",
        "datasets": "assets",
        "trigger_dag_id": "triggers",
    },
    "pool": {
        **dict.fromkeys(("pool", "pool_name"), "name"),
        **dict.fromkeys(("pool_slots", "pool_slot", "size"), "slots"),
        "team": "team_name",
    },
    "worker": {
        **dict.fromkeys(("worker", "worker_name", "group", "worker_group"), "name"),
        "queue": "queues",
        "worker_concurrency": "concurrency",
        "min_replicas": "replicas",
    },
}
FIELDS = {kind: {field.name for field in fields(KINDS[kind].schema)} for kind in ("task", "pool", "worker")}
# A table of tasks may give these of each task's DAG.
DAG_COLUMNS = ("dag_id", "owner", "schedule", "max_active_runs", "max_active_tasks", "team_name", "assets", "paused")
FIELDS["task"] |= {*DAG_COLUMNS, "duration_p95"}
FIELDS["history"] = {*WITH_REGIONS, "working_set", "operator"}
# A table that is not of tasks or attempts is of the first kind for which it has a column from each set.
SIGNATURES: dict[str, list[set[str]]] = {
    "pool": [{"name"}, {"slots"}],
    "worker": [{"name"}, {"queues", "concurrency"}],
}
# Tasks and attempts share most columns, dates among them. These say that each row is about one run,
OF_ONE_RUN = {"run_id", "try_number", "map_index", "region_index", "execution_date", "logical_date"}
# and these are in no export of attempts.
OF_TASKS_ONLY = FIELDS["task"] - FIELDS["history"] - {"duration", "priority_weight", "executor", "owner", "team_name"}
DATES_OF_A_TASK = {"start_date", "end_date"}


@dataclass
class Header:
    kind: str
    columns: dict[str, int]
    ignored: list[str]
    width: int
    row: int  # Counted from 1.
    separator: str = ","


def _key(title: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", title)
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def _named(keys: list[str], kind: str) -> list[str]:
    """A column under our own name beats one under an alias: Airflow's run also has a start_date."""
    names = []
    for key in keys:
        name = ALIASES[kind].get(key, key)
        names.append(key if name in keys else name)
    return names


def find_header(rows: Iterable[list[str]]) -> Header | None:
    for number, row in enumerate(islice(rows, HEADER_SEARCH_ROWS), 1):
        keys = [SHARED_ALIASES.get(_key(cell), _key(cell)) for cell in row]
        kind = _kind_of(keys, has_task_id="task_id" in map(_key, row))
        if kind is None:
            continue
        named = _named(keys, kind)
        used = [key for key in named if key in FIELDS[kind]]
        for key in used:
            if used.count(key) > 1:
                raise BadInput.because(f"Two columns stand for {key}. Remove one.", line=number)
        if kind in ("history", "task"):
            _refuse_if_incomplete(kind, used, number)
        ignored = [cell.strip() for cell, key in zip(row, named, strict=True) if key and key not in used]
        return Header(kind, {key: named.index(key) for key in used}, ignored, len(row), number)
    return None


def _kind_of(keys: list[str], has_task_id: bool) -> str | None:
    """What the row is the header of, even if it lacks a column that this kind needs."""
    other_kind = None
    for kind, signature in SIGNATURES.items():
        if other_kind is None and all(options.intersection(_named(keys, kind)) for options in signature):
            other_kind = kind
    task_columns = FIELDS["task"].intersection(_named(keys, "task")) - {"dag_id", "task_id"}
    if "dag_id" in keys and "task_id" in keys:
        return "history" if _is_history(keys, task_columns) else "task"
    # History and tasks have a pool and its slots too, so without this they would pass for a table of pools.
    columns = set(_named(keys, "history"))
    is_of_attempts = columns & OF_ONE_RUN or ("task_id" in keys and columns.intersection(TIMES))
    if is_of_attempts and (other_kind or "task_id" in keys) and _is_history(keys, task_columns):
        return "history"
    if has_task_id and task_columns:
        return "task"
    return other_kind


def _is_history(keys: list[str], task_columns: set[str]) -> bool:
    columns = set(_named(keys, "history"))
    if "run_id" in columns:
        return True
    if task_columns & OF_TASKS_ONLY:
        return False
    if columns & OF_ONE_RUN:
        return True
    times = columns.intersection(TIMES)
    if times.difference(_named([key for key in keys if key in DATES_OF_A_TASK], "history")):
        return True
    # A task has a start_date and an end_date of its own, but no state.
    return bool(times) and ("state" in columns or (len(times) == 2 and not task_columns))


def _refuse_if_incomplete(kind: str, columns: list[str], line: int) -> None:
    missing = [name for name in ("dag_id", "task_id") if name not in columns]
    if kind == "history" and set(columns).isdisjoint(TIMES):
        missing.append("a time such as queued_at or started_at")
    if missing:
        what = "history" if kind == "history" else "a table of tasks"
        raise BadInput.because(f"This looks like {what}, but it has no column for {listing(missing)}.", line=line)


def find_csv_header(start: str) -> Header | None:
    lines = io.StringIO(start, newline=None).readlines()[:HEADER_SEARCH_ROWS]
    for separator in SEPARATORS:
        header = find_header(_cells_of(line, separator) for line in lines)
        if header:
            header.separator = separator
            return header
    return None


def _cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:20_000]], delimiter=separator, skipinitialspace=True), [])


def csv_rows(content: str, header: Header) -> list[list[str]]:
    lines = io.StringIO(content, newline=None).readlines()
    # Spaces after separators are typing style if the header has them too. Otherwise they belong to the values.
    padded = f"{header.separator} " in lines[header.row - 1]
    reader = csv.reader(lines[header.row :], delimiter=header.separator, skipinitialspace=padded, strict=not padded)
    try:
        return list(reader)
    except csv.Error as error:
        raise BadInput.because(f"This is not valid CSV: {error}.", line=header.row + reader.line_num) from None


def is_workbook(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def sheets(stream: IO[bytes]) -> Iterator[tuple[str, list[list[str]]]]:
    try:
        _refuse_if_huge(stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            yield name, [[_as_text(cell) for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BadInput.because(f"This cannot be read as an XLSX workbook: {error}.") from None


def _refuse_if_huge(stream: IO[bytes]) -> None:
    """A sheet is read as a full grid, so one far-off cell costs as much as all those before it."""
    archive = zipfile.ZipFile(stream)
    if sum(entry.file_size for entry in archive.infolist()) > LARGEST_WORKBOOK:
        raise BadInput.because(f"The workbook unpacks to more than the limit of {LARGEST_WORKBOOK // 2**20} MB.")
    if "xl/workbook.xml" not in archive.namelist():
        raise BadInput.because("This archive is not an XLSX workbook.")
    cells = 0
    for name in archive.namelist():
        if name.startswith("xl/") and name.endswith(".xml"):
            last_row = last_column = 1
            for column, row in re.findall(rb"""\br=["']([A-Za-z]{1,4})(\d{1,9})["'][^>]*(?<!/)>""", archive.read(name)):
                last_row = max(last_row, int(row))
                last_column = max(last_column, column[0] % 32 * 26 ** (len(column) - 1))
            cells += last_row * last_column
    if cells > MOST_CELLS:
        raise BadInput.because(f"The workbook spans more than the limit of {MOST_CELLS:,} cells.")


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)
