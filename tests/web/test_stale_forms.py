"""A form is refused when what its page showed is no longer true."""

import pytest
from django.contrib.auth.models import User

from planner.store import accounts, cases, connections, edits, models, plans
from planner.store.roles import Role
from planner.web import links
from tests.forecast.released import released_job
from tests.web.forms import last_form, opened, submit

AIRFLOW = "http://airflow.invalid"
MORE_SLOTS = [{"kind": "pool", "name": "warehouse", "field": "slots", "value": 8}]


def change(plan, kind, key, **values):
    edits.Edit(plan, "colleague").put(kind, key, lambda part: part | values, "finance" if kind == "task" else "")


@pytest.fixture
def second(owner):
    return accounts.add_user(User(username="second"))


def test_an_old_people_form_does_not_reactivate_anyone(web, second):
    url = f"/people/{second.pk}/"
    old = opened(web, url)
    submit(web, url, active=[])
    refusal = web.post(url, old | {"role": "editor"})
    assert refusal.status_code == 409
    assert "Account: was active, now deactivated." in refusal.text
    assert last_form(refusal)["role"] == "editor"
    assert web.post(url, last_form(refusal)).status_code == 409
    second.refresh_from_db()
    assert (second.is_active, second.is_staff) == (False, False)


def test_correcting_an_error_does_not_make_an_old_form_current(web, second):
    url = f"/people/{second.pk}/"
    old = opened(web, url)
    accounts.change_user(second, Role.viewer, True, "a password of their own")
    shown_again = last_form(web.post(url, old | {"password": "short"}))
    refusal = web.post(url, shown_again | {"password": "long enough this time"})
    assert "Password: changed." in refusal.text
    assert User.objects.get(pk=second.pk).check_password("a password of their own")


@pytest.mark.parametrize("seal", [{}, {"seen": "not sealed"}])
def test_a_form_that_does_not_say_what_it_showed_is_refused(seal, web, second):
    assert web.post(f"/people/{second.pk}/", {"role": "admin", "active": "on"} | seal).status_code == 409


def test_changing_a_password_does_not_undo_a_change_of_role(web, owner, monkeypatch):
    def demote_meanwhile(*_):
        User.objects.filter(pk=owner.pk).update(is_superuser=False)

    form = opened(web, "/password/") | {"old_password": "a long password"}
    monkeypatch.setattr("planner.store.roles.check", demote_meanwhile)
    web.post("/password/", form | {"new_password1": "another long one", "new_password2": "another long one"})
    owner.refresh_from_db()
    assert (owner.check_password("another long one"), owner.is_superuser) == (True, False)


@pytest.mark.parametrize("button", [{}, {"preview": "yes"}, {"disconnect": "yes"}])
def test_an_old_connection_form_neither_saves_nor_disconnects(button, web, plan):
    url = links.page("connection", plan)
    connections.set_connection(plan, AIRFLOW, "first", "", "")
    old = opened(web, url)
    connections.set_connection(plan, "http://other.invalid", "second", "", "")
    stored = models.Connection.objects.values().get()
    refusal = web.post(url, old | {"sync_every": "7"} | button)
    assert f"URL: was {AIRFLOW}, now http://other.invalid. Credentials: changed." in refusal.text
    assert last_form(refusal)["sync_every"] == "7"
    assert models.Connection.objects.values().get() == stored


@pytest.mark.parametrize("button", [{}, {"disconnect": "yes"}])
def test_an_old_connection_form_does_not_reconnect(button, web, plan):
    url = links.page("connection", plan)
    submit(web, url, url=AIRFLOW)
    old = opened(web, url)
    submit(web, url, disconnect="yes")
    assert "now not connected" in web.post(url, old | button).text
    assert not models.Connection.objects.exists()


def test_a_poll_does_not_make_the_connection_form_stale(web, plan):
    url = links.page("connection", plan)
    submit(web, url, url=AIRFLOW, token="t")
    form = opened(web, url)
    models.Connection.objects.update(polled_at=1, poll_error="It failed.")
    assert web.post(url, form | {"sync_every": "7"}).status_code == 302


def test_a_delete_whose_findings_would_differ_is_previewed_again(web, plan):
    change(plan, "pool", None, name="spare", slots=1)
    url = links.page("delete", plan, "pool", key="spare")
    old = opened(web, url)
    change(plan, "task", "finance/extract", pool="spare")
    refusal = web.post(url, old)
    assert refusal.status_code == 409
    assert "Findings that would appear: was 0, now 2." in refusal.text
    assert "Would appear</b> <code>missing-pool" in refusal.text
    assert (plan.revisions.count(), models.Pool.objects.filter(key="spare").exists()) == (3, True)
    assert web.post(url, last_form(refusal)).status_code == 302
    assert not models.Pool.objects.filter(key="spare").exists()


def test_a_delete_that_would_take_more_with_it_is_refused(web, plan):
    url = links.page("delete", plan, "dag", key="finance")
    old = opened(web, url)
    change(plan, "task", None, task_id="late")
    assert web.post(url, old).status_code == 409
    assert models.Task.objects.filter(key="finance/late").exists()


def test_a_delete_whose_preview_still_holds_goes_through(web, plan):
    url = links.page("delete", plan, "pool", key="warehouse")
    old = opened(web, url)
    change(plan, "dag", "finance", owner="someone")
    assert web.post(url, old).status_code == 302


def test_a_restore_that_would_now_do_less_is_previewed_again(web, plan):
    change(plan, "pool", "warehouse", slots=9)
    change(plan, "dag", "finance", owner="someone")
    url = links.page("restore", plan, 1)
    old = opened(web, url)
    change(plan, "pool", "warehouse", slots=4)
    assert "Changes to the plan: was 2, now 1." in web.post(url, old).text
    assert plans.stored_part(plan, "dag", "finance")["owner"] == "someone"


@pytest.mark.parametrize(
    ("meanwhile", "said"),
    [
        (lambda plan: change(plan, "pool", "warehouse", slots=9), "now 2 (Changed pool warehouse, by colleague)"),
        (lambda plan: cases.open_case(plan, {"url": "/dags/d/runs/r/tasks/t"}, "x"), "Triage cases: was 0, now 1"),
        (lambda plan: connections.set_connection(plan, AIRFLOW, "", "", ""), f"Connection: was none, now {AIRFLOW}"),
    ],
)
def test_a_plan_that_has_changed_is_not_deleted_unseen(meanwhile, said, web, plan):
    url = links.page("delete-plan", plan)
    old = opened(web, url)
    meanwhile(plan)
    refusal = web.post(url, old)
    assert (refusal.status_code, said in refusal.text, models.Plan.objects.count()) == (409, True, 1)
    web.post(url, last_form(refusal))
    assert not models.Plan.objects.exists()


def finished_job(plan, kind):
    result = released_job(kind)["result"]
    if kind == "advice":
        result["suggestions"][0]["changes"] = MORE_SLOTS
    arguments = {"changes": MORE_SLOTS}
    return plan.jobs.create(kind=kind, arguments=arguments, revision=plan.revision, status="done", result=result)


@pytest.mark.parametrize("kind", ["scenario", "advice"])
def test_a_result_is_applied_once_and_not_to_a_plan_that_changed_unseen(kind, web, plan):
    url = links.page("job", plan, finished_job(plan, kind).pk)
    old = opened(web, url) | {"apply": "0"}
    change(plan, "task", "finance/build", pool_slots=20)
    refusal = web.post(url, old)
    assert (refusal.status_code, plan.revisions.count()) == (409, 2)
    assert "Changed task finance/build, by colleague" in refusal.text
    confirmed = last_form(refusal) | {"apply": "0"}
    assert {web.post(url, confirmed).url for _ in range(2)} == {links.page("overview", plan)}
    assert (plans.stored_part(plan, "pool", "warehouse")["slots"], plan.revisions.count()) == (8, 3)


def test_a_result_never_overwrites_a_later_change_to_the_same_part(web, plan):
    url = links.page("job", plan, finished_job(plan, "advice").pk)
    change(plan, "pool", "warehouse", slots=6)
    assert "colleague changed the pool warehouse in revision 2" in submit(web, url, apply="0").text
    assert plans.stored_part(plan, "pool", "warehouse")["slots"] == 6
