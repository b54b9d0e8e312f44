"""Text that a database cannot store, or that is as long as it may be. The suite runs these on PostgreSQL too."""

import json
import random
import re
from urllib.parse import quote

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import IntegrityError, transaction
from django.urls import get_resolver

from planner.store import models, polling
from tests.helpers import dag, document, task
from tests.stand_in import TOKEN, StandIn, serving
from tests.web.forms import opened
from tests.web.test_roles import routes

ODD = pytest.mark.parametrize(("odd", "cause"), [("a\0b", "NUL"), ("a\ud800b", "surrogate")], ids=["NUL", "surrogate"])


def errors(response):
    assert (response.status_code, response["Content-Type"]) == (400, "application/json"), response.content[:300]
    return [(error["path"], error["message"]) for error in response.json()["errors"]]


@pytest.fixture
def urls(plan, owner):
    values = {"plan_id": plan.pk, "user_id": owner.pk, "kind": "pool"}
    return [
        re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(values.get(name[1], 1)), route)
        for route, _ in routes(get_resolver().url_patterns)
    ]


def test_a_nul_in_any_query_is_refused_by_name(web, urls):
    for url in urls:
        response = web.get(f"{url}?key=a%00b")
        if url.startswith(("/api/", "/healthz")):
            assert errors(response) == [("key", "This holds a NUL character (U+0000), which cannot be stored.")]
        else:
            assert (response.status_code, "<code>key</code>: This holds a NUL" in response.text) == (400, True)


def test_a_nul_in_a_path_a_header_or_the_cookie_is_refused_by_name(api, client, plan):
    url = f"/api/v1/plans/{plan.pk}"
    assert errors(api.get(f"{url}/verdicts/a%00b/"))[0][0] == "path"
    assert errors(api.get(f"{url}/", headers={"User-Agent": "a\0b"}))[0][0] == "User-Agent"
    assert errors(client.get(f"{url}/", headers={"Cookie": r'slotwise_session="\000aaaaaaaaaa"'}))[0][0] == "Cookie"


@ODD
def test_odd_text_in_a_scenario_is_refused_with_its_place(api, plan, odd, cause):
    changes = [{"kind": "task", "name": "finance/build", "field": "duration", "value": {"median": [odd]}}]
    ((path, message),) = errors(api.post(f"/api/v1/plans/{plan.pk}/scenario/", json.dumps({"changes": changes})))
    assert (path, cause in message) == ("changes[0].value.median[0]", True)
    assert not models.Job.objects.exists()


@ODD
def test_odd_text_in_any_body_is_never_a_server_error(api, plan, odd, cause):
    url, attempt = f"/api/v1/plans/{plan.pk}", {"dag_id": "finance", "task_id": "build", "run_id": "r"}
    refused = [
        api.put(f"{url}/connection/", json.dumps({"url": f"http://127.0.0.1:1/{odd}"})),
        api.put(f"{url}/connection/", json.dumps({"url": "http://127.0.0.1:1", "password": odd})),
        api.post(f"{url}/forecast/", json.dumps({odd: 1})),
        api.post(f"{url}/pools/", json.dumps({"name": odd, "slots": 1})),
        api.post(f"{url}/pools/", json.dumps({"name": "p", "slots": odd})),
        api.post(f"{url}/pools/", json.dumps({"name": "p", "slots": 1, odd: 1})),
        api.post(f"{url}/cases/", json.dumps(attempt | {"run_id": odd})),
        api.post("/api/v1/plans/import/", json.dumps({"name": odd})),
        api.post("/api/v1/check/", json.dumps(document(dag("d", task("t", odd))))),
        api.post("/api/v1/check/", json.dumps(document(dag("d", task("t", pool=odd), schedule=odd)))),
    ]
    assert all(errors(response) for response in refused)
    tolerated = [
        api.post(f"{url}/cases/", json.dumps(attempt | {"messages": odd})),
        api.post(f"{url}/cases/", json.dumps(attempt | {"url": odd})),
        api.post(f"{url}/sources/", json.dumps({odd: {"slots": 1, "description": odd}})),
        api.post(f"{url}/sources/", json.dumps({"executor": odd, "workers": {"replicas": odd}, "config": {odd: 1}})),
        api.post(f"{url}/sources/", json.dumps({"services": {odd: {"command": f"celery worker -q {odd}"}}})),
    ]
    assert all(response.status_code < 300 or errors(response) for response in tolerated)


@ODD
@pytest.mark.slow
def test_odd_text_in_any_field_of_any_form_is_never_a_server_error(web, plan, urls, odd, cause):
    pages = [url for url in urls if not url.startswith("/api/")] + [f"/plans/{plan.pk}/start/scenario/"]
    tried = 0
    for url in pages:
        context = web.get(url).context
        if context and "form" in context:
            # This is the one way in which a form can carry half of a surrogate pair.
            fields = {field.name: odd for field in context["form"] if not field.is_hidden}
            fields |= {field.name: str(field.value() or "") for field in context["form"].hidden_fields()}
            body = "".join(
                f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value.encode("utf-7").decode()}\r\n'
                for name, value in fields.items()
            )
            with transaction.atomic():
                response = web.generic(
                    "POST", url, f"{body}--b--\r\n", "multipart/form-data; boundary=b; charset=utf-7"
                )
                transaction.set_rollback(True)
            assert response.status_code < 500, url
            tried += 1
    assert tried >= 8


def test_a_nul_in_a_form_is_shown_beside_its_field(web, plan):
    url = f"/plans/{plan.pk}/start/scenario/"
    typed = opened(web, url) | {"days": "3"}
    field = next(name for name in web.get(url).context["form"].fields if "value" in name)
    assert "Null characters" in web.post(url, typed | {field: "a\0b"}).context["form"].errors[field][0]


def test_the_name_of_an_upload_is_stored_without_its_nul(web, plan):
    upload = SimpleUploadedFile("po\0ols.csv", b"name,slots\nnew,3\n")
    assert web.post(f"/api/v1/plans/{plan.pk}/sources/", {"files": upload}).status_code == 200
    assert "pools.csv" in web.get(f"/api/v1/plans/{plan.pk}/sources/").text


def test_a_search_that_is_too_long_for_the_database_is_refused(api, plan):
    assert errors(api.get(f"/api/v1/plans/{plan.pk}/tasks/?q={'x' * 60_000}"))[0][0] == "q"


def long_name(seed, length=250):
    """Four bytes to a letter, and random, because PostgreSQL compresses what it can."""
    letters = random.Random(seed)
    return "".join(chr(letters.randrange(0x20000, 0x2A6D0)) for _ in range(length))


def test_the_longest_names_are_stored_and_found(api):
    pool, queue, dag_id, task_id = long_name(1, 256), long_name(2, 256), long_name(3), long_name(4)
    needs = [long_name(number, 256) for number in range(5, 9)]
    tasks = task(task_id, pool=pool, queue=queue, requires=needs), task("next", task_id, executor=long_name(9, 256))
    worker = {"name": long_name(10, 256), "queues": [queue], "concurrency": 1, "provides": []}
    stated = document(dag(dag_id, *tasks, owner=pool), pools={pool: 1}, workers=[worker], name=long_name(11, 256))
    imported = api.post("/api/v1/plans/import/", stated)
    assert imported.status_code == 201, imported.text
    url = f"/api/v1/plans/{imported.json()['id']}"
    assert api.get(f"{url}/tasks/?pool={quote(pool)}").json()["results"][0]["task_id"] == task_id
    finding = max(models.Finding.objects.all(), key=lambda finding: len(finding.key))
    assert len(finding.key.encode()) > 2704
    assert api.get(f"{url}/tasks/?finding={quote(finding.key)}").json()["count"] >= 1
    finding.pk = None
    with pytest.raises(IntegrityError), transaction.atomic():
        finding.save()


def test_a_waiting_attempt_with_the_longest_names_is_stored(api, plan):
    attempt = {"dag_id": long_name(1), "task_id": long_name(2), "dag_run_id": long_name(3), "map_index": -1}
    attempt |= {"try_number": 1, "state": "queued", "pool": long_name(4), "pool_slots": 1, "queue": long_name(5)}
    with serving(StandIn()) as airflow:
        airflow.instances[:] = [attempt | {"start_date": None}]
        api.put(f"/api/v1/plans/{plan.pk}/connection/", {"url": airflow.url, "token": TOKEN})
        polling.poll(models.Connection.objects.get())
    assert models.Waiting.objects.get().run_id == attempt["dag_run_id"]
