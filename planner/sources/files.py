"""Recognise files by their content, and read them together."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

import polars as pl

from planner.history import attempts
from planner.plan import schema, text
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate_text
from planner.sources import celery, compose, helm, serialized, tables
from planner.sources.config import Config, config_fragment, read_ini
from planner.sources.fragment import Fragment
from planner.sources.history_file import history_in_file, history_in_rows, start_of
from planner.sources.history_rows import HistoryFile
from planner.sources.loose import mapping
from planner.sources.part_tables import read_table
from planner.sources.pools import read_pools
from planner.wording import count

LOG_LINE = re.compile(
    r"\A(?:(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:|/\S+\.py:\d+|\s*warnings\.warn|\s*$)[^\n]*\n)+", re.MULTILINE
)
INI_SECTION = re.compile(r"\A(?:[ \t]*(?:[#;][^\n]*)?\r?\n)*[ \t]*\[[A-Za-z][\w.]*\][ \t]*\r?$", re.MULTILINE)
ASSIGNMENT = re.compile(r"\A(?:[ \t]*(?:#[^\n]*)?\r?\n)*[ \t]*(?:export +)?[A-Za-z_]\w* *=")
PLAN_KEYS = {"version", "name", "partial", "airflow", "pools", "workers", "dags", "backfills", "dependencies"}
NOT_RECOGNISED = (
    "This is none of the files that Slotwise reads: a plan, pools JSON, airflow.cfg, .env, Compose or Helm values, "
    "Celery inspection output, serialized_dag rows, or a table with a header row of pools (name, slots), workers "
    "(name, queues), tasks (dag_id, task_id) or history."
)


@dataclass
class Upload:
    name: str
    stream: IO[bytes]


@dataclass
class Files:
    """Files by kind. Some cannot be understood until all are in: Compose takes its variables from .env."""

    plan: schema.Plan | None = None
    pending: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    ready: list[Fragment] = field(default_factory=list)

    def fragments(self, version: str | None = None, plan_version: str | None = None) -> list[Fragment]:
        """The weakest source comes first: defaults in files, then deployment, then what is really running."""
        found, base = [], Config()
        variables = {name: value for own in self.pending["env"].values() for name, value in own.items()}
        chosen = [Fragment("Chosen version", "", settings={"version": version})] if version else []
        in_files = [f.settings.get("version") for f in self._deployments(variables, base, None)]
        version = next(
            filter(None, [version, *in_files, self.plan.airflow.version if self.plan else None, plan_version]), None
        )
        for kind, label in (("cfg", "airflow.cfg"), ("env", "Environment")):
            for name, options in self.pending[kind].items():
                with _reading(name):
                    config = (Config.of if kind == "cfg" else Config.of_environment)(options, version)
                    if config.values or kind == "cfg" or not self.pending["compose"]:
                        found.append(config_fragment(label, name, config, version))
                    base |= config if kind == "cfg" else Config()
        found += self._deployments(variables, base, version)
        found += self.ready
        if inspections := self.pending["celery"]:
            found.append(celery.read_inspections(", ".join(inspections), list(inspections.values())))
        return found + chosen

    def _deployments(self, variables: dict[str, Any], base: Config, version: str | None) -> Iterator[Fragment]:
        for kind in ("compose", "helm"):
            if documents := self.pending[kind]:
                with _reading(names := ", ".join(documents)):
                    if kind == "helm":
                        yield helm.read_helm(names, list(documents.values()), base, version)
                    else:
                        yield compose.read_compose(names, list(documents.values()), variables, base, version)

    def hold(self, kind: str, name: str, content: Any) -> None:
        self.pending[kind][name + " (again)" * (name in self.pending[kind])] = content


def history_of(fragments: list[Fragment]) -> pl.DataFrame | None:
    """Each source is laid over those before it, and gets a note of the rows in which they disagree."""
    whole = None
    for fragment in fragments:
        if fragment.attempts is None:
            continue
        merged = attempts.overlay(attempts.none() if whole is None else whole, fragment.attempts)
        whole = merged.attempts
        if merged.replaced:
            fragment.notes.append(
                f"It updates {count(merged.replaced, 'attempt')} of an earlier file with other values."
            )
        if merged.outdated:
            fragment.notes.append(f"It is out of date on {count(merged.outdated, 'attempt')} that an earlier file has.")
    return whole


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise error.in_file(name) from None
    except (AttributeError, TypeError, ValueError):
        # Other tools' formats have no schema to check against. The cause is left out: it may quote a secret.
        raise BadInput([Problem("A value in it is not of the type that this kind of file has.", file=name)]) from None


def read_files(uploads: list[Upload]) -> Files:
    files, problems = Files(), []
    for upload in uploads:
        try:
            with _reading(upload.name):
                _read(upload, files)
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(problems)
    return files


def _read(upload: Upload, files: Files) -> None:
    name, stream = upload.name, upload.stream
    magic = stream.read(8)
    stream.seek(0)
    if tables.is_workbook(magic):
        return _read_workbook(upload, files)
    start = start_of(stream)[0]
    header = None if re.match(r'\s*(\{|\[\s*[{"])', start) else tables.find_csv_header(_without_structure(start))
    if header and header.kind == "history":
        return files.ready.append(_history_fragment(name, history_in_file(stream)))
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
        files.hold("celery", name, {})
    elif not body.strip():
        raise BadInput.because("The file is empty. If it is the output of an inspection, no worker replied.")
    elif INI_SECTION.match(body):
        files.hold("cfg", name, read_ini(body))
    elif ASSIGNMENT.match(body):
        files.hold("env", name, compose.read_dotenv(body))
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
        files.hold("celery", name, workers)
    elif serialized.recognises(document):
        files.ready.insert(0, serialized.read_serialized(name, document))
    elif compose.recognises(document):
        files.hold("compose", name, document)
    elif pools := read_pools(name, document):
        files.ready.append(pools)
    elif not _is_plan(document) and helm.find_values(document):
        files.hold("helm", name, document)
    elif mapping(document, "airflow").keys() & {"connections", "variables"}:
        files.ready.append(Fragment("Astronomer settings", name, notes=["It lists no pools."]))
    elif not mapping(document).keys() & PLAN_KEYS:
        raise BadInput.because(NOT_RECOGNISED)
    elif files.plan:
        raise BadInput.because("This is a second plan file. Import one at a time.")
    else:
        files.plan = validate_text(document, source)


def _is_plan(document: Any) -> bool:
    return any(isinstance(mapping(document).get(key), list) for key in ("dags", "pools", "workers"))


def _read_workbook(upload: Upload, files: Files) -> None:
    found = 0
    for sheet, rows in tables.sheets(upload.stream):
        with _reading(name := f"{upload.name}, sheet {sheet}"):
            if header := tables.find_header(rows):
                found += 1
                if header.kind == "history":
                    files.ready.append(_history_fragment(name, history_in_rows(header, rows[header.row :])))
                else:
                    files.ready.append(read_table(name, header, rows[header.row :]))
    if not found:
        raise BadInput.because(NOT_RECOGNISED)


def _history_fragment(name: str, history: HistoryFile) -> Fragment:
    rows = history.attempts
    if rows.is_empty():
        raise BadInput.because("The history holds no attempt that waited or ran.")
    return Fragment("History file", name, attempts=rows, notes=[f"It holds {len(rows):,} attempts.", *history.notes()])
