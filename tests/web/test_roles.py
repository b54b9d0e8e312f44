import re
from copy import deepcopy
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone

from planner.store import accounts, cases, jobs
from planner.store.roles import Role
from tests.conftest import ApiClient
from tests.web.forms import submit

PUBLIC = r"/(healthz|login/|setup/.*)"
ANYONE_MAY_POST = r"/(logout/|password/|tokens/.*|api/v1/check/)"
ADMINS_ONLY = (
    r"(GET|POST|PUT|DELETE) .*(/people/.*|/connection/|/(plans|cases)/\d+/delete/|/cases/\d+/original/)"
    r"|DELETE /api/v1/plans/\d+/(cases/\d+/)?"
)


def routes(patterns, prefix="/"):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        elif view := getattr(pattern.callback, "cls", None):
            methods = [method for method in ("get", "post", "put", "patch", "delete") if hasattr(view, method)]
            yield prefix + str(pattern.pattern), [method.upper() for method in methods]
        elif pattern.callback.__name__ != "no_such_endpoint":
            yield prefix + str(pattern.pattern), ["GET"] if prefix.startswith("/api") else ["GET", "POST"]


def person(role):
    return accounts.add_user(User(username=role), Role[role])


@pytest.mark.parametrize("who", ["nobody", "viewer", "read-only token", "editor", "admin"])
@pytest.mark.slow
def test_every_url_with_every_role(who, owner, plan):
    values = {
        "plan_id": plan.pk,
        "job_id": jobs.start(plan, "upgrade", {}, "owner").pk,
        "case_id": cases.open_case(plan, {"dag_id": "finance", "task_id": "build", "run_id": "r"}, "owner").pk,
        "user_id": owner.pk,
        "kind": "pool",
        "key": "warehouse",
        "form": "csv",
    }
    user = None if who == "nobody" else person(who if who in Role.__members__ else "admin")
    token = user and accounts.new_token(user, "test", read_only=who == "read-only token")
    with_token = Client(headers={"Authorization": f"Token {token}"} if user else {})
    with_session = Client()
    if user:
        with_session.force_login(user)
    cookies = with_session.cookies
    tried = 0
    for route, methods in routes(get_resolver().url_patterns):
        url = re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(values.get(name[1], 1)), route)
        by_token = url.startswith("/api") and not url.endswith("/docs/")
        for method in methods if by_token or who != "read-only token" else ():
            client = with_token if by_token else with_session
            # Each request starts from the same state, even after one that logs out or deletes the plan.
            with_session.cookies = deepcopy(cookies)
            with transaction.atomic():
                response = client.generic(method, url)
                transaction.set_rollback(True)
            is_open = method == "GET" or re.fullmatch(ANYONE_MAY_POST, url)
            allowed = who in ("editor", "admin") or (user and is_open)
            allowed = allowed and (who == "admin" or not re.fullmatch(ADMINS_ONLY, f"{method} {url}"))
            refused = response.status_code in (401, 403) or response.get("Location", "").startswith("/login/?next")
            assert refused != bool(allowed or re.fullmatch(PUBLIC, url)), (method, url, response.status_code)
            assert "default-src 'none'" in response["Content-Security-Policy"]
            tried += 1
    assert tried > 90


def test_an_admin_adds_people_and_cannot_lock_everyone_out(web, owner):
    password = {"password1": "another long one", "password2": "another long one"}
    submit(web, "/people/", username="second", role="editor", **password)
    second = User.objects.get(username="second")
    api = ApiClient(headers={"Authorization": f"Token {accounts.new_token(second, 'ci')}"})
    assert api.post("/api/v1/plans/", {"name": "theirs"}).status_code == 201
    assert "the only admin" in submit(web, f"/people/{owner.pk}/", role="editor").text
    submit(web, f"/people/{second.pk}/", active=[])
    assert api.get("/api/v1/plans/").status_code == 401


def test_a_token_expires_and_only_its_holder_or_an_admin_revokes_it(web, owner):
    theirs = Client()
    theirs.force_login(viewer := person("viewer"))
    secret = submit(theirs, "/tokens/", label="ci", days=1).context["token"]
    api = Client(headers={"Authorization": f"Token {secret}"})
    assert api.get("/api/v1/plans/").status_code == 200
    viewer.api_tokens.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert "expired" in api.get("/api/v1/plans/").text
    accounts.new_token(owner, "own")
    assert theirs.post(f"/tokens/{owner.api_tokens.get().pk}/revoke/").status_code == 404
    web.post(f"/tokens/{viewer.api_tokens.get().pk}/revoke/")
    assert not viewer.api_tokens.exists()
