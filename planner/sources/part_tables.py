"""Tables of pools, workers or tasks."""

import re
from dataclasses import replace

from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Place
from planner.plan import schema
from planner.plan.parts import KINDS, SETTINGS, Data, with_defaults
from planner.plan.problems import BadInput, Problem
from planner.sources.reading import Reading
from planner.sources.tables import DAG_COLUMNS, Header
from planner.wording import listing

TABLES = {"pool": SourceKind.POOL_TABLE, "worker": SourceKind.WORKER_TABLE, "task": SourceKind.TASK_TABLE}
NAMES = ("name", "dag_id", "task_id", "pool", "queue", "owner", "description", "team_name", "triggers", "assets")
EXACT = ("queue", "queues")
KEYWORDS = ("trigger_rule", "weight_rule", "sensor", "retry_style", "branch", "if_awaited_fails")
LISTS = ("upstream", "requires", "provides", "uses", "waits_for", "outlets", "not_modelled")
TIMED = ("duration", "duration_p95", "startup", "retry_delay", "max_retry_delay", "timeout", "execution_delta")
GROUPED = re.compile(r"\d{1,3}([.,]\d{3})+")


def read_table(name: str, header: Header, rows: list[list[str]]) -> Reading:
    reading = Reading(TABLES[header.kind], name)
    problems: list[Problem] = []
    lines: dict[str, int] = {}
    for line, row in enumerate(rows, header.row + 1):
        if not any(cell.strip() for cell in row):
            continue
        try:
            if any(cell.strip() for cell in row[header.width :]):
                raise BadInput.because("This row has more cells than the header. Quote a value that holds a separator.")
            key = _add(header.kind, _stated_in(row, header), reading)
            if lines.setdefault(key, line) != line:
                raise BadInput.because(f"{key!r} is already on line {lines[key]}.")
        except BadInput as error:
            problems += [replace(problem, line=line) for problem in error.problems]
    if problems or not lines:
        raise BadInput(problems or [Problem("The table has a header but no rows.", line=header.row)])
    if header.ignored:
        reading.notes.append(f"These columns were not used: {listing(header.ignored, most=10)}.")
    if ("pool", schema.DEFAULT_POOL) in reading.parts:
        reading.lists_every("pool")
    if header.kind != "task" and not reading.complete:
        plural = KINDS[header.kind].plural
        how = f"If they are, untick {plural} under Incomplete lists."
        reading.ask(f"Whether these are all the {plural}", how, Place(*SETTINGS, ALL_OF[header.kind]))
    return reading


def _stated_in(row: list[str], header: Header) -> Data:
    stated = {}
    for field, index in header.columns.items():
        if index < len(row) and row[index].strip():
            stated[field] = _typed(field, row[index])
    return stated


def _typed(field: str, cell: str) -> str | list[str]:
    if field == "queues":
        return re.split(r"[,;\n]", cell)
    value = cell if field in EXACT else cell.strip()
    if field in LISTS:
        return [item.strip() for item in re.split(r"[,;|\n]", value) if item.strip()]
    if field not in NAMES and GROUPED.fullmatch(value):
        raise BadInput.because(f"{value} could be a decimal or thousands. Write it without a separator.", (field,))
    if field == "name" and value.lower() in ("total", "totals", "sum"):
        raise BadInput.because("This looks like a row of totals. Remove it.", (field,))
    if field not in NAMES and re.fullmatch(r"\d(\.\d+)?E\+0\d", value):  # As spreadsheets can write a number.
        return f"{float(value):f}"
    if field in TIMED:
        return re.sub(r"^(\d+),(\d+)", r"\1.\2", value)
    if field in KEYWORDS:
        joiner = "-" if field == "retry_style" else "_"
        return re.sub(r"[ -]", joiner, value.lower())
    return value


def _checked(kind: str, stated: Data) -> Data:
    """Unlike a source that only adds to a part, a row must have every required field."""
    return {field: value for field, value in with_defaults(kind, stated).items() if field in stated}


def _add(kind: str, stated: Data, reading: Reading) -> str:
    prefix = ""
    if kind == "task":
        dag = _checked("dag", {field: stated.pop(field) for field in DAG_COLUMNS if field in stated})
        known = reading.parts.setdefault(("dag", dag["dag_id"]), {})
        for field, value in dag.items():
            if known.get(field, value) != value:
                raise BadInput.because(f"An earlier row gives {dag['dag_id']} another value.", (field,))
        known.update(dag)
        prefix = f"{dag['dag_id']}/"
        if p95 := stated.pop("duration_p95", None):
            stated["duration"] = {"median": stated.get("duration", p95), "p95": p95}
    part = _checked(kind, stated)
    key = prefix + KINDS[kind].key(part)
    reading.parts[kind, key] = part
    return key
