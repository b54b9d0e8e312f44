import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_every_page import LOOKS

pytestmark = pytest.mark.browser
# The second click comes after the first request has left, and before its answer is shown.
DOUBLE_CLICK = "button => { button.click(); setTimeout(() => button.click(), 1); }"


def look_at(page, folder, name):
    for scheme, width in LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        page.screenshot(path=folder / f"{name}-{scheme}{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not Axe().run(page).response["violations"]


def test_a_double_click_shows_the_token_and_a_reload_makes_no_other(page, tmp_path):
    page.goto("/tokens/")
    page.get_by_label("Label").fill("pipeline")
    page.get_by_role("button", name="Create token").evaluate(DOUBLE_CLICK)
    expect(page.locator("#new-token")).to_contain_text("slotwise_")
    page.reload()
    expect(page.get_by_text("If you did not copy it")).to_be_visible()
    expect(page.get_by_role("button", name="Revoke pipeline")).to_have_count(1)
    look_at(page, tmp_path, "token")


def test_a_case_is_opened_once_and_an_old_page_does_not_delete_it_with_the_plan(page, tmp_path):
    other_tab = page.context.new_page()
    other_tab.goto("/plans/1/delete/")

    page.goto("/plans/1/triage/")
    page.get_by_label("URL").fill("https://airflow.example/dags/board_reports/runs/r/tasks/render_pdf")
    page.get_by_label("Messages").fill("-pFAKESECRET\n2027-01-04 03:00:00 FAKESECRET No module named 'weasyprint'")
    page.get_by_role("button", name="Diagnose").evaluate(DOUBLE_CLICK)
    expect(page.get_by_text("1 line recognised and 1 dropped")).to_be_visible()
    assert "FAKESECRET" not in page.content()
    look_at(page, tmp_path, "case")

    other_tab.get_by_role("button", name="Delete permanently").click()
    expect(other_tab.get_by_role("alert")).to_contain_text("Triage cases: was 0, now 1.")
    look_at(other_tab, tmp_path, "refusal")

    page.get_by_role("link", name="Delete this case").click()
    look_at(page, tmp_path, "delete-case")
    page.get_by_role("button", name="Delete permanently").click()
    expect(page.get_by_role("status")).to_have_text("Deleted case 1.")


def test_an_old_people_form_is_refused_and_keeps_what_was_typed(page, tmp_path):
    page.goto("/people/")
    page.get_by_label("Username").fill("second")
    for field in page.locator("[type=password]").all():
        field.fill("another long one")
    page.get_by_role("button", name="Add").click()
    page.get_by_role("link", name="second").click()
    old_tab = page.context.new_page()
    old_tab.goto("/people/2/")
    page.get_by_label("Active").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved second.")

    old_tab.get_by_label("Role").select_option("editor")
    old_tab.get_by_role("button", name="Save").click()
    expect(old_tab.get_by_role("alert")).to_contain_text("Account: was active, now deactivated.")
    expect(old_tab.get_by_label("Role")).to_have_value("editor")
    look_at(old_tab, tmp_path, "person")
    old_tab.get_by_role("link", name="Open the current values").click()
    expect(old_tab.get_by_label("Active")).not_to_be_checked()
