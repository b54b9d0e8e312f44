"""The OpenAPI document against real answers. Schemathesis sends odd requests, but seldom reaches a full result."""

import json
import re
from dataclasses import dataclass, make_dataclass
from typing import Annotated

import pytest
from jsonschema import Draft202012Validator
from pydantic import Field

from planner.api.openapi import add_schemas, schema_of
from tests.helpers import dag, document, task

PLAN = document(
    dag("etl", task("wide", pool="p", pool_slots=9), task("after", "wide")),
    dag("calls", task("fetch", uses=[{"name": "crm", "requests": 5}], duration=60, retries=2, map_count=8)),
    name="typed",
    pools={"p": 2},
    dependencies=[{"name": "crm", "max_concurrency": 2, "rate_limit": {"burst": 5, "per_second": 0.5}}],
    waivers=[{"rule": "exceeds-pool", "reason": "Known", "until": "2999-01-01"}],
)
LISTS = ("findings/", "verdicts/", "alerts/", "dependency-peaks/", "revisions/", "pools/", "tasks/")


def test_every_reference_resolves_and_full_answers_fit_their_schemas(api):
    spec = api.get("/api/v1/schema/?format=json").json()
    references = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(spec)))
    assert references <= {f"#/components/schemas/{name}" for name in spec["components"]["schemas"]}

    def check(method, path, response):
        schema = spec["paths"][f"/api/v1/{path}"][method]["responses"][str(response.status_code)]
        schema = schema["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": spec["components"]}).validate(response.json())
        return response.json()

    check("post", "check/", api.post("/api/v1/check/", PLAN))
    url = f"/api/v1/plans/{check('post', 'plans/import/', api.post('/api/v1/plans/import/', PLAN))['id']}/"
    for path in LISTS:
        assert check("get", "plans/{plan_id}/" + path, api.get(url + path))["results"]
    for path in ("", "export/", "history/", "sources/", "settings/"):
        check("get", "plans/{plan_id}/" + path, api.get(url + path))
    check("get", "plans/{plan_id}/verdicts/{key}/", api.get(url + "verdicts/calls/fetch/"))
    override = {"state": "scheduled", "resource": "p", "page_after": "1h"}
    preview = api.post(url + "alert_overrides/?dry_run=true", override)
    assert check("post", "plans/{plan_id}/alert_overrides/", preview)["outcome"]["thresholds"]


@dataclass
class Inner:
    read_as: Annotated[int, Field(serialization_alias="written_as")]


@dataclass
class Outer:
    inner: list[Inner]
    namesake: make_dataclass("Pool", [("colour", str)])  # A plan has a Pool too.


@pytest.mark.parametrize(("place", "key"), [("requestBody", "read_as"), ("responses", "written_as")])
def test_a_nested_dataclass_is_described_as_it_is_read_or_written(place, key):
    operation = {"requestBody": schema_of(Outer), "responses": schema_of(Outer)}
    spec = add_schemas({"paths": {"/": operation}, "components": {}})
    validator = Draft202012Validator(spec["paths"]["/"][place] | {"components": spec["components"]})
    assert validator.is_valid({"inner": [{key: 1}], "namesake": {"colour": "red"}})
    assert not validator.is_valid({"inner": [{key: "one"}], "namesake": {"colour": "red"}})
    assert "slots" in spec["components"]["schemas"]["PoolPart"]["properties"]
