from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

import planner
from planner.plan.read import read_plan, validate
from planner.store import edits, models, plans
from planner.web import links
from tests.helpers import FIVE_SLOTS, dag, document, task
from tests.web.forms import opened, submit


def edit_url(plan, kind, key=""):
    return links.page("edit", plan, kind, key=key)


def test_a_new_plan_starts_with_complete_empty_lists(web):
    web.post("/plans/new/", {"name": "prod", "version": "2.10"})
    plan = plans.load(models.Plan.objects.get())
    assert (plan.pools, plan.workers, plan.partial, plan.airflow.version) == ([], [], [], "2.10")
    assert set(web.post("/plans/new/", {"name": "prod"}).context["form"].errors) == {"name"}
    assert set(web.post("/plans/new/", {"name": "b", "version": "x"}).context["form"].errors) == {"version"}


def test_saving_shows_once_which_findings_cleared(web, plan):
    page = submit(web, edit_url(plan, "pool", "warehouse"), slots="5").text
    assert "Cleared</b> <code>exceeds-pool" in page
    assert "Cleared" not in web.get(links.page("pools", plan)).text


def test_errors_stand_beside_their_fields_and_keep_what_was_typed(web, plan):
    typed = {"pool_slots": "0", "duration": "soon", "upstream": "nothing", "queue": " kept "}
    response = submit(web, edit_url(plan, "task", "finance/build"), **typed)
    assert set(response.context["form"].errors) == {"pool_slots", "duration", "upstream"}
    assert 'value=" kept "' in response.text
    assert models.Revision.objects.count() == 1


@pytest.mark.slow
def test_saving_any_form_untouched_changes_nothing(web):
    demo = read_plan((Path(planner.__file__).parent / "demo.yaml").read_bytes())
    odd = document(
        dag("d", task("a,b", duration=0.123), task("t", "a,b", pool=" p", duration={"median": 1, "p95": 90061})),
        workers=[{"name": "w", "queues": ["a,b", " "]}, {"name": "u", "queues": None}, {"name": "n", "queues": []}],
        partial=["pools"],
    )
    for proposal in (demo, validate(odd)):
        plan = edits.import_plan(proposal, "colleague").plan
        for kind, key in list(plans.stored_parts(plan))[:24]:
            assert "Nothing changed" in submit(web, edit_url(plan, kind, key)).text, key


def test_spaces_in_queue_names_survive_and_are_shown(web, plan):
    page = submit(web, edit_url(plan, "worker", "general"), queues="default, reports\r\n\r\nlast ").text
    assert plans.stored_part(plan, "worker", "general")["queues"] == ["default", " reports", "last "]
    assert "␣reports" in page


def test_a_stale_form_is_refused_and_shows_what_changed(web, plan):
    url = edit_url(plan, "pool", "warehouse")
    stale = opened(web, url)
    edits.Edit(plan, "colleague").put("pool", "warehouse", lambda pool: pool | {"slots": 9})
    response = web.post(url, stale | {"include_deferred": "on"})
    assert response.status_code == 409
    assert "colleague changed the pool warehouse in revision 2" in response.text
    assert plans.stored_part(plan, "pool", "warehouse") == {"name": "warehouse", "slots": 9}


def test_a_change_to_another_part_does_not_make_a_form_stale(web, plan):
    url = edit_url(plan, "pool", "warehouse")
    earlier = opened(web, url)
    submit(web, edit_url(plan, "dag", "finance"), owner="someone")
    assert web.post(url, earlier | {"slots": "5"}).status_code == 302


def test_deleting_says_what_it_affects_first(web, plan):
    url = links.page("delete", plan, "pool", key="warehouse")
    assert "Would appear</b> <code>missing-pool" in web.get(url).text
    assert "task finance/publish" in web.get(links.page("delete", plan, "dag", key="finance")).text
    assert models.Pool.objects.exists()
    submit(web, url)
    assert not models.Pool.objects.exists()


def test_a_revision_shows_its_diff_and_can_be_restored(web, plan):
    submit(web, edit_url(plan, "task", "finance/build"), duration="90m")
    assert "duration: <del>5m</del> → <ins>1h30m</ins>" in web.get(links.page("revision", plan, 2)).text
    submit(web, links.page("restore", plan, 1))
    assert plans.stored_part(plan, "task", "finance/build")["duration"] == 300


@pytest.mark.parametrize("way", ["text", "file"])
def test_import_previews_and_then_saves(web, way):
    def sent():
        return {way: FIVE_SLOTS if way == "text" else SimpleUploadedFile("plan.yaml", FIVE_SLOTS.encode("utf-16"))}

    assert "3 tasks can never run" in web.post("/plans/import/", sent()).text
    assert not models.Plan.objects.exists()
    assert "Imported" in web.post("/plans/import/", sent() | {"confirm": "yes", "base": 0}, follow=True).text


def test_an_import_whose_preview_is_stale_is_refused(web, plan):
    submit(web, edit_url(plan, "pool", "warehouse"), slots="5")
    assert "Preview it again" in web.post("/plans/import/", {"text": FIVE_SLOTS, "confirm": "yes", "base": 1}).text


def test_next_never_leaves_the_site(web, plan):
    url = edit_url(plan, "pool", "warehouse") + "&next=//elsewhere.example"
    assert web.post(url, opened(web, url)).url == links.page("pools", plan)


def test_tables_of_conditions_are_edited_row_by_row(web, plan):
    url = edit_url(plan, "task", "finance/extract")
    typed = {"retries": "2", "failures-0-status": "400", "failures-0-rate": "0.1", "uses-1-name": "db"}
    assert "futile-retry" in submit(web, url, **typed).text
    errors = submit(web, url, **{"failures-2-error": "E", "failures-2-rate": "7"}).context["form"].errors
    assert list(errors) == ["failures-2-rate"]
    assert "Cleared</b> <code>futile-retry" in submit(web, url, retry_preset="on").text
    assert "Expected attempts" in web.get(links.page("task", plan, key="finance/extract")).text

    bucket = {"rate_limit-0-burst": "5", "rate_limit-0-per_second": "1"}
    assert "1 connection</b> at peak" in submit(web, links.page("add", plan, "dependency"), name="db", **bucket).text
    submit(web, edit_url(plan, "dependency", "db"), name="ledger")
    assert plans.stored_part(plan, "task", "finance/extract")["uses"] == [{"name": "ledger"}]


def test_a_waiver_made_on_the_page_ends_by_itself(web, plan):
    waive = links.add_form(plan, "waiver", {"rule": "no-worker", "resource": "reports", "until": "2100-01-01"})
    submit(web, waive, reason="workers arrive soon")
    assert "2 tasks can never run" in web.get(links.page("overview", plan)).text
    waiver = models.Waiver.objects.get()
    models.Waiver.objects.update(data=waiver.data | {"until": "2020-01-01"})
    assert "3 tasks can never run" in web.get(links.page("overview", plan)).text
