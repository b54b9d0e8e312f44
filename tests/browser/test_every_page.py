import re
from pathlib import Path

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.alerts.test_interfaces import MIDNIGHT, as_csv
from tests.alerts.test_polling import ago, one_waiting
from tests.alerts.workloads import DAY, history
from tests.servers import eventually
from tests.stand_in import TOKEN, StandIn, serving

pytestmark = pytest.mark.browser
SHORT = {"days": 1, "replications": 2}
JOBS = {
    "forecast": SHORT,
    "scenario": SHORT | {"changes": [{"kind": "pool", "name": "warehouse", "field": "slots", "value": 8}]},
    "advice": SHORT | {"wait_goal": "1m", "resource": "warehouse"},
    "backfill-plan": {"dag_id": "core_models", "from_date": "2026-12-01", "to_date": "2026-12-03", "replications": 2},
    "replay": {},
    "upgrade": {"from_version": "2.10"},
}
LOOKS = ("light", 1280), ("dark", 1280), ("light", 390)


@pytest.fixture
def api(page, site):
    """The demo plan, connected to an Airflow in which one attempt is waiting."""
    headers = {"Authorization": f"Token {site.token()}"}
    with (
        httpx.Client(base_url=f"{site.url}/api/v1/plans/1", headers=headers, timeout=60) as client,
        serving(StandIn()) as airflow,
    ):
        one_waiting(airflow, dag_id="board_reports", task_id="render_pdf", queued_when=ago(400))
        client.put("/connection/", json={"url": airflow.url, "token": TOKEN})
        eventually(lambda: page.wait_for_timeout(200) or client.get("/waiting/").is_success)
        yield client


def test_from_a_waiting_attempt_to_an_exported_case(page, api):
    page.goto("/plans/1/waiting/")
    page.get_by_role("button", name="Why is board_reports/render_pdf waiting?").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("It has no route to a worker")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Markdown").click()
    ticket = Path(download.value.path()).read_text()
    assert "Boundary: no-route" in ticket
    assert "More general workers would not help" in ticket


def kind_of(url):
    return re.sub(r"\?.*|#.*|(?<=/revisions/)\d+|(?<=/edit/).*|(?<=/delete/).+", "", url)


def test_every_kind_of_page_passes_axe_and_fits_a_phone(page, api, tmp_path):
    api.post("/sources/", content=as_csv(history("nightly", 1, 14, MIDNIGHT - 14 * DAY))).raise_for_status()
    api.post("/cases/", json={"dag_id": "board_reports", "task_id": "render_pdf", "run_id": "r"}).raise_for_status()
    jobs = [api.post(f"/{kind}/", json=options).json()["id"] for kind, options in JOBS.items()]
    jobs.append(api.post("/sync/?dry_run=true").json()["id"])
    for job in jobs:
        eventually(lambda job=job: page.wait_for_timeout(200) or api.get(f"/jobs/{job}/").json()["result"])
    waiting, seen, faults = ["/", "/plans/1/alert/?key=scheduled/warehouse"], set(), []
    while waiting:
        url = waiting.pop(0)
        if kind_of(url) in seen or re.search(r"^/api|\.(csv|json|yaml)|/alerts/\w|cases/.*md", url):
            continue
        seen.add(kind_of(url))
        page.goto(url)
        waiting += page.eval_on_selector_all("a[href^='/']", "links => links.map(link => link.getAttribute('href'))")
        for scheme, width in LOOKS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_timeout(300 * page.locator(".chart").count())  # Charts follow a new size after a pause.
            page.screenshot(
                path=tmp_path / re.sub(r"[^\w.]+", "-", f"{scheme}{width}{kind_of(url)}.png"), full_page=True
            )
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((url, width, "too wide"))
            faults += [
                (url, width, "flat") for chart in page.locator(".chart").all() if chart.bounding_box()["height"] < 99
            ]
            found = Axe().run(page).response["violations"] if width > 390 else []
            faults += [(url, scheme, fault["id"], fault["nodes"][0]["html"][:150]) for fault in found]
    assert not faults, "\n".join(map(str, faults))
    assert len(seen) > 55


def test_the_api_docs_work_under_the_content_security_policy(page):
    page.goto("/api/v1/docs/")
    page.get_by_text("/api/v1/check/").click()
    expect(page.get_by_text("Nothing is stored.")).to_be_visible()
