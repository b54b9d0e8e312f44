import io

import pytest
from polars import col

from planner.history import attempts
from planner.history.profiles import task_profiles
from planner.plan.problems import BadInput
from planner.sources import history_file
from planner.sources.files import Upload, read_files
from planner.sources.history_file import history_in_file, history_in_rows
from planner.sources.intake import Intake
from planner.sources.tables import find_csv_header, find_header
from tests.stand_in import loops

HEADER = "dag_id,run_id,task_id,map_index,try_number,state,queued_at,started_at,ended_at"
REGION = "01a2d73e-86c0-713b-9b4b-8aa158f79e55"


def read(*lines):
    return history_in_file(io.BytesIO("\n".join(lines).encode()))


def at(*minutes):
    return ",".join(f"2027-01-02T06:{minute:02}:00Z" for minute in minutes)


def widths(history):
    return {f"{own.dag_id}/{own.task_id}": own.width for own in task_profiles(history.attempts)}


def test_an_export_of_airflow_3_4_keeps_mapped_attempts_and_iterations():
    history = read(loops()["task_instance.csv"])
    of_run = history.attempts.filter(run_id="r1")
    assert [len(of_run.filter(task_id=name)) for name in ("plain", "body.fan")] == [3, 6]
    assert len(of_run.filter(dag_id="looped", task_id="body.step")) == 6
    # Iterations come one after another, so they make no task wide.
    assert {name: width for name, width in widths(history).items() if width} == {
        "fanned/body.fan": 2,
        "fanned/plain": 2,
    }
    assert history.replaced == 0


def test_a_superseded_attempt_is_not_waiting():
    history = read(loops()["task_instance.csv"])
    waiting = history.attempts.filter(dag_id="looped", state="scheduled")
    assert (waiting["task_id"].to_list(), history.superseded) == (["body.__loop_gate"], 1)
    assert "1 attempt was left out: superseded" in history.notes()[0]


@pytest.mark.parametrize("region", [REGION, REGION.replace("-", "").upper(), "0" * 32, ""])
def test_region_index_is_the_map_index_of_a_mapped_task(region):
    rows = [f"d,r,t,{index},{region},t,{at(0, 1, 2)}" for index in range(5)]
    history = read("dag_id,run_id,task_id,region_index,region_id,working_set,queued_dttm,start_date,end_date", *rows)
    assert history.attempts["map_index"].to_list() == [0, 1, 2, 3, 4]
    assert set(history.attempts["region_id"]) == {REGION if region.strip("0") else None}


def test_an_export_with_json_in_a_cell_and_bare_carriage_returns_is_history():
    content = f'{HEADER},next_kwargs\rd,r,t,-1,1,success,{at(0, 1, 2)},"{{""a"": 1}}"\r'
    assert len(Intake(read_files([Upload("export", io.BytesIO(content.encode()))])).take_attempts()) == 1


def test_saved_history_reads_back_the_same():
    first = read(loops()["task_instance.csv"]).attempts
    assert read(attempts.to_csv(first).write_csv()).attempts.equals(first)
    assert attempts.to_csv(read(HEADER, f"d,r,t,-1,1,success,{at(0, 1, 2)}").attempts).columns == attempts.COLUMNS


def test_rows_for_one_attempt_that_differ_are_counted_and_named():
    same, other = f"d,r,t,-1,1,success,{at(0, 1, 2)}", f"d,r,t,-1,1,success,{at(0, 1, 9)}"
    assert read(HEADER, same, same).notes() == []
    history = read(HEADER, same, "", other)
    assert history.attempts.select(length=col("ended_at") - col("started_at")).item() == 480
    assert (
        "1 row gave way to another row for the same attempt, with other values: line 2 to line 4" in history.notes()[0]
    )


@pytest.mark.parametrize(
    ("columns", "cells", "second", "likely"),
    [
        ("", "", at(0, 2, 5), "map_index"),
        ("", "", at(6, 7, 8), "try_number"),
        ("try_number,", "1,", at(6, 7, 8), "map_index"),
        ("map_index,", "-1,", at(0, 2, 5), "try_number"),
    ],
)
def test_rows_that_cannot_be_told_apart_are_refused(columns, cells, second, likely):
    lines = [f"{columns}dag_id,run_id,task_id,queued_at,started_at,ended_at"]
    lines += [f"{cells}d,r,t,{at(0, 1, 4)}", f"{cells}d,r,t,{second}"]
    message = f"line 3: This row and line 2 are both d/t .* The column {likely} is probably missing"
    with pytest.raises(BadInput, match=message):
        read(*lines)
    cells = [line.split(",") for line in lines]
    with pytest.raises(BadInput, match=message):
        history_in_rows(find_header(cells), cells[1:])


@pytest.mark.parametrize("chunk", [40, 4000])
def test_lines_are_true_after_a_value_that_spans_several(monkeypatch, chunk):
    monkeypatch.setattr(history_file, "CHUNK", chunk)
    with pytest.raises(BadInput, match="line 5: try_number"):
        read(
            HEADER + ",note", f'd,r,t,-1,1,success,{at(0, 1, 2)},"a\nlong\nnote"', f"d,r,t,-1,x,success,{at(0, 1, 2)},"
        )


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("region_id,region_index", "seven,0", "line 2: region_id: Expected a UUID"),
        ("working_set", "maybe", "line 2: working_set: Expected true or false"),
        ("region_id", REGION, "line 1: The column region_index is missing"),
    ],
)
def test_bad_regions_name_the_line_and_the_cause(columns, cells, message):
    with pytest.raises(BadInput, match=message):
        read(f"dag_id,run_id,task_id,started_at,{columns}", f"d,r,t,{at(1)},{cells}")


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("dag_id,task_id,start_date", "task"),
        ("dag_id,task_id,pool,queue,duration,start_date", "task"),
        ("DAG,Task,Pool,Start date,End date", "task"),
        ("dag_id,task_id,schedule,upstream,state,start_date,scheduled", "task"),
        ("dag_id,task_id,run_id,start_date", "history"),
        ("dag_id,task_id,dag_run_id,pool,retries,start_date,end_date", "history"),
        ("dag_id,task_id,execution_date,duration,start_date", "history"),
        ("dag_id,task_id,state,start_date,end_date", "history"),
        ("dag_id,task_id,pool,queued_at", "history"),
        ("pool,slots,running,queued,scheduled", "pool"),
        ("name,slots,task,start_date,owner", "pool"),
        ("worker,queue,started", "worker"),
        ("dag_id,run_id,start_date,end_date", None),
    ],
)
def test_a_table_is_known_by_its_header(header, kind):
    found = find_csv_header(header)
    assert (found and found.kind) == kind


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("run_id,task_id,state,pool,pool_slots,queue,queued_at,started_at", "history, but it has no column for dag_id"),
        ("task_id,state,start_date,end_date", "history, but it has no column for dag_id"),
        ("dag_id,run_id,pool,pool_slots,start_date", "history, but it has no column for task_id"),
        ("dag_id,run_id,task_id,began,finished", "history, but it has no column for a time"),
        ("task_id,pool,pool_slots,start_date", "a table of tasks, but it has no column for dag_id"),
    ],
)
def test_a_table_that_lacks_a_column_is_not_taken_for_another_kind(header, message):
    with pytest.raises(BadInput, match=f"line 2: This looks like {message}"):
        find_csv_header(f"Our export\n{header}\n")
