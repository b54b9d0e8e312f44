import csv
import io
from datetime import datetime

import openpyxl
import pytest

from planner.history import attempts
from planner.history.profiles import observed_waits
from planner.plan.problems import BadInput
from planner.sources import history_file
from tests.helpers import dag, document, task
from tests.sources.reading import imported, uploads, workers
from tests.stand_in import recording

TASKS = 'dag_id,task_id,pool,pool_slots,upstream,duration\nd,a,café,2,,90s\nd,b,,,a,5m\nd,c,,,"a, b",\n'
HEADER = (
    "dag_id,run_id,task_id,map_index,try_number,state,pool,pool_slots,queue,scheduled_at,queued_at,started_at,ended_at"
)
HISTORY = f"""{HEADER}
d,r1,t,-1,1,success,café,1,q,2027-01-13T06:00:00Z,2027-01-13T06:01:00Z,2027-01-13T06:03:00Z,2027-01-13T06:13:00Z
d,r2,t,-1,1,queued,café,1,q,2027-01-02T18:00:00Z,2027-01-02T18:00:30Z,,
"""


def resaved(text, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(text.splitlines()))
    return out.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for text in sheets:
        sheet = book.create_sheet()
        sheet.append(["Our table"])
        for row in csv.reader(text.splitlines()):
            sheet.append(
                [int(c) if c.isdigit() else datetime.fromisoformat(c[:-1]) if c.endswith("0Z") else c for c in row]
            )
    book.save(out := io.BytesIO())
    return out.getvalue()


SAVED_AS = {
    "semicolons": lambda text: resaved(text, ";"),
    "tabs in UTF-16": lambda text: resaved(text, "\t").encode("utf-16"),
    "Windows": lambda text: resaved(text).encode("cp1252"),
    "Excel": lambda text: ("sep=;\n" + resaved(text, ";")).encode("utf-8-sig"),
    "a title and empty rows": lambda text: "Our export, January\n\n" + text.replace("\nd,", "\n,,\n\nd,"),
    "headers in words": lambda text: text.partition("\n")[0].replace("_", " ").title() + "\n" + text.partition("\n")[2],
    "a workbook": workbook,
}


def history(content):
    return imported(content).history


@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(way):
    assert imported(SAVED_AS[way](TASKS)).plan == imported(TASKS).plan
    assert history(SAVED_AS[way](HISTORY)).equals(history(HISTORY))


def test_a_workbook_with_a_sheet_for_each_kind():
    merged = imported(workbook("Pool,Slots\nwarehouse,4", 'Worker,Queues,Concurrency\nw,"a, b",8', TASKS))
    assert workers(merged) == {"w": (["a", " b"], 8, 1)}
    assert (merged.plan.pools[0].slots, merged.plan.dags[0].tasks[2].upstream) == (4, ["a", "b"])


def test_a_workbook_with_a_far_off_cell_is_refused():
    book = openpyxl.Workbook()
    book.active["XFD1000000"] = 1
    book.save(out := io.BytesIO())
    with pytest.raises(BadInput, match="cells"):
        imported(out.getvalue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,slots\na,1\nb,lots", "line 3: slots: Expected a whole number"),
        ("name;slots\na;1.000", "line 2: slots: 1.000 could be a decimal or thousands"),
        ("name,slots\na,1\na,2", "line 3: 'a' is already on line 2"),
        ("name,queues\nw,a,b", "line 2: This row has more cells"),
        ("dag_id,task_id,upstream\nd,a,z", "task d/a: upstream: This DAG has no task 'z'"),
        (HISTORY.replace("2027-01-02T18:00:30Z", "noon"), "line 3: queued_at: Expected a time"),
        (HISTORY.replace("2027-01-13T", "03/01/2027 ").replace("2027-01-02T", "02/01/2027 "), "day or month first"),
        (HISTORY.replace("d,r2", ",r2"), "line 3: dag_id: This is required"),
    ],
)
def test_errors_name_the_line_and_the_cause(content, message):
    with pytest.raises(BadInput, match=message):
        imported(content)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S+00",
        "%Y-%m-%d %H:%M:%S.000 UTC",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "epoch",
    ],
)
def test_times_in_other_spellings(form):
    def spell(cell):
        moment = cell.endswith("0Z") and datetime.fromisoformat(cell)
        return cell if not moment else f"{moment.timestamp():.0f}" if form == "epoch" else moment.strftime(form)

    respelt = "\n".join(",".join(map(spell, line.split(","))) for line in HISTORY.splitlines())
    assert history(respelt).equals(history(HISTORY))


def test_airflows_own_column_names_and_notes_across_chunks(monkeypatch):
    monkeypatch.setattr(history_file, "CHUNK", 40)
    theirs = (
        HEADER.replace("queued_at", "queued_dttm").replace("started_at", "start_date").replace("ended_at", "end_date")
    )
    rows = [f'{row},"a note\nof, two lines"' for row in HISTORY.splitlines()[1:]]
    stream = uploads("\n".join([theirs + ",note", *rows, *rows]))[0].stream
    assert (
        history_file.history_in_file(stream).attempts.sort("scheduled_at").equals(history(HISTORY).sort("scheduled_at"))
    )


def test_an_attempt_that_never_started_is_still_waiting():
    (queue,) = [wait for wait in observed_waits(history(HISTORY)) if wait.state == "queued"]
    assert (queue.samples, queue.unserved) == (2, 1)
    assert queue.longest > 10 * 86400


def test_overwritten_timestamps_are_not_taken_for_waits_or_runs():
    def at(*minutes):
        return ",".join("" if minute is None else f"2027-01-02T06:{minute:02}:00Z" for minute in minutes)

    rows = [
        f"d,r,stuck,-1,1,failed,p,1,q,{at(0, 1, 9, 9)}",
        f"d,r,deferred,-1,1,success,p,1,q,{at(20, 21, 2, 22)}",
        f"d,r,retrying,-1,2,scheduled,p,1,q,{at(30, 1, 2, 3)}",
        f"d,r,empty,-1,1,success,p,1,q,{at(None, None, 5, 5)}",
    ]
    merged = imported("\n".join([HEADER, *rows]))
    waits = attempts.waits(merged.history, "queued").collect()
    assert [(row["end"] - row["begin"], row["served"]) for row in waits.to_dicts()] == [(480, False)]
    assert {t.task_id: t.duration and t.duration.median for t in merged.plan.dags[0].tasks} == {
        "deferred": 1200,
        "retrying": None,
        "stuck": None,
    }


def test_history_fills_in_only_what_people_left_blank():
    plan = document(dag("mapped", task("fixed", duration=1)), dag("retry_once", task("flaky")))
    mapped, retried = (d.tasks[0] for d in imported(recording(3)["files"]["attempts.csv"], onto=plan).plan.dags)
    assert (mapped.duration.median, mapped.map_count) == (1, 4)
    assert (retried.duration.median, retried.failures[0].rate) == (15.1, 0.5)
