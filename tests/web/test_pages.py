import csv
import html
import re

import pytest

from planner.plan.read import validate
from planner.store import edits
from planner.web import links
from tests.helpers import dag, document, task

NASTY = '=<b onmouseover="x">{{7}}&\''


def crawl(client, start):
    """Every page that links lead to, without the endless variations of sorting and going back."""
    pages, waiting = {}, [start]
    while waiting:
        url = re.sub(r"&?next=[^&]*", "", waiting.pop())
        if url not in pages and not url.startswith(("/static", "/api")):
            response = client.get(url, follow=True)
            assert response.status_code == 200, url
            pages[url] = response.text if response["Content-Type"].startswith("text/html") else ""
            waiting += map(html.unescape, re.findall(r'href="(/[^"]*)"', pages[url]))
    return pages


@pytest.mark.slow
def test_every_link_works_and_names_stay_text(web):
    tasks = task(NASTY, pool=NASTY, pool_slots=3), task("b", NASTY, queue=NASTY + "?"), task("c", pool=NASTY + "?")
    nasty = document(
        dag(NASTY, *tasks, task("d", queue=NASTY), owner=NASTY),
        dag("other", task("t", executor=NASTY)),
        pools={NASTY: 2},
        workers=[{"name": NASTY, "queues": [NASTY]}],
        backfills=[{"dag_id": NASTY}],
        name=NASTY,
    )
    edits.import_plan(validate(nasty), NASTY)
    pages = crawl(web, "/")
    assert len(pages) > 50
    assert not [url for url, page in pages.items() if "<b onmouseover" in page]


def test_an_empty_plan_says_what_to_do_next(web):
    web.post("/plans/new/", {"name": "empty"})
    assert any("Add a pool</a> for each" in page for page in crawl(web, "/").values())


def test_the_overview_leads_with_the_answer_and_filters(web, plan):
    url = links.page("overview", plan)
    assert ">3 tasks can never run</h1>" in web.get(url).text
    assert [finding.rule for finding in web.get(url, {"queue": "reports"}).context["page"]] == ["no-worker"]
    assert "No finding matches" in web.get(url, {"owner": "nobody"}).text


def test_the_task_page_shows_the_whole_chain(web, plan):
    context = web.get(links.page("task", plan, key="finance/extract")).context
    assert [(link.limit, link.allows) for link in context["chain"]] == [
        ("pool warehouse", 4),
        ("max_active_tasks", 16),
        ("max_active_runs", 1),
        ("parallelism", 32),
        ("workers on queue default", 32),
    ]
    assert context["binding"].limit == "max_active_runs"


def test_the_csv_follows_the_filters_and_holds_no_formula(web):
    dags = dag("=a", task("t", pool="@nope"), owner="+x"), dag("b", task("t", pool="@nope"))
    plan = edits.import_plan(validate(document(*dags)), "colleague").plan
    (row,) = csv.DictReader(web.get(links.page("findings-csv", plan, dag="=a")).text.lstrip("\ufeff").splitlines())
    assert (row["rule"], row["resource"], row["task"], row["owner"]) == ("missing-pool", "'@nope", "'=a/t", "'+x")
    assert row["message"].startswith("'=a/t")
