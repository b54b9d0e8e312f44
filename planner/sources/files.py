"""Recognise files by their content, and read them together."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from planner.layers.kinds import SourceKind
from planner.plan import schema, text
from planner.plan.problems import BadInput
from planner.sources import celery, compose, serialized, tables
from planner.sources.compose_services import ComposeFile
from planner.sources.config import Option, read_ini
from planner.sources.env_file import read_dotenv
from planner.sources.helm import ValuesFile
from planner.sources.helm_values import find_values, is_bitnami
from planner.sources.history_file import history_in_file, history_in_rows, start_of
from planner.sources.history_rows import HistoryFile
from planner.sources.loose import mapping
from planner.sources.part_tables import read_table
from planner.sources.plan_files import PlanFile
from planner.sources.pools import read_pools
from planner.sources.reading import Reading
from planner.wording import listing

LOG_LINE = re.compile(
    r"\A(?:(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:|/\S+\.py:\d+|\s*warnings\.warn|\s*$)[^\n]*\n)+", re.MULTILINE
)
INI_SECTION = re.compile(r"\A(?:[ \t]*(?:[#;][^\n]*)?\r?\n)*[ \t]*\[[A-Za-z][\w.]*\][ \t]*\r?$", re.MULTILINE)
ASSIGNMENT = re.compile(r"\A(?:[ \t]*(?:#[^\n]*)?\r?\n)*[ \t]*(?:export +)?[A-Za-z_]\w* *=")
PLAN_KEYS = {"version", "name", "partial", "airflow", "pools", "workers", "dags", "backfills", "dependencies"}
PLAN_KEYS |= {"waivers", "alert_overrides", "incidents", "false_pages_per_week"}
NOT_RECOGNISED = (
    "This is none of the files that Slotwise reads: a plan, pools JSON, airflow.cfg, .env, Compose or Helm values, "
    "Celery inspection output, serialized_dag rows, or a table with a header row of pools (name, slots), workers "
    "(name, queues), tasks (dag_id, task_id) or history."
)
PYTHON = "Slotwise does not read Python. Give it the DAGs from a live Airflow, as serialized_dag rows or as a table."


@dataclass
class Upload:
    name: str
    stream: IO[bytes]


@dataclass
class Files:
    """Files by kind, each with its name. Only those that are `ready` can be understood without the others."""

    count: int = 0
    plans: list[PlanFile] = field(default_factory=list)
    configs: list[tuple[str, dict[Option, str]]] = field(default_factory=list)
    environments: list[tuple[str, dict[str, str | None]]] = field(default_factory=list)
    compose: list[ComposeFile] = field(default_factory=list)
    helm: list[ValuesFile] = field(default_factory=list)
    inspections: list[tuple[str, celery.Workers]] = field(default_factory=list)
    ready: list[Reading] = field(default_factory=list)

    @property
    def has_sources(self) -> bool:
        return any([self.configs, self.environments, self.compose, self.helm, self.inspections, self.ready])

    @property
    def plan_names(self) -> list[str]:
        """Files with no name are parts of any plan."""
        return list(dict.fromkeys(file.plan.name for file in self.plans if file.has_a_name))

    @property
    def plan_name(self) -> str | None:
        if len(self.plan_names) > 1:
            raise BadInput.because(f"These are different plans: {listing(self.plan_names)}. Import one at a time.")
        return next(iter(self.plan_names), schema.Plan().name) if self.plans else None


@contextmanager
def reading_file(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise error.in_file(name) from None


def read_files(uploads: list[Upload]) -> Files:
    files, problems = Files(len(uploads)), []
    names: Counter[str] = Counter()
    for upload in uploads:
        names[upload.name] += 1
        if names[upload.name] > 1:  # They are from different folders, and must not replace each other.
            upload = Upload(f"{upload.name} ({names[upload.name]})", upload.stream)
        try:
            with reading_file(upload.name):
                _read(upload, files)
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(problems)
    return files


def _read(upload: Upload, files: Files) -> None:
    name, stream = upload.name, upload.stream
    if name.lower().endswith(".py"):
        raise BadInput.because(PYTHON)
    magic = stream.read(8)
    stream.seek(0)
    if tables.is_workbook(magic):
        return _read_workbook(upload, files)
    start = start_of(stream)[0]
    header = None if re.match(r'\s*(\{|\[\s*[{"])', start) else tables.find_csv_header(_without_structure(start))
    if header and header.kind == "history":
        return files.ready.append(_history_reading(name, history_in_file(stream)))
    content = text.decode(stream.read(text.MAX_BYTES + 1))
    if header:
        return files.ready.append(read_table(name, header, tables.csv_rows(content, header)))
    # Log lines are blanked, not cut, so that line numbers stay true.
    body = LOG_LINE.sub(lambda found: "\n" * found[0].count("\n"), content + "\n")
    if (
        body.strip() in ("{}", "[]", "null")
        or celery.NO_REPLY.search(body[:2000] + body[-2000:])
        or (content.strip() and not body.strip())
    ):
        files.inspections.append((name, {}))
    elif not body.strip():
        raise BadInput.because("The file is empty. If it is the output of an inspection, no worker replied.")
    elif INI_SECTION.match(body):
        files.configs.append((name, read_ini(body)))
    elif ASSIGNMENT.match(body):
        files.environments.append((name, read_dotenv(body)))
    else:
        _read_document(name, _load(body), body, files)


def _without_structure(start: str) -> str:
    """A line of YAML such as `- {name: a, slots: 1}` or `[name, slots]` is not a header."""
    return re.sub(r"(?m)^.*(: |[{\[]).*$", "", start[:200_000])


def _load(body: str) -> Any:
    lines = body.strip().split("\n", 2)
    if len(lines) > 1 and all(line.startswith("{") and line.rstrip().endswith("}") for line in lines[:2]):
        with suppress(ValueError, RecursionError):  # One JSON row on each line, as psql prints them.
            return [json.loads(line) for line in body.split("\n") if line.strip()]
    return text.load(body)


def _read_document(name: str, document: Any, source: str, files: Files) -> None:
    if (workers := celery.workers_in(document)) is not None:
        files.inspections.append((name, workers))
    elif serialized.recognises(document):
        files.ready.append(serialized.read_serialized(name, document))
    elif compose.recognises(document):
        files.compose.append(ComposeFile(name, document))
    elif pools := read_pools(name, document):
        files.ready.append(pools)
    elif not _is_plan(document) and is_bitnami(document):
        raise BadInput.because(
            "These are values for Bitnami's chart, which Slotwise does not read. Import the output of "
            "`airflow config list` and `celery inspect active_queues --json`."
        )
    elif not _is_plan(document) and find_values(document):
        files.helm.append(ValuesFile.of(name, document))
    elif mapping(document, "airflow").keys() & {"connections", "variables"}:
        files.ready.append(Reading(SourceKind.ASTRONOMER, name, notes=["It lists no pools."]))
    elif not mapping(document).keys() & PLAN_KEYS:
        raise BadInput.because(NOT_RECOGNISED)
    else:
        files.plans.append(PlanFile.of(name, document, source, is_alone=files.count == 1))


def _is_plan(document: Any) -> bool:
    return any(isinstance(mapping(document).get(key), list) for key in ("dags", "pools", "workers"))


def _read_workbook(upload: Upload, files: Files) -> None:
    found = 0
    for sheet, rows in tables.sheets(upload.stream):
        with reading_file(name := f"{upload.name}, sheet {sheet}"):
            if header := tables.find_header(rows):
                found += 1
                if header.kind == "history":
                    files.ready.append(_history_reading(name, history_in_rows(header, rows[header.row :])))
                else:
                    files.ready.append(read_table(name, header, rows[header.row :]))
    if not found:
        raise BadInput.because(NOT_RECOGNISED)


def _history_reading(name: str, history: HistoryFile) -> Reading:
    rows = history.attempts
    if rows.is_empty():
        raise BadInput.because("The history holds no attempt that waited or ran.")
    return Reading(
        SourceKind.HISTORY_FILE, name, attempts=rows, notes=[f"It holds {len(rows):,} attempts.", *history.notes()]
    )
