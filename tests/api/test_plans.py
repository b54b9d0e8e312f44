import json

import pytest
from django.core.management import call_command
from django.db import connection

from planner.store import demand, models, plans
from tests.helpers import FIVE_SLOTS, dag, document, task

IMPORT = "/api/v1/plans/import/"
FIXED = FIVE_SLOTS.replace("slots: 4", "slots: 5")


def rules(findings):
    return [finding["rule"] for finding in findings]


@pytest.mark.parametrize("label", ["application/yaml", "text/yaml", "application/x-www-form-urlencoded"])
def test_import_answers_with_findings_and_is_idempotent(api, label):
    first, again = (api.post(IMPORT, FIVE_SLOTS, label) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert rules(first.json()["findings"]) == ["exceeds-pool", "blocked-upstream", "run-slots-exhausted", "no-worker"]
    assert again.json()["findings"] == first.json()["findings"]
    assert (again.json()["revision"], again.json()["changes"]) == (1, [])


def test_a_dry_run_shows_the_diff_and_its_effects_and_saves_nothing(api, plan):
    answer = api.post(f"{IMPORT}?dry_run=true", FIXED).json()
    assert [(change["key"], change["after"]["slots"]) for change in answer["changes"]] == [("warehouse", 5)]
    assert "exceeds-pool" in rules(answer["effects"]["cleared"]["findings"])
    assert api.post(f"{IMPORT}?dry-run=true", FIXED).status_code == 400
    assert api.post(f"{IMPORT}?dry_run=ture", FIXED).status_code == 400
    assert api.post(f"{IMPORT}?dry_run=1", "name: new").json()["id"] is None
    assert list(models.Plan.objects.values_list("revision", flat=True)) == [1]


def test_a_plan_with_no_name_never_replaces_another(api):
    assert [api.post(IMPORT, f"dags: [{{dag_id: {name}}}]").status_code for name in "aab"] == [201, 200, 400]


def test_errors_come_together_with_path_and_line(api):
    answer = api.post(IMPORT, "name: bad\npools:\n- name: a\ndags:\n- {dag_id: d, pause: true}")
    assert answer.status_code == 400
    assert [(e["path"], e["line"]) for e in answer.json()["errors"]] == [("pools[0].slots", 3), ("dags[0].pause", 5)]
    assert not models.Plan.objects.exists()


def test_an_import_that_fails_part_way_leaves_the_plan_whole(api, plan, monkeypatch):
    before = plans.load(plan)
    monkeypatch.setattr("planner.store.demand.usage", lambda load: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        api.post(IMPORT, FIXED)
    assert plans.load(models.Plan.objects.get()) == before
    assert models.Revision.objects.count() == 1


@pytest.mark.parametrize("form", ["json", "yaml"])
@pytest.mark.parametrize("workers", [None, [], [{"name": "w", "queues": None}, {"name": "v", "queues": [" a"]}]])
def test_export_round_trips(api, form, workers):
    first = api.post(IMPORT, document(dag("d", task("t", duration="1h")), workers=workers)).json()
    again = api.post(IMPORT, api.get(f"/api/v1/plans/{first['id']}/export/?format={form}").content).json()
    assert (again["changes"], again["findings"]) == ([], first["findings"])


def test_the_stateless_check_stores_nothing(api):
    answer = api.post("/api/v1/check/", FIVE_SLOTS).json()
    assert (answer["summary"], len(answer["tasks"])) == ("3 tasks can never run", 5)
    assert answer["alerts"]
    assert not models.Plan.objects.exists()


def test_stored_results_equal_the_stateless_ones(api, plan):
    checked = api.post("/api/v1/check/", FIVE_SLOTS).json()
    stored = {
        name: api.get(f"/api/v1/plans/{plan.pk}/{name}/").json()["results"]
        for name in ("findings", "verdicts", "alerts")
    }
    assert stored["findings"] == [finding | {"task_count": len(finding["tasks"])} for finding in checked["findings"]]
    assert sorted(map(json.dumps, stored["verdicts"])) == sorted(map(json.dumps, checked["tasks"]))
    assert stored["alerts"] == checked["alerts"]


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("findings/?rule=no-worker", 1),
        ("findings/?severity=warning", 0),
        ("findings/?queue=reports&dag=finance", 1),
        ("findings/?queue=reports&pool=warehouse", 0),
        ("findings/?pool=warehouse", 3),
        ("verdicts/?verdict=blocked&page_size=2", 3),
        ("verdicts/?finding=no-worker: queue reports", 1),
        ("alerts/?state=queued", 1),
        ("tasks/?q=BUILD", 1),
    ],
)
def test_filters(api, plan, query, count):
    assert api.get(f"/api/v1/plans/{plan.pk}/{query}").json()["count"] == count


def test_a_bad_filter_is_refused_not_ignored(api, plan):
    assert api.get(f"/api/v1/plans/{plan.pk}/findings/?severity=fatal").json()["errors"][0]["path"] == "severity"


def test_create_refuses_a_name_that_is_taken(api, plan):
    assert api.post("/api/v1/plans/", {"name": plan.name}).status_code == 400
    assert api.post("/api/v1/plans/", {"name": "other"}).status_code == 201


def test_deleting_a_plan_leaves_nothing(api, plan):
    assert api.delete(f"/api/v1/plans/{plan.pk}/").status_code == 204
    connection.check_constraints()
    assert not any(model.objects.exists() for model in (models.Task, models.Change, models.FindingTask))


def test_any_revision_can_be_restored(api, plan):
    url, states = f"/api/v1/plans/{plan.pk}", [plans.stored_parts(plan)]
    for change in (
        lambda: api.patch(f"{url}/dags/finance/", {"dag_id": "ledger"}),
        lambda: api.delete(f"{url}/tasks/ledger/build/"),
        lambda: api.post(f"{url}/pools/", {"name": "new", "slots": 1}),
    ):
        assert change().status_code < 300
        states.append(plans.stored_parts(plan))
    for number in (1, 3, 2, 4):
        api.post(f"{url}/revisions/{number}/restore/")
        assert plans.stored_parts(plan) == states[number - 1]
    latest = api.get(f"{url}/revisions/").json()["results"][0]
    assert (latest["number"], latest["author"], latest["summary"]) == (8, "owner", "Restored revision 4")


def test_findings_from_another_version_of_slotwise_are_redone(api, plan):
    models.Plan.objects.update(reviewed_with="older")
    models.Finding.objects.all().delete()
    assert api.get(f"/api/v1/plans/{plan.pk}/findings/").json()["count"] == 4


@pytest.mark.slow
def test_the_schema_is_valid_and_its_docs_are_local(web, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/plans/import/" in web.get("/api/v1/schema/?format=json").json()["paths"]
    assert "://" not in web.get("/api/v1/docs/").text


def test_the_migrations_are_up_to_date(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("by_the_worker", [False, True])
def test_a_large_plans_thresholds_come_after_its_save_and_are_never_read_stale(api, plan, monkeypatch, by_the_worker):
    url = f"/api/v1/plans/{plan.pk}"

    def alerts_after(slots):
        api.patch(f"{url}/pools/warehouse/", {"slots": slots})
        plan.refresh_from_db()
        if by_the_worker:
            demand.store_demand_later.call_local(plan.pk, plan.demand_wanted)
            plan.refresh_from_db()
        return plan.has_current_demand, api.get(f"{url}/alerts/").json()

    at_once = [alerts_after(slots)[1] for slots in (0, 9)]
    monkeypatch.setattr(demand, "MOST_TASKS_AT_ONCE", 0)
    assert at_once[0] != at_once[1]
    assert [alerts_after(slots) for slots in (0, 9)] == [(by_the_worker, own) for own in at_once]
