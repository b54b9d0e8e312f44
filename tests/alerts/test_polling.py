import re
import time
from datetime import UTC, datetime

import pytest

from planner.sources.airflow.client import Patience
from planner.store import models, polling
from planner.web import links
from tests.stand_in import TOKEN, StandIn, serving


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).isoformat()


def one_waiting(airflow, **fields):
    """Leave Airflow with a single attempt, queued where no worker reads."""
    own = {"dag_id": "finance", "task_id": "report", "dag_run_id": "r", "map_index": -1, "try_number": 1}
    own |= {"state": "queued", "pool": "default_pool", "pool_slots": 1, "queue": "reports", "start_date": None}
    airflow.instances[:] = [own | fields]
    return airflow.instances[0]


@pytest.fixture(params=[2, 3])
def airflow(request, api, plan):
    with serving(StandIn(request.param)) as own:
        api.put(f"/api/v1/plans/{plan.pk}/connection/", {"url": own.url, "token": TOKEN})
        yield own


@pytest.fixture
def scrape(api, plan):
    def gauges(poll=True):
        if poll:
            models.Connection.objects.update(next_poll_at=0)
            polling.poll(models.Connection.objects.get())
        lines = re.findall(r"^slotwise_(\w+)\{(.*)\} (\S+)$", api.get(f"/api/v1/plans/{plan.pk}/metrics/").text, re.M)
        return {name: float(value) for name, labels, value in lines if '"reports"' in labels or "state" not in labels}

    return gauges


def test_age_survives_a_requeue_and_ends_with_the_wait(airflow, scrape):
    attempt = one_waiting(airflow, queued_when=ago(590))
    assert scrape()["oldest_waiting_seconds"] == pytest.approx(590, abs=5)
    attempt.update(state="scheduled", queued_when=None, scheduled_when=ago(1))
    assert scrape()["oldest_waiting_seconds"] >= 590
    attempt.update(state="queued", queued_when=ago(0))
    gauges = scrape()
    assert (gauges["oldest_waiting_seconds"] >= 590, gauges["waiting_attempts"]) == (True, 1)
    attempt.update(state="running", start_date=ago(0))
    assert scrape().get("waiting_attempts", 0) == 0


def test_a_wait_with_no_time_of_its_own_counts_from_its_first_sighting(airflow, scrape):
    one_waiting(airflow, state="scheduled", pool="reports")
    scrape()
    models.Waiting.objects.update(since=time.time() - 400)
    assert scrape()["oldest_waiting_seconds"] == pytest.approx(400, abs=5)


def test_a_failed_poll_never_reads_as_zero(airflow, scrape, api, web, plan):
    assert scrape(poll=False) == {"poll_age_seconds": float("inf"), "poll_success": 0}
    assert api.get(f"/api/v1/plans/{plan.pk}/waiting/").status_code == 404
    one_waiting(airflow, queued_when=ago(100))
    good = scrape()
    airflow.faults["/dags/~/dagRuns/~/taskInstances"] = [403]
    after = scrape()
    assert (good["poll_success"], after["poll_success"]) == (1, 0)
    assert (after["oldest_waiting_seconds"], after["waiting_attempts"]) == (good["oldest_waiting_seconds"], 1)
    assert "403" in web.get(links.page("waiting", plan)).text


def test_the_oldest_attempt_is_listed_and_can_be_triaged(airflow, scrape, api, web, plan):
    one_waiting(airflow, queued_when=ago(100))
    scrape()
    (row,) = api.get(f"/api/v1/plans/{plan.pk}/waiting/?state=queued&resource=reports").json()["results"]
    assert (row["task_id"], row["run_id"], round(row["age_s"], -1)) == ("report", "r", 100)
    assert "finance/report" in web.get(links.page("waiting", plan, resource="reports")).text
    named = {key: row[key] for key in ("dag_id", "run_id", "task_id")}
    assert api.post(f"/api/v1/plans/{plan.pk}/cases/", named).json()["boundary"] == "no-route"


def many(airflow, number, **fields):
    own = one_waiting(airflow, **fields)
    airflow.instances[:] = [own | {"dag_run_id": f"r{n}"} for n in range(number)]


def waiting_since(seconds):
    models.Waiting.objects.update(since=time.time() - seconds)


def test_instances_that_have_not_started_are_not_downloaded(airflow, scrape):
    many(airflow, 200, state=None)
    airflow.instances[0].update(state="queued", queued_when=ago(100))
    airflow.instances[1].update(state="running", queued_when=ago(20), start_date=ago(10))
    airflow.instances[2].update(state="failed", updated_at=ago(9000))
    assert (scrape()["waiting_attempts"], airflow.rows_served) == (1, 2)


def test_an_attempt_that_one_poll_misses_keeps_its_age(airflow, scrape):
    attempt = one_waiting(airflow, state="scheduled", pool="reports")
    scrape()
    waiting_since(400)
    airflow.instances.clear()
    assert scrape().get("waiting_attempts", 0) == 0
    airflow.instances.append(attempt)
    assert scrape()["oldest_waiting_seconds"] >= 400


def test_an_attempt_is_still_counted_while_the_pages_do_not_add_up(airflow, scrape):
    many(airflow, 3, state="scheduled", pool="reports")
    scrape()
    waiting_since(400)
    airflow.page_limit, airflow.has_batch, answer = 2, False, airflow.answer
    airflow.answer = lambda path, query: answer(path, query | {"offset": ["0"]})
    assert [scrape()["waiting_attempts"] for _ in range(3)] == [3, 3, 2]
    airflow.answer = answer
    scrape()
    assert models.Waiting.objects.filter(since__lte=time.time() - 400).count() == 3


@pytest.mark.parametrize("airflow", [2], indirect=True)
def test_airflow_2_gives_every_waiting_attempt_though_it_pages_in_no_order(airflow, scrape):
    many(airflow.in_no_order(), 200, queued_when=ago(100))
    assert scrape()["waiting_attempts"] == 200


@pytest.mark.parametrize("away", ["deferred", "up_for_reschedule"])
def test_a_task_that_ran_while_out_of_sight_begins_a_new_wait(airflow, scrape, away):
    attempt = one_waiting(airflow, queued_when=ago(500), start_date=ago(9000))
    scrape()
    attempt.update(state=away, end_date=ago(1) if away == "up_for_reschedule" else None)
    scrape()
    attempt.update(state="scheduled", pool="reports")
    assert scrape()["oldest_waiting_seconds"] == 0


@pytest.mark.parametrize("airflow", [3], indirect=True)
def test_iterations_of_a_loop_wait_separately(airflow, scrape):
    first = one_waiting(airflow, queued_when=ago(500), region_id="loop", region_index=1)
    scrape()
    first.update(queued_when=ago(0), region_index=2)
    assert scrape()["oldest_waiting_seconds"] < 400
    airflow.instances.append(first | {"region_index": 3})
    assert scrape()["waiting_attempts"] == 2


def test_a_poll_does_not_wait_out_an_outage(airflow, scrape, monkeypatch):
    monkeypatch.setattr(polling, "POLL", Patience(outage=0, answer=60))
    airflow.outage = lambda: 503
    assert (scrape()["poll_success"], len(airflow.requests)) == (0, 3)


def test_the_gauges_need_a_token(client, plan):
    assert client.get(f"/api/v1/plans/{plan.pk}/metrics/").status_code == 401


def test_waiting_shows_a_last_start_only_where_one_was_seen(airflow, scrape, web, plan):
    stuck = one_waiting(airflow, queued_when=ago(900))
    scrape()
    assert "No start seen" in web.get(links.page("waiting", plan)).text
    airflow.instances.append(stuck | {"task_id": "b", "state": "running", "queued_when": ago(9), "start_date": ago(5)})
    scrape()
    airflow.instances.pop()
    scrape()
    page = web.get(links.page("waiting", plan))
    assert "No start seen" not in page.text
    assert page.context["gauges"][0][1] >= 5
