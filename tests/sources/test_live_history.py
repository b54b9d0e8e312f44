import io
import time

import pytest
from polars import col

from planner.history import attempts
from planner.sources.airflow import client as client_module
from planner.sources.airflow.client import Credentials, Patience, connect
from planner.sources.airflow.instances import read_attempts
from planner.sources.airflow.paging import timestamp
from planner.sources.history_file import history_in_file
from tests.stand_in import INSTANCES, TOKEN, StandIn, loops, serving

TRIES = "/dags/looped/dagRuns/r1/taskInstances/body.step/tries"


@pytest.fixture(autouse=True)
def no_delays(monkeypatch):
    monkeypatch.setattr(client_module, "LONGEST_DELAY", 0)


def read(airflow, outage=60):
    with serving(airflow), connect(airflow.url, Credentials(TOKEN), patience=Patience(outage, 60)) as client:
        return read_attempts(client, time.time() - 86400, lambda rows: None)


def steps(history, run_id="r1"):
    own = history.attempts.filter(dag_id="looped", run_id=run_id, task_id="body.step")
    return sorted(own.select("region_index", "try_number", "state", "map_index").rows())


def finished(airflow, number, apart=20):
    own = {"dag_id": "d", "task_id": "t", "map_index": -1, "try_number": 1, "state": "success"}
    start = time.time() - 80_000
    times = {"queued_when": timestamp(start), "start_date": timestamp(start + 1), "end_date": timestamp(start + 9)}
    airflow.instances[:] = [
        own | times | {"dag_run_id": f"r{n}", "updated_at": timestamp(start + n * apart)} for n in range(number)
    ]
    return airflow


def test_every_try_of_every_iteration_of_a_loop_is_an_attempt():
    history = read(StandIn().with_loops())
    assert steps(history) == [(n, *own, -1) for n in (1, 2, 3) for own in ((1, "failed"), (2, "success"))]
    assert len(history.attempts.filter(task_id="body.fan")) == 6
    assert (history.notes, history.complete) == ([], True)


def test_the_api_and_an_export_agree_on_the_attempts_of_a_loop():
    live = read(StandIn().with_loops()).attempts
    exported = history_in_file(io.BytesIO(loops()["task_instance.csv"].encode())).attempts
    both = attempts.overlay(exported, live)
    assert (len(both.attempts), both.replaced, both.outdated) == (len(exported), 0, 0)
    compared = list(attempts.KEY)
    assert sorted(live.filter(run_id="r1").select(compared).rows()) == sorted(
        exported.filter(run_id="r1").select(compared).rows()
    )


def test_a_superseded_try_is_not_waiting():
    airflow = StandIn().with_loops()
    airflow.earlier_tries[0].update(state="queued", start_date=None, end_date=None)
    waiting = read(airflow).attempts.filter(col("state").is_in(["scheduled", "queued"]))
    assert sorted(waiting["task_id"]) == ["body.__loop_gate", "body.step"]
    assert set(waiting["state"]) == {"scheduled"}


@pytest.mark.parametrize(("status", "complete"), [(400, True), (403, True), (404, True), (500, False)])
def test_tries_that_cannot_be_read_cost_only_themselves(status, complete):
    airflow = StandIn().with_loops()
    airflow.faults[TRIES] = [status] * 50
    history = read(airflow)
    assert (len(steps(history)), len(steps(history, "r2")), history.complete) == (3, 4, complete)
    assert f"earlier tries of 3 task instances, of looped/body.step. Airflow answered {status}" in history.notes[0]


@pytest.mark.parametrize("oddity", [{"start_date": "soon"}, {"try_number": "2"}, {"pool_slots": 2**40}, {"dag_id": []}])
def test_an_odd_instance_costs_only_itself(oddity):
    airflow = finished(StandIn(), 5)
    airflow.instances[2].update(oddity)
    history = read(airflow)
    assert (len(history.attempts), history.complete) == (4, True)
    assert history.notes == ["History leaves out 1 task instance not in the shape expected."]


@pytest.mark.parametrize("row", [0, 77])
def test_an_instance_that_airflow_cannot_serialize_does_not_cost_its_page(row):
    airflow = finished(StandIn(), 160)
    airflow.instances[row]["breaks_its_page"] = True
    history = read(airflow)
    assert (len(history.attempts), history.complete) == (159, False)
    assert "lacks up to 1 task instance. Airflow answered 500" in history.notes[0]


@pytest.mark.parametrize("status", [403, 500])
def test_a_list_that_cannot_be_read_is_asked_for_again(status):
    airflow = finished(StandIn(), 5)
    airflow.faults[INSTANCES] = [status] * 500
    history = read(airflow)
    assert (len(history.attempts), history.complete, len(airflow.requests) < 100) == (0, False, True)
    assert history.notes[-1] == "The next sync asks for this period of history again."


def test_what_was_read_before_an_outage_is_kept():
    airflow = finished(StandIn(), 200)
    airflow.outage = lambda: 503 if airflow.rows_served else None
    history = read(airflow, outage=0)
    assert (len(history.attempts), history.complete) == (50, False)
    assert "cut short after 50 task instances" in history.notes[0]


def test_pages_in_no_order_lose_nothing():
    history = read(finished(StandIn(2).in_no_order(), 300))
    assert (len(history.attempts), history.notes, history.complete) == (300, [], True)


def test_pages_that_never_add_up_are_not_called_complete():
    airflow = finished(StandIn(2), 120, apart=0)
    answer = airflow.answer
    airflow.answer = lambda path, query: answer(path, query | {"offset": ["0"]})
    history = read(airflow)
    assert (len(history.attempts), history.complete) == (50, False)
    assert "did not add up" in history.notes[0]


def test_pages_that_add_up_are_read_once():
    airflow = finished(StandIn(2), 300)
    assert (read(airflow).complete, airflow.rows_served) == (True, 301)
