"""Attempts that differ from the plan are believed, until something changes."""

import json

import pytest

from planner.store import edits, models, polling
from planner.web import links
from tests.helpers import GENERAL, dag, document, task
from tests.layers.attempts import DAY, attempt, command, history, moment, values
from tests.layers.site import task_in

REPORTS = {"name": "reports", "queues": ["reports"]}
NAME = "unserved_queue/render"  # A task of the recorded Airflow.
SOON = -5  # As a number of seconds ago, later than any change that a test makes.


def plan_with(workers=(GENERAL,), executors="CeleryExecutor", **fields):
    one = dag("d", task("t", **fields))
    return document(one, pools={"db": 4}, workers=workers, executors=executors, name="prod")


def observed(site, name="d/t"):
    stored = site.get(f"tasks/{name}")
    return {field: stored[field] for field in ("ran_in_pool", "ran_on_queue", "seen_running") if stored.get(field)}


def errors(report):
    return {(found["rule"], found["resource"]) for found in report["findings"] if found["severity"] == "error"}


@pytest.mark.parametrize(
    ("declared", "seen", "learnt", "faults"),
    [
        ({}, {"state": "queued", "queue": "big"}, {"ran_on_queue": "big"}, {("no-worker", "big")}),
        ({"queue": "old"}, {}, {"ran_on_queue": "default"}, set()),
        ({"pool": "gone"}, {"pool": "db"}, {"ran_in_pool": "db"}, set()),
        ({}, {"state": "scheduled", "pool": "gone"}, {"ran_in_pool": "gone"}, {("missing-pool", "gone")}),
        ({}, {}, {}, set()),
        ({"executors": "LocalExecutor"}, {"queue": "big"}, {}, set()),
        ({"queue": "old"}, {"state": "skipped"}, {}, {("no-worker", "old")}),
    ],
)
def test_a_task_is_judged_by_where_its_attempts_are(site, tmp_path, declared, seen, learnt, faults):
    plan, attempts = plan_with(**declared), history(attempt("d/t", "r", DAY, **seen), attempt("e/t", "r", DAY))
    assert errors(command(tmp_path, "check", plan, attempts)) == faults
    site.replace_with(plan)
    revisions = len(site.revisions())
    site.upload("history.csv", attempts)
    assert (observed(site), len(site.revisions())) == (learnt, revisions)
    assert errors({"findings": site.get("findings")["results"]}) == faults


def test_history_that_came_first_is_compared_with_the_plan(site):
    site.upload("history.csv", history(attempt("d/t", "r", DAY)))
    site.upload("plan.json", json.dumps(plan_with(queue="old")))
    assert observed(site) == {"ran_on_queue": "default"}


@pytest.mark.parametrize("history_first", [True, False])
@pytest.mark.parametrize("by", ["edit", "plan file", "table"])
@pytest.mark.slow
def test_attempts_from_before_a_queue_changed_do_not_hide_its_fault(site, by, history_first):
    yesterday = history(attempt("d/t", "r", DAY))
    site.replace_with(plan_with())
    if history_first:
        site.upload("history.csv", yesterday)
    if by == "edit":
        site.type("tasks/d/t", queue="typo")
    elif by == "plan file":
        site.replace_with(plan_with(queue="typo"))
    else:
        site.upload("tasks.csv", "dag_id,task_id,queue\nd,t,typo")
    site.upload("history.csv", yesterday)
    site.replace_with(site.export())
    assert (observed(site), "no-worker" in site.rules()) == ({}, True)
    # A run that was under way keeps the queue that it began with.
    site.upload("history.csv", history(attempt("d/first", "s", 600), attempt("d/t", "s", SOON)))
    assert observed(site) == {}
    site.upload("history.csv", history(attempt("d/t", "u", SOON)))
    assert observed(site) == {"ran_on_queue": "default"}


def test_the_command_remembers_a_change_from_one_import_to_the_next(tmp_path):
    sources = ["dag_id,task_id,queue\nd,t,typo", history(attempt("d/t", "r", DAY))]
    once = command(tmp_path, "import", plan_with(), *sources)
    twice = command(tmp_path, "import", once, *sources)
    assert twice == once
    assert errors(command(tmp_path, "check", twice, sources[1])) == {("no-worker", "typo")}


def test_an_export_does_not_freeze_what_was_observed(site, tmp_path):
    hooked, mended = attempt("d/t", "r", DAY, "queued", queue="big"), attempt("d/t", "s", 600)
    export = command(tmp_path, "import", plan_with(), history(hooked))
    assert errors(command(tmp_path, "check", export)) == {("no-worker", "big")}
    assert values(command(tmp_path, "import", export, history(hooked, mended)), "ran_on_queue") == {}
    site.replace_with(export)
    assert observed(site) == {"ran_on_queue": "big"}
    site.upload("history.csv", history(hooked, mended))
    site.replace_with(export)
    assert observed(site) == {}


def test_what_a_plan_file_says_was_observed_goes_with_a_change_and_is_in_no_form(site, web):
    site.replace_with(plan_with(queue="old", ran_on_queue="default"))
    form = web.get(links.page("edit", models.Plan.objects.get(), "task", key="d/t")).text
    assert ('name="queue"' in form, 'name="ran_on_queue"' in form) == (True, False)
    site.type("tasks/d/t", retries=1)
    assert observed(site) == {"ran_on_queue": "default"}
    site.type("tasks/d/t", queue="typo")
    assert observed(site) == {}


RAN = attempt("d/t", "r", DAY, queue="reports")


@pytest.mark.parametrize(
    ("declared", "attempts", "is_seen"),
    [
        ({}, [RAN], True),
        ({}, [attempt("d/t", "r", DAY, "running", queue="reports")], True),
        ({}, [attempt("d/t", "q", 2 * DAY, "queued", queue="reports"), RAN], True),
        ({}, [RAN, attempt("d/t", "s", 900, "queued", queue="reports")], False),
        ({}, [RAN, attempt("d/t", "s", 900, "failed", seconds=0, queue="reports")], False),
        ({"pool_slots": 2}, [RAN], False),
        ({"workers": [REPORTS]}, [RAN], False),
        ({"workers": [REPORTS | {"provides": []}], "requires": ["gpu"]}, [RAN], True),
        ({"workers": [REPORTS | {"provides": []}], "requires": ["gpu"]}, [RAN.replace("success", "failed")], False),
    ],
)
def test_a_blocked_task_that_ran_is_seen_running(tmp_path, declared, attempts, is_seen):
    result = command(tmp_path, "import", plan_with(queue="reports", **declared), history(*attempts))
    assert values(result, "seen_running") == ({"d/t": True} if is_seen else {})


@pytest.mark.parametrize("history_first", [True, False])
def test_a_success_from_before_the_workers_went_hides_nothing(site, history_first):
    site.replace_with(plan_with([GENERAL, REPORTS], queue="reports"))
    if history_first:
        site.upload("history.csv", history(RAN))
    site.delete("workers/reports")
    site.upload("history.csv", history(RAN))
    assert observed(site) == {}
    site.upload("history.csv", history(attempt("d/t", "s", SOON, queue="reports")))
    assert observed(site) == {"seen_running": True}


def test_an_edit_outdates_only_the_successes_that_it_bears_on(site):
    site.replace_with(plan_with(pool="db", pool_slots=5))
    site.upload("history.csv", history(attempt("d/t", "r", DAY, pool="db", slots=5)))
    site.add("pools", name="other", slots=1)
    assert observed(site) == {"seen_running": True}
    site.type("pools/db", slots=3)
    assert (observed(site), site.revisions()[0]["change_count"]) == ({}, 1)


def instance(airflow, name, run, ago, state, **fields):
    dag_id, task_id = name.split("/")
    declared = task_in(airflow, dag_id, task_id)
    row = {"dag_id": dag_id, "task_id": task_id, "dag_run_id": run, "map_index": -1, "try_number": 1, "state": state}
    row |= {name: declared[name] for name in ("pool", "queue")} | {"pool_slots": int(declared["pool_slots"])}
    row |= {"queued_when": moment(ago), "updated_at": moment(0), "start_date": None}
    if state == "success":
        row |= {"start_date": moment(ago), "end_date": moment(ago - 1)}
    return row | fields


def test_a_sync_learns_branch_rates_and_queues(site, airflow):
    task_in(airflow, "oversized_slots", "extract")["class_ref"]["class_name"] = "BranchPythonOperator"
    airflow.instances[:] = [
        instance(airflow, "oversized_slots/extract", "r", 0, "success"),
        instance(airflow, "oversized_slots/exact_fit", "r", 0, "queued", queue="big"),
    ]
    site.sync()
    assert observed(site, "oversized_slots/exact_fit") == {"ran_on_queue": "big"}
    assert site.get("tasks/oversized_slots/exact_fit")["branch_rate"] == 1


def test_a_pool_that_airflow_reports_as_shrunk_blocks_a_task_that_ran_before(site, airflow):
    airflow.instances[:] = [instance(airflow, NAME, "r", 0, "success")]
    for pool in airflow.body("/pools")["pools"]:
        pool["slots"] = 0
    site.sync()
    site.sync()
    assert (observed(site, NAME), models.Task.objects.get(key=NAME).verdict) == ({}, "blocked")


@pytest.fixture
def poll(monkeypatch):
    """Polls once, and gives the number of reviews that took."""
    reviews = []
    review = edits.review
    monkeypatch.setattr(edits, "review", lambda plan: reviews.append(plan) or review(plan))

    def once():
        reviews.clear()
        models.Connection.objects.update(next_poll_at=0)
        polling.poll(models.Connection.objects.get())
        return len(reviews)

    return once


def test_drift_that_only_the_poller_sees_reaches_the_findings(site, airflow, poll):
    site.replace_with(site.export() | {"workers": [GENERAL], "partial": []})
    revisions = len(site.revisions())
    airflow.instances[:] = [instance(airflow, NAME, "r", 0, "queued", queue="big")]
    assert (poll(), poll()) == (1, 0)
    assert ("no-worker", "big") in errors({"findings": site.get("findings")["results"]})
    site.upload("history.csv", history(attempt("other/t", "r", DAY)))
    assert observed(site, NAME) == {"ran_on_queue": "big"}

    # Its declared queue has no worker in the plan either, and yet it runs there.
    airflow.instances[:] = [instance(airflow, NAME, "s", 0, "success")]
    assert (poll(), poll()) == (1, 0)
    assert (observed(site, NAME), len(site.revisions())) == ({"seen_running": True}, revisions)
    airflow.instances[:] = [instance(airflow, NAME, "u", 0, "failed", start_date=moment(0))]
    airflow.instances[0]["end_date"] = airflow.instances[0]["start_date"]
    assert (poll(), observed(site, NAME)) == (1, {})


def test_a_queue_that_plays_no_part_is_looked_into_once(site, airflow, poll):
    site.type("settings", executors=["LocalExecutor"])
    reviews = []
    for run in "rsu":
        airflow.instances[:] = [instance(airflow, NAME, run, 0, "success", queue="big")]
        reviews.append(poll())
    assert (reviews, observed(site, NAME)) == ([1, 0, 0], {})
