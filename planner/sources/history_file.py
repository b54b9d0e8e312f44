"""History files. They can be far larger than memory allows as text, so they are read in chunks."""

import io
from collections.abc import Callable, Iterator
from functools import cache
from typing import IO

import polars as pl
from polars import col

from planner.history import attempts
from planner.history.attempts import TIMES, WITH_REGIONS
from planner.plan import text
from planner.plan.problems import BadInput, Problem
from planner.plan.values import ID_PATTERN, NAME_PATTERN
from planner.sources import timestamps
from planner.sources.history_rows import LOOP_GATE, HistoryFile, as_attempts
from planner.sources.tables import Header, find_csv_header

CHUNK = 8 * 2**20
SAMPLE = 2**20
LARGEST_FILE = 4 * 2**30
MOST_ROWS = 20_000_000
NULLS = ["", "NULL", "null", "None", "none", "\\N", "NaT", "nan", "NaN", "N/A", "n/a", "-"]
NUMBERS = ("map_index", "try_number", "pool_slots", "region_index")
DEFAULTS = {"try_number": 1, "pool_slots": 1}
FLAGS = dict.fromkeys(("t", "true", "1", "1.0", "yes"), True) | dict.fromkeys(("f", "false", "0", "0.0", "no"), False)
READ_COLUMNS = pl.Schema({**WITH_REGIONS, "working_set": pl.Boolean()})
NO_REGION = "00000000-0000-0000-0000-000000000000"
MOST_PROBLEMS = 20


def start_of(stream: IO[bytes]) -> tuple[str, str]:
    """The first part of a file as text with plain line ends, and its encoding."""
    sample = stream.read(SAMPLE)
    stream.seek(0)
    if len(sample) == SAMPLE:  # Cut after a whole line, and at an even length for the sake of UTF-16.
        sample = sample[: (max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1) // 2 * 2]
    return io.StringIO(text.decode(sample), newline=None).read(), text.encoding_of(sample)


def history_in_file(stream: IO[bytes]) -> HistoryFile:
    start, encoding = start_of(stream)
    header = find_csv_header(start)
    if header is None or header.kind != "history":
        raise BadInput.because("No header row has dag_id, task_id and a time such as queued_at or started_at.")
    _check_columns(header)
    if stream.seek(0, io.SEEK_END) > LARGEST_FILE:
        raise BadInput.because(f"The file is larger than the limit of {LARGEST_FILE // 2**30} GB.")

    @cache
    def is_day_first() -> bool:
        position = stream.tell()
        try:
            return timestamps.day_comes_first(_chunks(stream, encoding, header.row))
        finally:
            stream.seek(position)

    padded = f"{header.separator} " in start.splitlines()[header.row - 1]
    frames, line, rows = [], header.row + 1, 0
    for chunk in _chunks(stream, encoding, header.row):
        cells = _cells(chunk, header, line, padded)
        frames.append(typed(cells, is_day_first))
        line += chunk.count("\n")
        rows += len(cells)
        if rows > MOST_ROWS:
            raise BadInput.because(f"The file has more than the limit of {MOST_ROWS:,} rows.")
    return as_attempts(pl.concat(frames), header) if frames else HistoryFile(attempts.none())


def history_in_rows(header: Header, rows: list[list[str]]) -> HistoryFile:
    _check_columns(header)
    cells = pl.DataFrame(
        {name: [row[index] for row in rows] for name, index in header.columns.items()},
        dict.fromkeys(header.columns, pl.String),
    )
    is_day_first = cache(lambda: timestamps.day_comes_first(" ".join(row) for row in rows))
    return as_attempts(typed(cells.with_row_index("line", header.row + 1), is_day_first), header)


def _check_columns(header: Header) -> None:
    if "run_id" not in header.columns:
        raise BadInput.because("The column run_id is missing, so attempts cannot be told apart.", line=header.row)
    if "region_id" in header.columns and header.columns.keys().isdisjoint(("region_index", "map_index")):
        raise BadInput.because("The column region_index is missing. It goes with region_id.", line=header.row)


def _chunks(stream: IO[bytes], encoding: str, skipped_lines: int) -> Iterator[str]:
    stream.seek(0)
    reader = io.TextIOWrapper(stream, encoding)
    try:
        for _ in range(skipped_lines):
            reader.readline()
        while chunk := reader.read(CHUNK) + reader.readline(SAMPLE):
            quotes, rest = chunk.count('"'), list[str]()
            while quotes % 2 and len(rest) < 10_000:  # The chunk ends inside a quoted value.
                line = reader.readline(SAMPLE)
                if not line:
                    break
                quotes += line.count('"')
                rest.append(line)
            yield chunk + "".join(rest)
    except UnicodeDecodeError:
        raise BadInput.because("The file mixes text encodings. Save it as UTF-8.") from None
    finally:
        reader.detach()


def _cells(chunk: str, header: Header, line: int, padded: bool) -> pl.DataFrame:
    names = [str(index) for index in range(header.width + 1)]
    try:
        rows = pl.read_csv(
            (header.separator.join(names) + "\n" + chunk).encode(),
            separator=header.separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        raise BadInput.because(
            "From this line on, a quotation mark is not closed or is misplaced.", line=line
        ) from None
    rows = rows.with_row_index("line", line)
    if chunk.count("\n") > len(rows):  # Some quoted values span lines.
        breaks = pl.sum_horizontal(col(names).str.count_matches("\n", literal=True))
        rows = rows.with_columns(line=col("line") + breaks.cum_sum() - breaks)
    too_long = (rows[names[-1]].str.strip_chars() != "").arg_true()
    if too_long.len():
        message = "This row has more cells than the header. Quote a value that holds a separator."
        raise BadInput.because(message, line=rows["line"][too_long[0]])
    cells = rows.select("line", *(col(str(index)).alias(name) for name, index in header.columns.items()))
    return cells.with_columns(pl.exclude("line").str.strip_chars()) if padded else cells


def typed(cells: pl.DataFrame, is_day_first: Callable[[], bool]) -> pl.DataFrame:
    names = [name for name in cells.columns if name != "line"]
    trimmed = cells.with_columns(pl.exclude("queue", "line").str.strip_chars())
    blanks = {
        name: NULLS if name in (*TIMES, *NUMBERS, "state", "region_id", "working_set") else [""] for name in names
    }
    stated = trimmed.with_columns(pl.when(~col(name).is_in(blank)).then(name) for name, blank in blanks.items())
    kept = stated.filter(
        pl.any_horizontal(col(names).str.strip_chars() != "")
        & ~col("task_id").str.contains(r"(?i)^task[_ ]?id$").fill_null(False)  # A header repeated in joined files.
    )
    problems: list[Problem] = []
    columns = []
    for name, kind in READ_COLUMNS.items():
        texts = kept[name] if name in kept.columns else pl.repeat(None, len(kept), dtype=pl.String, eager=True)
        values, expected = _convert(name, texts, is_day_first)
        bad = values.is_null() & (texts.is_not_null() | (name in ("dag_id", "run_id", "task_id")))
        for index in bad.arg_true().head(MOST_PROBLEMS):
            found = f"Expected {expected}, not {texts[index]!r:.60}." if texts[index] else "This is required."
            problems.append(Problem(found, (name,), kept["line"][index]))
        if name in DEFAULTS:
            values = values.fill_null(DEFAULTS[name])
        columns.append(values.cast(kind).alias(name))
    if problems:
        raise BadInput(sorted(problems, key=lambda problem: problem.line or 0)[:MOST_PROBLEMS])
    is_gate = kept["operator"].eq_missing(LOOP_GATE) if "operator" in names else pl.lit(False)
    return pl.DataFrame([*columns, kept["line"]]).with_columns(
        region_id=pl.when(col("region_id") != NO_REGION).then("region_id"),
        # Airflow leaves it null for an attempt that is no longer the current one.
        working_set=col("working_set").fill_null("working_set" not in names),
        is_gate=is_gate,
    )


def _convert(name: str, texts: pl.Series, is_day_first: Callable[[], bool]) -> tuple[pl.Series, str]:
    if name in TIMES:
        return timestamps.to_seconds(texts, is_day_first), "a time such as 2027-01-31T06:00:00Z"
    if name == "working_set":
        return texts.str.to_lowercase().replace_strict(FLAGS, default=None, return_dtype=pl.Boolean), "true or false"
    if name == "region_id":
        return _as_uuids(texts), "a UUID"
    if name in NUMBERS:
        numbers = texts.str.replace(r",0{1,2}$", "").cast(pl.Float64, strict=False)
        return numbers.set((numbers % 1 != 0).fill_null(False), None).cast(pl.Int32, strict=False), "a whole number"
    if name == "state":
        states = texts.str.to_lowercase().str.replace_all(" ", "_", literal=True)
        return states.set(~states.is_in(attempts.STATES).fill_null(True), None), "an Airflow task state"
    valid = texts.str.contains(ID_PATTERN if name in ("dag_id", "task_id") else NAME_PATTERN) & (
        texts.str.len_chars() <= 250
    )
    return texts.set(~valid.fill_null(True), None), "a name of at most 250 characters with no control character"


def _as_uuids(texts: pl.Series) -> pl.Series:
    """Written as the API and PostgreSQL write them. SQLite and MySQL give bare hexadecimal digits."""
    digits = texts.str.to_lowercase().str.replace_all(r"^0x|-", "").str.extract(r"^([0-9a-f]{32})$")
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
