"""A database that is really locked or really full. The suite runs most of these on PostgreSQL too."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.db import connection, connections
from django.utils import timezone
from huey.contrib.djhuey import HUEY

from planner.api import access
from planner.plan.problems import BadInput
from planner.site import middleware
from planner.sources.airflow.client import AirflowError
from planner.store import database, jobs, models, polling, syncing, timers
from tests.forecast.simpy_model import workload
from tests.web.forms import opened

pytestmark = pytest.mark.django_db(transaction=True)
only_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="It is about SQLite's files.")


@pytest.fixture(autouse=True)
def impatient(settings, monkeypatch):
    settings.LOCK_WAIT = 0.02
    monkeypatch.setattr(database, "BRIEF_WAIT", 0.02)
    monkeypatch.setattr(jobs, "PAUSE_BEFORE_RECORDING_AGAIN", 0.01)
    connection.close()
    yield
    connection.close()


@contextmanager
def held_lock():
    """Another program is in the middle of a write."""
    other = connections.create_connection("default")
    with closing(other), other.cursor() as cursor:
        if other.vendor == "sqlite":
            cursor.execute("BEGIN IMMEDIATE")
        else:
            cursor.execute("BEGIN; LOCK store_plan, store_job, django_session, auth_user IN EXCLUSIVE MODE")
        yield
        cursor.execute("ROLLBACK")


def leave_no_room():
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA max_page_count = 1")  # It becomes the present size.


def message(response):
    assert response["Content-Type"] == "application/json"
    (error,) = response.json()["errors"]
    return error["message"]


def test_a_change_to_a_locked_database_is_told_to_try_again(api, web, plan):
    page = f"/plans/{plan.pk}/edit/pool/?key=warehouse"
    form = opened(web, page) | {"slots": "9"}
    with held_lock():
        from_api, from_page = api.patch(f"/api/v1/plans/{plan.pk}/pools/warehouse/", {"slots": 9}), web.post(page, form)
    assert [(answer.status_code, answer["Retry-After"]) for answer in (from_api, from_page)] == [(503, "5")] * 2
    assert message(from_api).startswith("The database is locked")
    assert "<h1>The database is locked</h1>" in from_page.text
    assert api.patch(f"/api/v1/plans/{plan.pk}/pools/warehouse/", {"slots": 9}).status_code == 200


def test_reading_goes_on_while_the_database_is_locked(api, web, plan):
    page = f"/plans/{plan.pk}/edit/pool/?key=warehouse"
    web.post(page, opened(web, page) | {"slots": "9"})  # The next page takes a notice out of the session.
    job = jobs.start(plan, "upgrade", {}, "owner")
    models.Job.objects.update(status="running", heard_at=timezone.now() - timedelta(minutes=5))
    pages = [f"/plans/{plan.pk}/{page}" for page in ("", "sources/", "alerts/", f"jobs/{job.pk}/")]
    endpoints = ["/healthz", *(f"/api/v1/plans/{plan.pk}/{part}/" for part in ("jobs", "metrics", "export"))]
    with held_lock():
        assert [web.get(page).status_code for page in pages] == [200] * 4
        assert [api.get(endpoint).status_code for endpoint in endpoints] == [200] * 4
    assert api.get(f"/api/v1/plans/{plan.pk}/jobs/{job.pk}/").json()["status"] == "failed"


def test_only_so_many_changes_wait_for_the_lock(api, plan, settings, monkeypatch):
    settings.LOCK_WAIT = 60
    monkeypatch.setattr(middleware, "MOST_WAITING_FOR_LOCKS", 2)
    monkeypatch.setattr(middleware, "SECONDS_FOR_A_PLACE", 0)
    api.get("/healthz")  # This loads the middleware, once for all threads.

    def add_pool(name):
        try:
            return api.post(f"/api/v1/plans/{plan.pk}/pools/", {"name": name, "slots": 1}).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads, held_lock():
        answers = [threads.submit(add_pool, name) for name in "abc"]
        assert next(as_completed(answers, 30)).result() == 503
    assert sorted(answer.result() for answer in answers) == [201, 201, 503]


@only_sqlite
def test_a_full_database_refuses_changes_whole_and_can_still_be_read(api, web, plan):
    before = api.get(f"/api/v1/plans/{plan.pk}/export/").json()
    larger = workload(20, 10, 2, 4, 4) | {"name": plan.name}
    leave_no_room()
    refused = api.post("/api/v1/plans/import/", larger)
    assert (refused.status_code, "is full" in message(refused)) == (507, True)
    assert api.get(f"/api/v1/plans/{plan.pk}/export/").json() == before
    assert web.get(f"/plans/{plan.pk}/").status_code == 200


@only_sqlite
def test_a_locked_queue_stops_neither_reading_nor_starting_a_job(api, plan, monkeypatch):
    monkeypatch.setattr(access.SharedThrottle, "uncounted_until", 0)
    HUEY.storage.sql("PRAGMA busy_timeout = 10")
    with closing(sqlite3.connect(HUEY.storage.filename, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert api.get("/api/v1/plans/").status_code == 200
        assert api.post(f"/api/v1/plans/{plan.pk}/upgrade/").status_code == 202
    HUEY.storage.close()
    HUEY.storage.flush_queue()
    models.Job.objects.update(heard_at=timezone.now() - timedelta(minutes=1))
    timers.every_minute.call_local()
    assert HUEY.dequeue().args == (models.Job.objects.get().pk,)


def test_a_database_that_cannot_be_reached_gets_a_clear_answer_everywhere(api, web, plan, monkeypatch):
    api.raise_request_exception = web.raise_request_exception = False
    connection.close()
    with monkeypatch.context() as patch:
        patch.setitem(connection.settings_dict, "NAME", "/no/such/database")
        answers = [api.get("/healthz"), api.get("/api/v1/plans/"), web.get("/api/v1/plans/")]
        pages = [web.get("/"), web.get("/no-such-page/"), web.get("/login/")]
    assert {(answer.status_code, answer["Retry-After"]) for answer in answers + pages} == {(503, "15")}
    assert {message(answer).partition(".")[0] for answer in answers} == {"The database cannot be reached"}
    assert all("<h1>The database cannot be reached</h1>" in page.text for page in pages)
    assert not any("/no/such" in answer.text for answer in answers + pages)


def test_every_other_failure_under_the_api_is_json(api, web, plan, monkeypatch):
    api.raise_request_exception = web.raise_request_exception = False
    monkeypatch.setattr("planner.store.headlines.of_plan", lambda plan: {}["a secret"])
    failed = api.get(f"/api/v1/plans/{plan.pk}/")
    assert (failed.status_code, "secret" in message(failed)) == (500, False)
    assert "SLOTWISE_HOSTS" in message(api.get("/api/v1/plans/", headers={"Host": "elsewhere"}))
    assert "too many fields" in message(api.get("/api/v1/plans/?" + "a=1&" * 2000))
    assert "no such endpoint" in message(api.get("/api/v2/plans/"))


@pytest.fixture
def sync_that(plan, monkeypatch):
    """Performs a sync that does this instead of reading Airflow, and gives its row."""

    def perform(work):
        monkeypatch.setattr(syncing, "sync", lambda job, progress: work())
        job = jobs.start(plan, "sync", {"dry_run": False}, "timer")
        jobs.perform(job.pk)
        return models.Job.objects.get(pk=job.pk)

    return perform


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (KeyError("hunter2"), "Slotwise failed. The worker's log has the cause."),
        (Panic("hunter2"), "Slotwise failed. The worker's log has the cause."),
        (AirflowError("Moved to https://me:hunter2@airflow/x."), "Moved to https://airflow/x."),
        (BadInput.because("No DAG a\0b\ud800."), r"No DAG a\x00b\ud800."),
    ],
    ids=["a bug", "a panic", "a password", "odd text"],
)
def test_a_sync_that_raises_anything_fails_with_a_safe_message(sync_that, error, shown):
    def fail():
        raise error

    job = sync_that(fail)
    assert (job.status, job.message) == ("failed", shown)


def test_a_result_that_cannot_be_stored_fails_its_job(sync_that):
    job = sync_that(lambda: {"summary": "fine", "odd": object()})
    assert (job.status, job.message) == ("failed", "Slotwise failed. The worker's log has the cause.")


def test_a_sync_that_fails_on_a_locked_database_is_recorded_when_the_lock_is_gone(sync_that, monkeypatch):
    is_held, was_refused = threading.Event(), threading.Event()
    monkeypatch.setattr(jobs.log, "warning", lambda *_: was_refused.set())

    def hold():
        with held_lock():
            is_held.set()
            was_refused.wait(30)

    def save():
        threading.Thread(target=hold).start()
        is_held.wait(30)
        models.Plan.objects.update(revision=99)

    job = sync_that(save)
    assert was_refused.is_set()
    assert (job.status, job.message) == ("failed", "The database is locked, or was when this ran. Run it again.")


@only_sqlite
def test_a_sync_whose_result_finds_no_room_fails_and_says_so(sync_that):
    def large_result():
        leave_no_room()
        return {"summary": "fine", "changes": "x" * 10**6}

    job = sync_that(large_result)
    assert (job.status, "is full" in job.message) == ("failed", True)


def test_a_poll_that_fails_unexpectedly_shows_and_does_not_block_the_next(api, plan, monkeypatch):
    api.put(f"/api/v1/plans/{plan.pk}/connection/", {"url": "http://127.0.0.1:1"})
    tried = []
    monkeypatch.setattr(polling, "opened", lambda *_: tried.append(1) or {}["hunter2"])
    for _ in range(2):
        timers.poll(models.Connection.objects.get().pk)
    assert len(tried) == 2
    assert models.Connection.objects.get().poll_error == "Slotwise failed. The worker's log has the cause."
