"""A form that is sent twice is carried out once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.messages.storage.cookie import CookieStorage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.shortcuts import redirect
from django.test import Client
from django.utils import timezone

from planner.store import accounts, cases, models
from planner.store.models.access import Submission
from planner.web import links, once
from tests.web.forms import last_form, opened, submit

ATTEMPT = {"dag_id": "finance", "task_id": "build", "run_id": "r"}
PASSWORDS = {"password1": "another long one", "password2": "another long one"}
NEW_PASSWORD = {"old_password": "a long password"} | {f"new_{name}": value for name, value in PASSWORDS.items()}
FORMS = {
    "case": ("{plan}/triage/", ATTEMPT, models.Case, 1),
    "person": ("/people/", {"username": "second"} | PASSWORDS, User, 1),
    "plan": ("/plans/new/", {"name": "prod"}, models.Plan, 1),
    "save and add another": ("{plan}/add/pool/", {"name": "p", "slots": 1, "another": "yes"}, models.Pool, 1),
    "edit": ("{plan}/edit/pool/?key=warehouse", {"slots": 9}, models.Revision, 1),
    "delete a part": ("{plan}/delete/pool/?key=warehouse", {}, models.Pool, -1),
    "delete the plan": ("{plan}/delete/", {}, models.Plan, -1),
    "job": ("{plan}/start/upgrade/", {}, models.Job, 1),
    "connection": ("{plan}/connection/", {"url": "http://airflow.invalid", "token": "t"}, models.Connection, 1),
    "password": ("/password/", NEW_PASSWORD, Submission, 1),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_repeat_lands_on_the_first_result(name, web, plan):
    url, typed, model, growth = FORMS[name]
    url, before = url.format(plan=f"/plans/{plan.pk}"), model.objects.count()
    form = opened(web, url) | typed
    first = web.post(url, form)
    models.Job.objects.update(status="failed")  # Starting a job would otherwise reuse it anyway.
    second = web.post(url, form)
    assert (first.status_code, second.status_code, second.url) == (302, 302, first.url)
    assert model.objects.count() == before + growth
    assert "had been sent already" in web.get(second.url).text


def test_reloading_the_new_token_page_makes_no_second_token(web):
    form = opened(web, "/tokens/") | {"label": "pipeline"}
    token = web.post("/tokens/", form).context["token"]
    reloaded = web.post("/tokens/", form, follow=True).text
    assert models.ApiToken.objects.count() == 1
    assert "If you did not copy it, revoke it" in reloaded
    assert token not in reloaded + str(Submission.objects.values()) + str(dict(web.session))


def test_revoking_a_token_that_is_gone_says_so(web, owner):
    accounts.new_token(owner, "old")
    url = f"/tokens/{owner.api_tokens.get().pk}/revoke/"
    owner.api_tokens.all().delete()
    assert "had been revoked already" in web.post(url, follow=True).text


def test_a_form_that_is_opened_again_or_changed_is_a_new_submission(web, plan):
    url = links.page("triage", plan)
    submit(web, url, **ATTEMPT)
    form = opened(web, url) | ATTEMPT
    web.post(url, form)
    web.post(url, form | {"state": "queued"})
    assert plan.cases.count() == 3


def test_a_refused_form_can_be_sent_again(web, plan):
    form = opened(web, "/plans/new/") | {"name": plan.name}
    assert last_form(web.post("/plans/new/", form))["name"] == plan.name
    plan.delete()
    web.post("/plans/new/", form)
    assert models.Plan.objects.count() == 1


def test_a_failure_saves_nothing_and_can_be_retried(web, monkeypatch):
    form = opened(web, "/tokens/") | {"label": "pipeline"}
    with monkeypatch.context() as broken:
        broken.setattr("planner.web.views.tokens.render", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            web.post("/tokens/", form)
    assert not models.ApiToken.objects.exists()
    assert web.post("/tokens/", form).context["token"]


def test_old_submissions_are_forgotten(web):
    Submission.objects.create(digest="old", location="/", created_at=timezone.now() - timedelta(days=31))
    Submission.objects.create(digest="recent", location="/", created_at=timezone.now() - timedelta(days=29))
    submit(web, "/tokens/", label="any")
    assert [Submission.objects.filter(digest=digest).exists() for digest in ("old", "recent")] == [False, True]


def test_uploads_count_by_their_content_and_htmx_is_redirected_in_its_own_way(rf, owner):
    read = []

    @once.once
    def view(request):
        read.append(request.FILES["file"].read())
        return redirect("/done/")

    for content in (b"one", b"two", b"one"):
        request = rf.post("/", {"file": SimpleUploadedFile("plan.yaml", content)}, headers={"HX-Request": "true"})
        request.user, request._messages = owner, CookieStorage(request)
        response = view(request)
    assert (read, response["HX-Redirect"]) == ([b"one", b"two"], "/done/")


def at_once(web, posts):
    """Send each on a connection of its own, as one logged-in browser."""
    start = threading.Barrier(len(posts))

    def send(post):
        client = Client()
        client.cookies.update(web.cookies)
        start.wait(60)
        try:
            return client.post(*post)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(posts)) as threads:
        return list(threads.map(send, posts))


def test_two_requests_that_are_both_asking_airflow_make_one_case(transactional_db, web, plan, monkeypatch):
    both_asking, ask = threading.Barrier(2), cases.ask_airflow

    def ask_together(*arguments):
        # Neither would get past this if the other held the database's lock while it asked.
        both_asking.wait(60)
        return ask(*arguments)

    monkeypatch.setattr(cases, "ask_airflow", ask_together)
    url = links.page("triage", plan)
    responses = at_once(web, [(url, opened(web, url) | ATTEMPT)] * 2)
    assert {response.url for response in responses} == {links.page("case", plan, plan.cases.get().pk)}


def test_concurrent_requests_make_one_token(transactional_db, web):
    responses = at_once(web, [("/tokens/", opened(web, "/tokens/") | {"label": "pipeline"})] * 4)
    assert sorted(response.status_code for response in responses) == [200, 302, 302, 302]
    assert models.ApiToken.objects.count() == 1


def test_of_two_concurrent_forms_for_one_thing_the_second_is_refused(transactional_db, web, plan):
    person = f"/people/{User.objects.create(username='second').pk}/"
    airflow = links.page("connection", plan)
    for url, name, values in (
        (person, "role", ["editor", "admin"]),
        (airflow, "url", ["http://a.invalid", "http://b.invalid"]),
    ):
        responses = at_once(web, [(url, opened(web, url) | {name: value}) for value in values])
        assert sorted(response.status_code for response in responses) == [302, 409]
