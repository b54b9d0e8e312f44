import json

import pytest

from planner.store import jobs, models
from tests.cli.test_files import slotwise
from tests.helpers import dag, document, task
from tests.web.forms import submit
from tests.web.test_pages import crawl

LOAD = task("load", pool="warehouse", map_count=8, duration="10m")
PLAN = document(dag("reports", LOAD, schedule="0 6 * * *", deadline="30m"), pools={"warehouse": 2}, name="p")
SHORT = {"start": "2027-01-04", "days": 2, "replications": 2}
WIDER = [{"kind": "pool", "name": "warehouse", "field": "slots", "value": 8}]
DATES = {"dag_id": "reports", "from_date": "2026-12-01", "to_date": "2026-12-04", "start": "2027-01-04T12:00"}


@pytest.fixture
def url(api):
    return f"/api/v1/plans/{api.post('/api/v1/plans/import/', PLAN).json()['id']}"


@pytest.fixture
def run(api, url, jobs_at_once):
    def job(kind, options):
        found = api.get(api.post(f"{url}/{kind}/", options)["Location"]).json()
        assert found["status"] == "done", found["message"]
        return found

    return job


def test_a_forecast_is_reused_until_the_plan_changes(api, url, run):
    first = run("forecast", SHORT)
    assert first["result"]["waits"][0]["mean_s"] == pytest.approx(900, rel=0.05)
    assert api.get(f"{url}/alerts/?resource=warehouse").json()["results"][0]["basis"] == "forecast"
    assert run("forecast", SHORT)["id"] == first["id"] != run("forecast", SHORT | {"seed": 2})["id"]
    api.patch(f"{url}/pools/warehouse/", {"slots": 8})
    assert api.get(f"{url}/jobs/{first['id']}/").json()["stale"]
    assert api.get(f"{url}/alerts/?resource=warehouse").json()["results"][0]["basis"] == "configuration"
    assert run("forecast", SHORT)["result"]["waits"][0]["mean_s"] < 10


def test_only_the_latest_results_are_kept(url, run, monkeypatch):
    monkeypatch.setattr(jobs, "KEPT_OF_EACH_KIND", 1)
    made = [run("forecast", SHORT | {"seed": seed})["id"] for seed in range(4)]
    assert sorted(models.Job.objects.values_list("id", flat=True)) == made[-2:]


def test_a_cancelled_job_does_not_run(api, url):
    job = api.post(f"{url}/forecast/", SHORT).json()
    api.delete(f"{url}/jobs/{job['id']}/")
    jobs.perform(job["id"])
    assert api.get(f"{url}/jobs/{job['id']}/").json()["status"] == "cancelled"


def test_a_scenario_applies_unless_its_part_has_changed_since(api, url, run):
    apply = f"{url}/jobs/{run('scenario', SHORT | {'changes': WIDER})['id']}/apply/"
    assert api.post(f"{apply}?dry_run=true").json()["changes"][0]["after"]["slots"] == 8
    api.patch(f"{url}/pools/warehouse/", {"slots": 3})
    assert api.post(apply).status_code == 412


def test_advice_applies_and_every_result_has_a_page(api, web, url, run):
    results = [run("forecast", SHORT), run("scenario", SHORT | {"changes": WIDER}), run("backfill-plan", DATES)]
    assert results[2]["result"]["command"].startswith("airflow backfill create")
    results.append(run("advice", SHORT | {"wait_goal": "1m"}))
    advice = run("advice", SHORT)
    pages = crawl(web, "/")
    assert all(any(page.endswith(f"/jobs/{job['id']}/") for page in pages) for job in [*results, advice])
    assert api.post(f"{url}/jobs/{advice['id']}/apply/").json()["changes"][0]["key"] == "warehouse"


def test_the_form_starts_a_job_or_says_what_is_wrong(web, url, jobs_at_once):
    form = f"{url.removeprefix('/api/v1')}/start/forecast/"
    assert "days" in submit(web, form, days="400").context["form"].errors
    assert "warehouse" in submit(web, form, **SHORT).text


@pytest.mark.slow
def test_the_commands(tmp_path):
    (tmp_path / "plan").write_text(json.dumps(PLAN))

    def output(command):
        return slotwise(*command.split(), "--start", "2027-01-04", "--replications", "2", cwd=tmp_path).stdout

    assert json.loads(output("forecast plan --days 2 --format json"))["dags"][0]["miss_chance"] == 1
    assert "warehouse" in output("advise plan --days 2")
    assert json.loads(output("advise plan --days 2 --wait-goal 1m --format json"))["suggestions"]
    assert "airflow backfill create" in output(
        "backfill plan --dag-id reports --from-date 2026-12-01 --to-date 2026-12-04"
    )


def test_advice_blames_the_limit_behind_the_goal_and_not_a_longer_wait_elsewhere(api, url, run):
    api.post(f"{url}/dags/", {"dag_id": "slow", "schedule": "@daily", "max_active_tasks": 1})
    api.post(f"{url}/tasks/", {"dag_id": "slow", "task_id": "t", "map_count": 50})
    for goal in ({}, {"wait_goal": "1m", "resource": "warehouse"}):
        assert "bottleneck is pool warehouse" in run("advice", SHORT | goal)["result"]["no_help"][0]["why"]


def test_work_that_never_starts_does_not_drown_the_advice(api, url, run):
    api.post(f"{url}/dags/", {"dag_id": "stuck", "schedule": "@daily"})
    api.post(f"{url}/tasks/", {"dag_id": "stuck", "task_id": "t", "pool": "gone"})
    summary = run("advice", SHORT | {"wait_goal": "1m"})["result"]["summary"]
    assert summary.startswith("Raise pool warehouse")
    assert "leaves out pool gone" in summary


def test_a_question_that_cannot_be_answered_is_not_given_a_clean_bill(api, url, run):
    def refusal(kind, options):
        return api.get(api.post(f"{url}/{kind}/", SHORT | options)["Location"]).json()["message"]

    assert "Did you mean 'warehouse'" in refusal("scenario", {"changes": [WIDER[0] | {"name": "warehuose"}]})
    api.post(f"{url}/workers/", {"name": "opaque", "queues": None})
    lost = run("scenario", SHORT | {"changes": [{"kind": "worker", "name": "general", "remove": True}]})
    assert "not known whether 1 more task can run" in lost["result"]["summary"]
    api.patch(f"{url}/dags/reports/", {"schedule": None})
    assert "No run is due" in refusal("advice", {"wait_goal": "1m"})
