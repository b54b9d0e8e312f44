import csv
import json
import time

import polars as pl
import pytest

from planner.history.attempts import TIMES
from planner.web import links
from planner.wording import exact_span
from tests.alerts.workloads import DAY, history, plan_document
from tests.cli.test_files import slotwise
from tests.web.forms import last_form, submit
from tests.web.test_pages import crawl

MIDNIGHT = time.time() // DAY * DAY


def as_csv(attempts):
    return attempts.with_columns((pl.col(TIMES) * 1000).cast(pl.Datetime("ms", "UTC"))).write_csv()


@pytest.fixture
def stored(api):
    url = f"/api/v1/plans/{api.post('/api/v1/plans/import/', plan_document(name='p')).json()['id']}"
    assert api.post(f"{url}/sources/", as_csv(history("nightly", 1, 14, MIDNIGHT - 14 * DAY))).status_code == 200
    return url


def warehouse(api, url):
    return api.get(f"{url}/alerts/?resource=warehouse").json()["results"][0]


@pytest.mark.slow
def test_history_teaches_an_override_lasts_and_every_page_shows(api, web, stored, jobs_at_once):
    learnt = warehouse(api, stored)
    assert (learnt["basis"], len(learnt["windows"])) == ("history", 1)
    job = api.get(api.post(f"{stored}/replay/", {"days": 4})["Location"]).json()
    assert [row["pages"] >= 3 for row in job["result"]["comparison"][:2]] == [False, True]
    used = next(own for own in job["result"]["thresholds"] if own["resource"] == "warehouse")
    assert used["samples"] < learnt["samples"]
    replayed = web.get(f"{stored.removeprefix('/api/v1')}/jobs/{job['id']}/").text
    assert f">{exact_span(used['windows'][0]['page_after_s'])}<" in replayed
    page = web.get(f"{stored.removeprefix('/api/v1')}/alert/?key=scheduled/warehouse")
    assert page.context["chart"]
    web.post(page.context["override_url"], last_form(submit(web, page.context["override_url"], page_after="7m")))
    api.post(f"{stored}/sources/", as_csv(history("nightly", 2, 1, MIDNIGHT - 15 * DAY)))
    assert (warehouse(api, stored)["page_after_s"], warehouse(api, stored)["overridden"]) == (420, True)
    assert links.page("job", page.context["plan"], job["id"]) in crawl(web, "/")


@pytest.mark.slow
def test_the_command_fits_replays_and_exports(tmp_path):
    start = MIDNIGHT - 20 * DAY
    outage = ("workers", "etl", start + 14.5 * DAY)
    (tmp_path / "plan").write_text(json.dumps(plan_document()))
    (tmp_path / "fit").write_text(as_csv(history("nightly", 1, 14, start)))
    (tmp_path / "later").write_text(as_csv(history("nightly", 2, 1, start + 14 * DAY, (outage,))))

    def alerts(*arguments):
        return slotwise("alerts", "plan", "--history", "fit", *arguments, cwd=tmp_path).stdout

    firings = json.loads(alerts("--replay", "later", "--format", "json"))["firings"]
    assert ("queued", "etl", "page") in [(f["state"], f["resource"], f["severity"]) for f in firings]
    text = alerts("--replay", "later")
    assert "Flat 10 minutes, with the no-progress rule" in text
    assert "daily 03:45" in text.partition("Replayed for")[2]
    rows = list(csv.DictReader(alerts("--format", "csv").splitlines()))
    assert [row["window"][:11] for row in rows if row["resource"] == "warehouse"] == ["", "daily 03:45"]
