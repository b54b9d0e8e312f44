"""Stored jobs open in pages and the API, and match the schema that the API documents for their kind."""

from html import escape

import pytest
from drf_spectacular.generators import SchemaGenerator
from jsonschema import Draft202012Validator

from planner.plan.read import validate
from planner.store import edits
from planner.web import links
from tests.forecast.released import released, released_job

# For each kind, something that only the details of its page show.
DETAILS = {
    "forecast": "Timeline of one run",
    "scenario": "dependency-overload",
    "backfill-plan": "airflow backfill create",
    "advice": "Shrink workers general from 2 replicas to 1",
}


@pytest.fixture(scope="module")
def job_schema():
    document = SchemaGenerator().get_schema(public=True)
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    get_job = next(operation for operation in operations if operation["operationId"] == "get_job")
    schema = get_job["responses"]["200"]["content"]["application/json"]["schema"]
    return Draft202012Validator(schema | {"components": document["components"]})


def stored_by_the_release(kind):
    plan = edits.import_plan(validate(released()["plan"]), "owner").plan
    old = released_job(kind)
    job = plan.jobs.create(kind=kind, arguments=old["arguments"], result=old["result"], revision=1, status="done")
    for row in old["dag_forecasts"]:
        job.dag_forecasts.create(key=row["dag_id"], data=row)
    return job, f"/api/v1/plans/{plan.pk}/jobs/{job.pk}/"


@pytest.mark.parametrize("kind", DETAILS)
def test_a_job_from_the_release_opens_and_runs_again(kind, web, api, job_schema, jobs_at_once):
    job, url = stored_by_the_release(kind)
    page = web.get(links.page("job", job.plan, job.pk)).text
    assert escape(job.result["summary"]) in page
    assert DETAILS[kind] in page

    old = api.get(url).json()
    assert old["result"] == released_job(kind)["result"]
    job_schema.validate(old)

    new = api.get(api.post(url)["Location"]).json()
    assert (new["status"], new["message"]) == ("done", "")
    assert set(new["result"]) >= set(old["result"])
    job_schema.validate(new)
    del new["result"]["assumptions"]
    assert not job_schema.is_valid(new)


@pytest.mark.parametrize("kind", ["scenario", "advice"])
def test_the_changes_of_a_job_from_the_release_can_be_applied(kind, api):
    _, url = stored_by_the_release(kind)
    (change,) = api.post(f"{url}apply/").json()["changes"]
    assert change["key"] == "warehouse"
    assert change["after"]["slots"] > change["before"]["slots"]


def test_the_parts_of_a_job_are_not_jobs_in_the_api(api):
    job, url = stored_by_the_release("advice")
    part = job.parts.create(plan=job.plan, kind="trial", arguments={}, revision=1)
    part_url = url.replace(f"jobs/{job.pk}/", f"jobs/{part.pk}/")
    assert (api.get(part_url).status_code, api.post(part_url).status_code) == (404, 404)
