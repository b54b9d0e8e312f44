"""From the typed rows of a history file to one row for each attempt, with what that left out."""

from dataclasses import dataclass, field

import polars as pl
from polars import col

from planner.history import attempts
from planner.history.attempts import CONTENT, IDENTITY, UNFINISHED
from planner.plan.problems import BadInput, Problem
from planner.sources.tables import Header
from planner.wording import count, listing, verb

LOOP_GATE = "LoopGateOperator"
MOST_NAMED = 5


@dataclass
class Clash:
    """Two rows for one attempt that differ."""

    dropped_line: int
    kept_line: int


@dataclass
class HistoryFile:
    attempts: pl.DataFrame
    superseded: int = 0  # Rows of attempts that Airflow set aside before they finished.
    replaced: int = 0  # Rows that gave way to another row, with other values, for the same attempt.
    clashes: list[Clash] = field(default_factory=list)  # The first few of those.

    def notes(self) -> list[str]:
        notes = []
        if self.replaced:
            examples = [f"line {clash.dropped_line} to line {clash.kept_line}" for clash in self.clashes]
            if self.replaced > len(examples):
                examples.append("and more")
            notes.append(
                f"{count(self.replaced, 'row')} gave way to another row for the same attempt, with other values: "
                f"{', '.join(examples)}. "
                "If they are iterations of a loop, add the columns region_id and region_index."
            )
        if self.superseded:
            left_out = f"{count(self.superseded, 'attempt')} {verb(self.superseded, 'was', 'were')} left out"
            notes.append(f"{left_out}: superseded in Airflow before starting, and so no longer waiting.")
        return notes


def as_attempts(rows: pl.DataFrame, header: Header) -> HistoryFile:
    """`rows` has the columns of history, and `line`, `working_set` and `is_gate`."""
    rows = _with_map_index(rows)
    is_superseded = ~col("working_set") & col("state").is_in(UNFINISHED).fill_null(False)
    current = rows.filter(~is_superseded).drop("working_set", "is_gate")
    every_row = attempts.place_in_regions(attempts.corrected(current))
    kept = attempts.newest(every_row)
    result = HistoryFile(kept.drop("line"), superseded=len(rows) - len(current))
    if len(kept) < len(every_row):
        pairs = _clashes(every_row, kept)
        _refuse_if_a_column_is_missing(pairs, header)
        result.replaced = len(pairs)
        result.clashes = [Clash(*lines) for lines in pairs.select("line", "line_kept").head(MOST_NAMED).rows()]
    return result


def _with_map_index(rows: pl.DataFrame) -> pl.DataFrame:
    """In Airflow 3.4's table, region_index is a map index in a task's own region, and an iteration in a loop's."""
    is_regional = col("region_id").is_not_null()
    is_in_loop = pl.lit(False)
    if rows["region_id"].is_not_null().any():
        # A loop's region holds its gate and the tasks of its body.
        is_shared = col("task_id").n_unique().over("region_id") > 1
        is_in_loop = is_regional & (is_shared | col("is_gate").any().over("region_id"))
    return rows.with_columns(
        map_index=pl.coalesce("map_index", pl.when(~is_in_loop).then("region_index"), -1).cast(pl.Int32),
        region_index=pl.when(is_regional).then(pl.coalesce("region_index", "map_index", -1)).cast(pl.Int32),
    )


def _clashes(every_row: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    began = pl.min_horizontal("scheduled_at", "queued_at", "started_at")

    def marked(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select("line", "dag_id", "task_id", "ended_at", began=began, identity=IDENTITY, content=CONTENT)

    pairs = marked(every_row).join(marked(kept), "identity", suffix="_kept")
    return pairs.filter(col("content") != col("content_kept")).sort("line")


def _refuse_if_a_column_is_missing(pairs: pl.DataFrame, header: Header) -> None:
    """Without such a column, rows that differ are most likely different attempts, and one of them would be lost."""
    missing = []
    if header.columns.keys().isdisjoint(("map_index", "region_index")):
        missing.append("map_index")
    if "try_number" not in header.columns:
        missing.append("try_number")
    if not missing or pairs.is_empty():
        return
    # A retry begins after the try before it has ended. Mapped attempts wait or run side by side.
    in_turn = ((col("ended_at") <= col("began_kept")) | (col("ended_at_kept") <= col("began"))).fill_null(False)
    problems = []
    for pair in pairs.head(MOST_NAMED).with_columns(in_turn=in_turn).iter_rows(named=True):
        likely = missing[-1] if pair["in_turn"] else missing[0]
        first, second = sorted((pair["line"], pair["line_kept"]))
        message = (
            f"This row and line {first} are both {pair['dag_id']}/{pair['task_id']} in the same run, but they differ. "
            f"The column {likely} is probably missing. Add {listing(missing)}, or remove the row that is wrong."
        )
        problems.append(Problem(message, line=second))
    if len(pairs) > MOST_NAMED:
        problems.append(Problem(f"{count(len(pairs), 'row')} in all cannot be told apart from another."))
    raise BadInput(problems)
