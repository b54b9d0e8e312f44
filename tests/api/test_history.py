import io
import time

import polars as pl
import pytest
from django.test.client import MULTIPART_CONTENT

from planner.history import attempts
from planner.sources.airflow.paging import timestamp
from planner.sources.history_file import history_in_file
from planner.store import history, models
from planner.web import links
from tests.stand_in import loops
from tests.web.forms import opened, post_forms, submit, values_of

HEADER = "dag_id,run_id,task_id,map_index,try_number,state,queue,queued_at,started_at,ended_at"
DAY = 86400


def row(run, days_ago, length=60, state="success"):
    """It starts five minutes before midnight."""
    start = (time.time() // DAY - days_ago) * DAY - 300
    end = timestamp(start + length) if state == "success" else ""
    return f"finance,{run},build,-1,1,{state},default,{timestamp(start - 5)},{timestamp(start)},{end}"


@pytest.fixture
def url(plan):
    return f"/api/v1/plans/{plan.pk}/history/"


@pytest.fixture
def load(api, plan):
    def notes(*files):
        uploads = [io.BytesIO("\n".join([HEADER, *rows]).encode()) for rows in files]
        for number, upload in enumerate(uploads):
            upload.name = f"{number}.csv"
        answer = api.post(f"/api/v1/plans/{plan.pk}/sources/", {"files": uploads}, MULTIPART_CONTENT).json()
        return " ".join(note for source in answer["sources"] for note in source["notes"])

    return notes


def lengths(plan):
    return sorted(history.load(plan).select(pl.col("ended_at") - pl.col("started_at")).to_series())


@pytest.mark.parametrize(("before", "after"), [((3, 200), (3, 900)), ((3, 900), (3, 200)), ((3, 200), (30, 100))])
def test_a_corrected_attempt_replaces_the_stored_one_whatever_its_day(load, plan, before, after):
    load([row("a", 3), row("b", *before)])
    assert "updates 1 stored attempt with other values" in load([row("b", *after)])
    assert (lengths(plan), history.size(plan)) == ([60, after[1]], 2)
    assert "updates" not in load([row("a", 3), row("b", *after)])


def test_a_large_import_is_merged_in_shares_with_the_same_result(load, plan, monkeypatch):
    monkeypatch.setattr(history, "MERGED_AT_ONCE", 3)
    load([row(f"r{n}", 3) for n in range(10)])
    assert "updates 5 stored attempts" in load([row(f"r{n}", 3, 900) for n in range(5, 15)])
    assert lengths(plan) == [60] * 5 + [900] * 10


def test_an_older_export_does_not_undo_what_is_stored(load, plan):
    load([row("a", 3)])
    assert "out of date on 1 attempt" in load([row("a", 3, state="running")])
    assert lengths(plan) == [60]


def test_files_that_disagree_say_so(load, plan):
    notes = load([row("a", 3), row("b", 3)], [row("a", 3, 900), row("b", 3), row("c", 3), row("c", 3, 70)])
    assert "updates 1 attempt of an earlier file" in notes
    assert "line 4 to line 5" in notes
    assert lengths(plan) == [60, 70, 900]


@pytest.mark.parametrize("had_map_index", [True, False], ids=["from the API", "from an export"])
def test_attempts_stored_without_their_regions_are_not_doubled(plan, had_map_index):
    plan.history_days = 10**5
    exported = history_in_file(io.BytesIO(loops()["task_instance.csv"].encode())).attempts
    # As version 0.1 stored them: it had no regions, and kept the last of the rows that then looked alike.
    old = exported.drop("region_id", "region_index")
    old = (old if had_map_index else old.with_columns(map_index=pl.lit(-1, pl.Int32))).unique(attempts.KEY, keep="last")
    for (day,), rows in old.group_by((pl.col("ended_at") // DAY).fill_null(-1)):
        rows.write_parquet(blob := io.BytesIO())
        plan.history.create(day=day, count=len(rows), attempts=blob.getvalue())
    assert len(history.load(plan)) == len(old) < len(exported)

    update = history.Update(plan, exported)
    assert (sorted(update.frame().rows(), key=str), update.replaced) == (sorted(exported.rows(), key=str), 0)
    update.save(plan, update.frame())
    assert len(history.Update(plan, old).frame()) == len(exported)


@pytest.fixture
def aged(load):
    load([row("a", 3), row("b", 20), row("c", 40)])
    load([row("d", 50, state="running")])


def test_the_api_counts_what_it_would_delete_and_holds_to_that_number(api, url, aged):
    preview = api.put(f"{url}?dry_run=true", {"keep_days": 10}).json()
    assert preview == {"attempts": 1, "keep_days": 10, "deleted": 3, "dry_run": True}
    refused = api.put(f"{url}?confirm=2", {"keep_days": 10})
    assert (refused.status_code, refused.json()["would_delete"]) == (409, 3)
    assert api.put(f"{url}?confirm=sure", {"keep_days": 10}).status_code == 400
    assert api.put(f"{url}?confirm=3&dry_run=true", {"keep_days": 10}).json() == preview
    assert api.get(url).json() == {"attempts": 4, "keep_days": 90}

    assert api.put(url, {"keep_days": 60}).json()["deleted"] == 0
    assert api.put(f"{url}?confirm=2", {"keep_days": 30}).json()["attempts"] == 2
    assert api.put(url, {"keep_days": 10}).json() == preview | {"deleted": 1, "dry_run": False}


def test_the_page_asks_first_and_asks_again_if_the_number_has_changed(web, plan, load, aged):
    page = links.page("history", plan)
    stale = opened(web, page)
    asked = submit(web, page, keep_days=10)
    assert "Delete 3 attempts from history?" in asked.text
    load([row("e", 30)])
    again = web.post(page, values_of(post_forms(asked.text)[-1]))
    assert "Delete 4 attempts from history?" in again.text
    assert "Nothing was deleted" in again.text
    assert (history.size(plan), models.Plan.objects.get().history_days) == (5, 90)
    assert "Deleted 4 attempts." in web.post(page, values_of(post_forms(again.text)[-1]), follow=True).text
    assert (history.size(plan), models.Plan.objects.get().history_days) == (1, 10)
    assert "Days kept: was 90, now 10." in web.post(page, stale | {"keep_days": 30}).text
