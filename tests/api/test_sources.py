import io
import time
from datetime import UTC, datetime, timedelta

import pytest
from django.core import serializers
from django.test.client import MULTIPART_CONTENT
from django.utils import timezone

from planner.store import history, jobs, models, plans, timers
from planner.web import links
from tests.helpers import DATA
from tests.sources.test_tables import HEADER
from tests.stand_in import TOKEN, StandIn, serving


def rows(*attempts):
    def line(run, state, days_ago, length=None):
        start = time.time() // 86400 * 86400 - days_ago * 86400
        times = [start, start + 1, *((start + 5, start + 5 + length) if length else (None, None))]
        cells = [datetime.fromtimestamp(moment, UTC).isoformat() if moment else "" for moment in times]
        return f"finance,{run},new,-1,1,{state},warehouse,1,default,{','.join(cells)}"

    return "\n".join([HEADER, *(line(*attempt) for attempt in attempts)])


@pytest.fixture
def url(plan):
    return f"/api/v1/plans/{plan.pk}"


def test_several_files_merge_with_a_preview_and_no_secret_is_stored(api, url, plan):
    def files():
        names = ("airflow_settings.yaml", "docker-compose.yaml")
        return {"files": [io.BytesIO((DATA / "inputs" / name).read_bytes()) for name in names]}

    preview = api.post(f"{url}/sources/?dry_run=true", files(), MULTIPART_CONTENT).json()
    assert "no-worker" in [finding["rule"] for finding in preview["effects"]["cleared"]["findings"]]
    assert api.post(f"{url}/sources/", files(), MULTIPART_CONTENT).json()["changes"] == preview["changes"]
    listed = {source["kind"]: source for source in api.get(f"{url}/sources/").json()["results"]}
    assert "pools.half_filled.slots" in listed["Astronomer settings"]["unknown"]
    everything = [*models.Source.objects.all(), *models.Change.objects.all(), *models.Revision.objects.all()]
    everything += models.LayerPiece.objects.all()
    assert "FAKE-SECRET" not in serializers.serialize("json", everything)
    assert api.get(f"{url}/export/pools/").json()["harvest_api"]["slots"] == 8


def test_history_loads_once_updates_and_expires(api, url, plan):
    api.post(f"{url}/tasks/", {"dag_id": "finance", "task_id": "new"})
    first = rows(("a", "success", 20, 100), ("b", "queued", 2), ("ancient", "success", 500, 1))
    answer = api.post(f"{url}/sources/", first).json()
    assert "1 attempt fell outside" in answer["sources"][0]["notes"][-1]
    before = list(plan.history.values_list("id", "count"))
    assert api.post(f"{url}/sources/", first).json()["changes"] == []
    assert list(plan.history.values_list("id", "count")) == before

    api.post(f"{url}/sources/", rows(("b", "success", 2, 300)))
    api.post(f"{url}/sources/", first)
    assert history.load(plan)["state"].to_list() == ["success", "success"]
    assert api.get(f"{url}/tasks/finance/new/").json()["duration"] == {"median": 200, "p95": 290}
    assert api.get(f"{url}/history/waits/").json()["results"][0]["p50_s"] == 4

    api.patch(f"{url}/tasks/finance/new/", {"duration": 7})
    api.post(f"{url}/sources/", rows(("c", "success", 1, 900)))
    assert api.get(f"{url}/tasks/finance/new/").json()["duration"] == 7
    assert api.put(f"{url}/history/", {"keep_days": 10}).json()["attempts"] == 2


@pytest.fixture
def airflow(api, url):
    with serving(StandIn()) as stand_in:
        assert api.put(f"{url}/connection/", {"url": stand_in.url + "/api/v2", "token": TOKEN}).status_code == 200
        yield stand_in


def synced(api, url, query=""):
    job = api.post(f"{url}/sync/{query}")
    jobs.run.call_local(job.json()["id"])
    return api.get(job["Location"]).json()


@pytest.mark.django_db(transaction=True)
def test_a_sync_previews_applies_and_then_asks_only_for_new_history(api, web, url, plan, airflow):
    preview = synced(api, url, "?dry_run=true")
    assert (preview["status"], models.Revision.objects.count()) == ("done", 1)
    job = synced(api, url)
    assert job["result"]["change_count"] == preview["result"]["change_count"] > 50
    assert synced(api, url)["result"]["change_count"] == 0
    asked = [path.partition("updated_at_gte=")[2][:10] for path in airflow.requests if "updated_at_gte" in path]
    assert asked[0] < asked[-1]
    pages = [links.page("job", plan, job["id"]), links.page("sources", plan), links.page("history", plan)]
    pages += [links.page("connection", plan), links.page("task", plan, key="healthy/train")]
    shown = [web.get(page).text for page in pages]
    assert f"Airflow ({airflow.url})</a></span>, read just now" in shown[-1]
    stored = serializers.serialize("json", [*models.Connection.objects.all(), *models.Job.objects.all()])
    assert TOKEN not in "".join(shown) + stored + api.get(f"{url}/connection/").text


@pytest.mark.django_db(transaction=True)
def test_a_sync_that_cannot_list_the_dags_leaves_the_plan_and_says_why(api, web, url, plan, airflow):
    before = plans.load(plan)
    airflow.faults["/dags"] = [403]
    job = synced(api, url)
    assert (job["status"], plans.load(plan), history.size(plan)) == ("failed", before, 0)
    assert "403 to /api/v2/dags" in job["message"]
    assert "The last sync failed" in web.get(links.page("overview", plan)).text


def test_a_changed_address_drops_the_credentials(api, url, airflow):
    assert api.put(f"{url}/connection/", {"url": airflow.url, "sync_every": 5}).json()["has_credentials"]
    assert not api.put(f"{url}/connection/", {"url": "http://127.0.0.1:1"}).json()["has_credentials"]
    assert api.put(f"{url}/connection/", {"url": "http://me:secret@127.0.0.1:1"}).status_code == 400


def test_the_timer_starts_one_sync_however_many_workers_fire_it(api, url, airflow):
    api.put(f"{url}/connection/", {"url": airflow.url, "sync_every": 5})
    for _ in range(2):
        timers.every_minute.call_local()
        models.Job.objects.update(status="done")
    assert models.Job.objects.count() == 1
    models.Connection.objects.update(sync_started_at=timezone.now() - timedelta(minutes=5))
    timers.every_minute.call_local()
    assert models.Job.objects.count() == 2


def test_a_job_whose_worker_went_silent_fails_visibly_and_can_run_again(api, url, airflow):
    location = api.post(f"{url}/sync/")["Location"]
    models.Job.objects.update(status="running", heard_at=timezone.now() - timedelta(minutes=5))
    assert api.get(location).json()["status"] == "failed"
    again = api.post(location)
    assert again.json()["status"] == "queued"
    assert api.delete(again["Location"]).json()["status"] == "cancelled"
