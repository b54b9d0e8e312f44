import pytest
from playwright.sync_api import expect

from tests.helpers import DATA, GENERAL, dag, document, task

pytestmark = pytest.mark.browser


def follow(page, *links):
    for name in links:
        page.get_by_role("link", name=name).first.click()


def save(page, button="Save", **typed):
    for name, value in typed.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_role("button", name=button, exact=True).click()


def test_enter_two_faults_see_them_flagged_and_fix_them(page, site):
    follow(page, "New plan")
    save(page, "Create plan", name="prod")
    follow(page, "Add a pool")
    save(page, name="warehouse", slots="4")
    follow(page, "Routing", "Add a worker group")
    save(page, name="general", queues="default", replicas="2")
    follow(page, "DAGs", "Add a DAG")
    save(page, dag_id="finance", schedule="@daily")
    follow(page, "Add a task")
    save(page, "Save and add another", task_id="build", pool="warehouse", pool_slots="5")
    expect(page.get_by_role("status")).to_contain_text("Appeared exceeds-pool")
    save(page, task_id="render", queue="reports")
    expect(page.get_by_role("status")).to_contain_text("Appeared no-worker")

    follow(page, "Overview")
    expect(page.locator("h1")).to_have_text("2 tasks can never run")
    tasks = task("build", pool="warehouse", pool_slots=5), task("render", queue="reports")
    same = document(dag("finance", *tasks, schedule="@daily"), pools={"warehouse": 4}, workers=[GENERAL], name="api")
    posted = page.request.post("/api/v1/plans/import/", data=same, headers={"Authorization": f"Token {site.token()}"})
    messages = [finding["message"] for finding in posted.json()["findings"]]
    assert messages[0] == "finance/build asks for 5 slots; warehouse has 4."
    expect(page.locator(".finding h3")).to_have_text(messages)

    follow(page, "Lower pool_slots")
    save(page, pool_slots="4")
    expect(page.get_by_role("status")).to_contain_text("Cleared exceeds-pool")
    follow(page, "Add reports to the queues")
    save(page, queues="default\nreports")
    expect(page.get_by_role("status")).to_contain_text("Cleared no-worker")
    expect(page.locator("h1")).to_have_text("All 2 tasks can run")


def test_upload_preview_import_and_filter(page):
    follow(page, "Import")
    page.locator("[type=file]").set_input_files(DATA / "cases" / "five-slots-and-reports.yaml")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("3 tasks can never run")
    page.get_by_role("button", name="Import 9 changes").click()
    page.get_by_label("Rule").select_option("no-worker")
    expect(page.locator(".finding")).to_have_count(1)
    page.reload()
    expect(page.locator(".finding")).to_have_count(1)


def test_the_api_docs_draw(page):
    follow(page, "API")
    expect(page.get_by_text("/api/v1/plans/import/")).to_be_visible()
