import json

import pytest

from planner.web import links
from tests.cli.test_files import slotwise
from tests.helpers import DATA
from tests.web.forms import submit

URL = "https://airflow.example/dags/finance/runs/manual__2027-01-01T00:00:00+00:00/tasks/build"
MESSAGES = "connecting to postgresql://etl:hunter2-not-kept@db/prod\n<b>pool</b>"


def test_a_case_keeps_no_secret_and_never_changes(api, plan):
    url = f"/api/v1/plans/{plan.pk}"
    case = api.post(f"{url}/cases/", {"url": URL, "state": "scheduled", "messages": MESSAGES}).json()
    assert case["boundary"] == "never-fits"
    assert "hunter2" not in json.dumps(case) + api.get(f"{url}/cases/{case['id']}/markdown/").text
    api.patch(f"{url}/pools/warehouse/", {"slots": 50})
    own = f"{url}/cases/{case['id']}/"
    assert api.patch(own, {}).status_code == 405
    assert api.get(own).json() == case


def test_the_form_needs_an_attempt_and_says_what_became_of_the_lines(web, plan):
    assert submit(web, links.page("triage", plan)).context["form"].errors
    page = submit(web, links.page("triage", plan), url=URL, state="scheduled", messages=MESSAGES).text
    assert "0 lines recognised and 2 dropped" in page
    assert "hunter2" not in page


@pytest.mark.slow
def test_the_command():
    plan = DATA / "cases" / "five-slots-and-reports.yaml"
    found = json.loads(slotwise("triage", plan, URL, "--state", "scheduled", "--format", "json").stdout)
    assert (found["boundary"], found["more_workers_help"]) == ("never-fits", False)
    assert slotwise("triage", plan, "https://airflow.example/home").returncode == 2


def test_a_mistyped_task_is_not_given_default_routing(api, plan):
    case = api.post(f"/api/v1/plans/{plan.pk}/cases/", {"url": URL.replace("build", "biuld"), "state": "queued"}).json()
    assert case["boundary"] == "not-enough-evidence"
    assert "Did you mean finance/build?" in case["because"][0]


def test_an_admin_deletes_a_case_through_the_api(api, plan):
    url = f"/api/v1/plans/{plan.pk}/cases/"
    own = f"{url}{api.post(url, {'url': URL}).json()['id']}/"
    assert api.delete(f"{own}?dry_run=true").status_code == 204
    assert api.get(own).status_code == 200
    assert api.delete(own).status_code == 204
    assert (api.get(own).status_code, api.delete(own).status_code) == (404, 404)


def test_an_admin_deletes_a_case_after_confirming(web, plan):
    case = submit(web, links.page("triage", plan), url=URL).context["case"]
    url = links.page("delete-case", plan, case.pk)
    assert url in web.get(links.page("case", plan, case.pk)).text
    assert "It cannot be undone" in web.get(url).text
    assert plan.cases.exists()
    assert f"Deleted case {case.pk}" in submit(web, url).text
    assert "An admin may have deleted it" in web.get(links.page("case", plan, case.pk)).text
