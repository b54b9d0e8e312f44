"""Why? when Airflow hangs, fails in part, or has the task in a loop."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from planner.sources.airflow import client
from planner.sources.airflow.client import Patience
from planner.sources.airflow.paging import timestamp
from planner.store import connections, live_evidence, models, polling
from planner.triage.evidence import identified
from tests.stand_in import TOKEN, StandIn, serving

NAMES = {"dag_id": "finance", "run_id": "r", "task_id": "report"}
INSTANCE = "/dags/finance/dagRuns/r/taskInstances/report"


@pytest.fixture
def airflow(plan, monkeypatch):
    monkeypatch.setattr(client, "LONGEST_DELAY", 0)
    own = {"dag_id": "finance", "task_id": "report", "dag_run_id": "r", "map_index": -1, "try_number": 1}
    own |= {"state": "queued", "pool": "default_pool", "pool_slots": 1, "queue": "reports"}
    with serving(StandIn()) as stand_in:
        stand_in.instances[:] = [own | {"queued_when": timestamp(time.time() - 100)}]
        connections.set_connection(plan, stand_in.url, TOKEN, "", "")
        yield stand_in


@pytest.fixture
def why(api, plan):
    return lambda **stated: api.post(f"/api/v1/plans/{plan.pk}/cases/", NAMES | stated).json()


def give_up_after(monkeypatch, seconds):
    monkeypatch.setattr(live_evidence, "TRIAGE", Patience(seconds, seconds, seconds))


@pytest.mark.parametrize("outage", ["hang", "drip", 502])
def test_the_last_poll_stands_in_for_an_airflow_that_does_not_answer(airflow, why, monkeypatch, outage):
    polling.poll(models.Connection.objects.get())
    give_up_after(monkeypatch, 0.2)
    airflow.outage = lambda: outage
    case = why()
    assert (case["boundary"], case["evidence"]["state"], case["evidence"]["queue"]) == ("no-route", "queued", "reports")
    assert "What the last poll saw of it" in " ".join(case["because"])


def test_what_is_stated_outranks_the_last_poll(airflow, why):
    polling.poll(models.Connection.objects.get())
    airflow.faults[INSTANCE] = [500] * 20
    evidence = why(state="running")["evidence"]
    assert (evidence["state"], evidence["queued_at"], evidence["scheduler_healthy"]) == ("running", None, True)
    assert why(try_number=2)["evidence"]["state"] is None


def test_what_airflow_did_answer_is_kept_when_one_part_hangs(airflow, why, monkeypatch):
    give_up_after(monkeypatch, 60)
    answer, has_pool = airflow.answer, threading.Event()

    def hang_until_the_pool_is_read(path, query):
        if path == "/pools/default_pool":
            has_pool.set()
        if path == "/eventLogs":
            has_pool.wait(90)
            return 500, {}
        return answer(path, query)

    airflow.answer = hang_until_the_pool_is_read
    case = why()
    assert (case["evidence"]["state"], case["evidence"]["pool_exists"]) == ("queued", True)
    assert "Not read: the event log." in " ".join(case["because"])


@pytest.mark.django_db(transaction=True)
def test_cases_that_wait_for_airflow_leave_threads_for_the_site(airflow, plan, monkeypatch):
    give_up_after(monkeypatch, 60)
    recovered = threading.Event()
    airflow.outage = lambda: recovered.wait(60) and None
    with ThreadPoolExecutor(8) as threads:
        asked = as_completed(threads.submit(live_evidence.ask_airflow, plan, identified(NAMES)) for _ in range(8))
        turned_away = [next(asked).result().error for _ in range(4)]
        recovered.set()
        assert [future.result().evidence.state for future in asked] == ["queued"] * 4
    assert all("other cases are waiting" in error for error in turned_away)
    assert live_evidence.ask_airflow(plan, identified(NAMES)).error == ""


def test_a_task_in_a_loop_is_found_by_its_region(airflow, why):
    airflow.with_loops()
    waiting = why(dag_id="looped", run_id="r2", task_id="body.__loop_gate")["evidence"]
    assert (waiting["state"], waiting["try_number"], waiting["map_index"]) == ("scheduled", 2, -1)

    earlier = why(dag_id="fanned", run_id="r1", task_id="body.fan", map_index=1, try_number=1)["evidence"]
    tries = [own for own in airflow.earlier_tries if own["task_id"] == "body.fan"]
    (last,) = [own for own in tries if own["loop_iteration"]["iteration"] == 2]
    assert (earlier["state"], earlier["started_at"]) == ("failed", last["start_date"])
    assert "give its map index" in why(dag_id="fanned", run_id="r1", task_id="body.fan")["errors"][0]["message"]
