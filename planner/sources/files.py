"""Recognise files by their content, and read them together."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from planner.layers.kinds import SourceKind
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.sources import celery, compose, helm_charts, pools, serialized, tables
from planner.sources.compose_services import ComposeFile, EnvFile
from planner.sources.config import Option, read_ini
from planner.sources.contents import Contents
from planner.sources.env_file import read_dotenv
from planner.sources.helm_files import ValuesFile
from planner.sources.history_file import history_in_file, history_in_rows
from planner.sources.history_rows import HistoryFile
from planner.sources.loose import mapping
from planner.sources.part_tables import read_table
from planner.sources.plan_files import PlanFile
from planner.sources.reading import Reading
from planner.wording import listing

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
EMPTY = "The file is empty. If it is the output of an inspection, no worker replied."
BITNAMI = (
    "These are values for Bitnami's chart, which Slotwise does not read. Import the output of "
    "`airflow config list` and `celery inspect active_queues --json`."
)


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
    environments: list[EnvFile] = field(default_factory=list)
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
        if not self.plans:
            return None
        return self.plan_names[0] if self.plan_names else schema.Plan().name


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
        name = upload.name
        names[name] += 1
        if names[name] > 1:  # They are from different folders, and must not replace each other.
            name = f"{name} ({names[name]})"
        try:
            with reading_file(name):
                _read(Contents(name, upload.stream), files)
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(problems)
    return files


def _read(file: Contents, files: Files) -> None:
    for reader in READERS:
        if reader.recognises(file):
            reader.read(file, files)
            return
    raise BadInput.because(NOT_RECOGNISED)


@dataclass
class Reader:
    recognises: Callable[[Contents], object]
    read: Callable[[Contents, Files], None]


def _refuse(message: str) -> Callable[[Contents, Files], None]:
    def read(file: Contents, files: Files) -> None:
        raise BadInput.because(message)

    return read


def _as_layer(read_document: Callable[[str, Any], Reading]) -> Callable[[Contents, Files], None]:
    """For a YAML or JSON file that can be understood without the others."""

    def read(file: Contents, files: Files) -> None:
        files.ready.append(read_document(file.name, file.document))

    return read


def _read_workbook(file: Contents, files: Files) -> None:
    has_a_table = False
    for sheet, rows in tables.sheets(file.stream):
        name = f"{file.name}, sheet {sheet}"
        with reading_file(name):
            header = tables.find_header(rows)
            if header is None:
                continue
            has_a_table = True
            if header.kind == "history":
                files.ready.append(_history_reading(name, history_in_rows(header, rows[header.row :])))
            else:
                files.ready.append(read_table(name, header, rows[header.row :]))
    if not has_a_table:
        raise BadInput.because(NOT_RECOGNISED)


def _read_csv(file: Contents, files: Files) -> None:
    assert file.header is not None
    if file.header.kind == "history":
        files.ready.append(_history_reading(file.name, history_in_file(file.stream)))
    else:
        files.ready.append(read_table(file.name, file.header, tables.csv_rows(file.text, file.header)))


def _history_reading(name: str, history: HistoryFile) -> Reading:
    rows = history.attempts
    if rows.is_empty():
        raise BadInput.because("The history holds no attempt that waited or ran.")
    return Reading(
        SourceKind.HISTORY_FILE, name, attempts=rows, notes=[f"It holds {len(rows):,} attempts.", *history.notes()]
    )


def _is_failed_inspection(file: Contents) -> bool:
    body = file.body.strip()
    has_only_log_lines = bool(file.text.strip()) and not body
    if has_only_log_lines or body in ("{}", "[]", "null"):
        return True
    return bool(celery.NO_REPLY.search(body[:2000] + body[-2000:]))


def _read_failed_inspection(file: Contents, files: Files) -> None:
    files.inspections.append((file.name, {}))


def _read_inspection(file: Contents, files: Files) -> None:
    files.inspections.append((file.name, celery.workers_in(file.document)))


def _read_config(file: Contents, files: Files) -> None:
    files.configs.append((file.name, read_ini(file.body)))


def _read_env_file(file: Contents, files: Files) -> None:
    files.environments.append(EnvFile(file.name, read_dotenv(file.body)))


def _read_compose(file: Contents, files: Files) -> None:
    files.compose.append(ComposeFile(file.name, file.document))


def _read_helm_values(file: Contents, files: Files) -> None:
    files.helm.append(ValuesFile.of(file.name, file.document))


def _refuse_another_chart(file: Contents, files: Files) -> None:
    raise BadInput.because(
        f"These do not look like values for Airflow's chart, which has no "
        f"{listing(helm_charts.foreign_keys(file.document))}. If they are, add airflowVersion or executor."
    )


def _has_lists_of_a_plan(file: Contents) -> bool:
    return any(isinstance(mapping(file.document).get(key), list) for key in ("dags", "pools", "workers"))


def _is_astronomer_without_pools(file: Contents) -> bool:
    return not mapping(file.document, "airflow").keys().isdisjoint(("connections", "variables"))


def _read_plan(file: Contents, files: Files) -> None:
    files.plans.append(PlanFile.of(file.name, file.document, file.body, is_alone=files.count == 1))


# The first that recognises a file reads it. Those that need no YAML parser come first.
READERS = [
    Reader(lambda file: file.name.lower().endswith(".py"), _refuse(PYTHON)),
    Reader(lambda file: tables.is_workbook(file.first_bytes), _read_workbook),
    Reader(lambda file: file.header, _read_csv),
    Reader(_is_failed_inspection, _read_failed_inspection),
    Reader(lambda file: not file.body.strip(), _refuse(EMPTY)),
    Reader(lambda file: INI_SECTION.match(file.body), _read_config),
    Reader(lambda file: ASSIGNMENT.match(file.body), _read_env_file),
    Reader(lambda file: celery.recognises(file.document), _read_inspection),
    Reader(lambda file: serialized.recognises(file.document), _as_layer(serialized.read_serialized)),
    Reader(lambda file: compose.recognises(file.document), _read_compose),
    Reader(lambda file: pools.is_astronomer_settings(file.document), _as_layer(pools.read_astronomer_settings)),
    Reader(lambda file: pools.recognises(file.document), _as_layer(pools.read_pools)),
    Reader(_has_lists_of_a_plan, _read_plan),
    Reader(lambda file: helm_charts.is_bitnami(file.document), _refuse(BITNAMI)),
    Reader(lambda file: helm_charts.find_values(file.document), _read_helm_values),
    Reader(lambda file: helm_charts.has_components(file.document), _refuse_another_chart),
    Reader(_is_astronomer_without_pools, _as_layer(pools.read_astronomer_settings)),
    Reader(lambda file: mapping(file.document).keys() & PLAN_KEYS, _read_plan),
]
