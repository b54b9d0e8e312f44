"""Every POST form is protected against being sent twice and against being out of date, or says here why not."""

import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.test import Client
from django.test.signals import template_rendered
from django.urls import resolve

from planner.store import accounts, cases, connections, models
from planner.store.models.access import Submission
from planner.web import links, once
from tests.web.forms import post_forms, submit, values_of
from tests.web.test_stale_forms import AIRFLOW, change, finished_job

# These are by the name of the URL that the form posts to.
HARMLESS = {
    "login": "It changes only the sender's session.",
    "logout": "It changes only the sender's session.",
    "sync": "It reads Airflow as it is now, and a sync that is under way is reused.",
}
CANNOT_BE_STALE = {
    "new-plan": "It only adds, and names are unique.",
    "people": "It only adds, and names are unique.",
    "tokens": "It only adds.",
    "triage": "It only adds, from the plan as it is now.",
    "start": "A job changes nothing, and records the revision that it ran on.",
    "revoke-token": "A token never changes.",
    "delete-case": "A case never changes.",
    "password": "It needs the current password.",
    "setup": "Its link stops working once there is an owner.",
}
BUTTONS_THAT_CANNOT_BE_STALE = {"again": "It starts a job.", "cancel": "It leaves a job that has ended alone."}


@pytest.fixture
def rendered():
    names = set()

    def note(template, **_):
        names.add(template.name)

    template_rendered.connect(note)
    yield names
    template_rendered.disconnect(note)


def fill(plan, owner):
    """Give the plan one of everything that has a form."""
    accounts.new_token(owner, "ci")
    cases.open_case(plan, {"dag_id": "finance", "task_id": "build", "run_id": "r"}, "owner")
    connections.set_connection(plan, AIRFLOW, "", "", "", polled_at=time.time())
    attempt = {"dag_id": "finance", "run_id": "r", "task_id": "build", "map_index": -1, "try_number": 1}
    models.Waiting.objects.create(plan=plan, key="k", stamp=0, state="queued", resource="q", since=0, **attempt)
    preview = {"summary": "A preview", "dry_run": True, "changes": [], "change_count": 1}
    jobs = [
        finished_job(plan, "scenario"),
        finished_job(plan, "advice"),
        plan.jobs.create(kind="upgrade", arguments={}, revision=1),
        plan.jobs.create(kind="sync", arguments={"dry_run": True}, revision=1, status="done", result=preview),
    ]
    change(plan, "dag", "finance", owner="someone")
    return [links.page("job", plan, job.pk) for job in jobs]


def forms_from(client, starts):
    """Each form, with its address, on one page of each kind that links lead to."""
    waiting, visited = list(starts), set()
    while waiting:
        url = waiting.pop()
        path = urlsplit(url).path
        if path in visited or path.startswith(("/static", "/api", "/docs")):
            continue
        visited.add(path)
        response = client.get(url)
        if response.get("Content-Type", "").startswith("text/html"):
            waiting += [link.replace("&amp;", "&") for link in re.findall(r'href="(/[^"]*)"', response.text)]
            for form in post_forms(response.text):
                yield form.get("action", url), form


def faults_of(client, url, form):
    name, values = resolve(urlsplit(url).path).url_name, values_of(form)
    if name in HARMLESS:
        return
    if name == "import":
        values |= {"text": "name: new", "confirm": "yes"}
    if client.post(url, values).get("Location") != "/first-result/":
        yield f"{url} would be carried out twice"
    buttons = {button.get("name") for button in form.select("button")}
    if name in CANNOT_BE_STALE or buttons <= BUTTONS_THAT_CANNOT_BE_STALE.keys():
        return
    if not (values.get("seen") or values.get("base") or name == "import"):  # Its preview adds the revision.
        yield f"{url} does not say what its page showed"
    if "seen" in values:
        pressed = {form.button.get("name", "unnamed"): form.button.get("value", "")}
        if client.post(url, values | pressed | {"seen": "something else", "fresh": "yes"}).status_code != 409:
            yield f"{url} does not check what its page showed"


def test_every_form_is_protected(db, django_user_model, plan, rendered, monkeypatch):
    # Every submission that is not marked as fresh now looks like a repeat of this one.
    Submission.objects.create(digest="earlier", location="/first-result/")
    monkeypatch.setattr(once, "_digest", lambda request: "new" if "fresh" in request.POST else "earlier")
    client, faults, names = Client(), [], set()

    def check(starts):
        for url, form in list(forms_from(client, starts)):
            names.add(resolve(urlsplit(url).path).url_name)
            faults.extend(faults_of(client, url, form))

    check(["/login/", f"/setup/{accounts.setup_code()}/"])
    owner = django_user_model.objects.create_superuser("owner")
    client.force_login(owner)
    check(["/", *fill(plan, owner)])
    monkeypatch.setattr("planner.store.history.count_older", lambda plan, days: 1)
    submit(client, links.page("history", plan), keep_days=1, fresh="yes")  # Only a submission reaches this form.
    assert not faults

    folder = Path(settings.TEMPLATES[0]["DIRS"][0])
    with_forms = {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*.html")
        if re.search(r"method=.?post|hx-post", path.read_text(), re.IGNORECASE)
    }
    assert with_forms - rendered == set(), "The crawl did not reach these. Add what they need to `fill`."
    assert (HARMLESS | CANNOT_BE_STALE).keys() <= names
