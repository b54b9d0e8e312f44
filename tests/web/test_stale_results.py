"""A result is stale when something that it read has changed, and only then."""

import time
from datetime import UTC, datetime

import pytest

from planner.store import jobs, models, retention
from planner.web import links

KINDS = {"forecast", "scenario", "advice", "backfill-plan", "replay", "upgrade"}
OVERRIDE = {"state": "scheduled", "resource": "warehouse", "page_after": "9m"}


def history_from(days_ago):
    start, end = (datetime.fromtimestamp(time.time() - days_ago * 86400 + n, UTC).isoformat() for n in (0, 60))
    return f"dag_id,task_id,run_id,state,start_date,end_date\nother,t,r{days_ago},success,{start},{end}\n"


@pytest.fixture
def url(api, plan):
    own = f"/api/v1/plans/{plan.pk}"
    assert api.post(f"{own}/sources/", history_from(20)).status_code == 200
    for kind in KINDS:
        jobs.start(plan, kind, {}, "owner")
    return own


def stale(api, url):
    return {job["kind"] for job in api.get(f"{url}/jobs/").json()["results"] if job["stale"]}


@pytest.mark.parametrize(
    ("method", "path", "body", "kinds"),
    [
        ("post", "alert_overrides/", OVERRIDE, {"replay"}),
        ("post", "incidents/", {"name": "x", "start": "2026-01-01T00:00", "end": "2026-01-01T01:00"}, {"replay"}),
        ("post", "waivers/", {"rule": "closed-limit"}, {"upgrade"}),
        ("patch", "settings/", {"name": "renamed"}, set()),
        ("patch", "settings/", {"parallelism": 3}, KINDS),
        ("patch", "pools/warehouse/", {"slots": 77}, KINDS),
        ("post", "sources/", history_from(2), KINDS),
    ],
    ids=["override", "incident", "waiver", "name", "setting", "pool", "history"],
)
def test_a_change_outdates_the_results_that_read_it(api, url, method, path, body, kinds):
    assert getattr(api, method)(f"{url}/{path}", body).status_code < 300
    assert stale(api, url) == kinds


def test_pages_say_so_when_history_expires(web, plan, url):
    listing = links.page("start", plan, "replay")
    assert "stale" not in web.get(listing).text
    retention.keep_history_for(plan, 5, confirmed=1)
    assert "stale" in web.get(listing).text
    job = plan.jobs.get(kind="replay")
    job.status, job.result = "done", {"summary": "s", "comparison": [], "replayed": ["2026-01-01", "2026-01-02"]}
    job.save()
    assert "The history has changed" in web.get(links.page("job", plan, job.pk)).text


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_the_tab_keeps_the_last_good_forecast(web, plan, ending, monkeypatch):
    monkeypatch.setattr(jobs, "KEPT_OF_EACH_KIND", 1)
    good = plan.jobs.create(kind="forecast", arguments={}, revision=1, status="done")
    for seed in range(3):
        later = jobs.start(plan, "forecast", {"seed": seed}, "owner")
        assert web.get(links.page("forecast", plan)).url == links.page("job", plan, later.pk)
        models.Job.objects.filter(pk=later.pk).update(status=ending)
    assert web.get(links.page("forecast", plan)).url == links.page("job", plan, good.pk)
    assert f"{ending}, so this is the last that finished" in web.get(links.page("alerts", plan)).text
