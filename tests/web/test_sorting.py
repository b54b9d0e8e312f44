"""Every table, sorted by each heading that offers it, is in the order of what that column shows."""

import re

import pytest
from django_tables2 import Table

from planner.plan.read import validate
from planner.store import edits, models
from planner.web import links
from tests.helpers import dag, document, task

VERDICTS = ["blocked", "at-risk", "unknown", "ok"]
QUEUE_STATES = ["unserved", "unknown", "served", "direct"]
# For the columns that show something other than the row's field of their name.
SHOWN = {
    ("Tasks", "verdict"): lambda row: VERDICTS.index(row.verdict),
    ("Queues", "status"): lambda row: QUEUE_STATES.index(row.status),
    ("Pools", "pressure"): lambda row: row.demand / row.slots,
    ("Alerts", "state"): lambda row: row.state == "queued",  # In the order in which a task meets them.
    ("Alerts", "reason"): lambda row: not row.capacity_problem,
}


@pytest.fixture
def varied(db):
    def timed(name, seconds, **fields):
        return task(name, duration=seconds, **fields)

    made = document(
        dag("mill", timed("grind", 40, pool="wide", map_count=30), timed("sift", 9, queue="slow"), owner="zed"),
        # The pool is a capacity problem: the deadline could be met, but not while the tasks wait for it.
        dag("bake", timed("knead", 900, pool="narrow", map_count=12), owner="amy", schedule="@daily", deadline=1800),
        dag("pack", timed("box", 5, pool="narrow", pool_slots=10), timed("ship", 5, queue="far"), max_active_runs=2),
        dag("sell", timed("till", 99, executor="LocalExecutor"), schedule="@hourly", max_active_tasks=100),
        pools={"wide": 100, "narrow": 2},
        workers=[
            {"name": "general", "concurrency": 16, "replicas": 2},
            {"name": "aside", "queues": ["slow"], "concurrency": 100, "replicas": 10},
            {"name": "edge", "queues": ["spare"], "concurrency": 9, "executor": "EdgeExecutor"},
        ],
        backfills=[{"dag_id": "sell"}, {"dag_id": "bake"}],
        executors=["CeleryExecutor", "LocalExecutor", "EdgeExecutor"],
    )
    plan = edits.import_plan(validate(made), "colleague").plan
    for state, name, size in (("queued", "slow", 9), ("scheduled", "wide", 100), ("queued", "default", 20)):
        sizes = dict.fromkeys(("samples", "unserved", "mean", "p50", "p95", "longest"), size)
        row = {"key": f"{state}/{name}", "state": state, "resource": name, "stamp": 0, "step": 60, "series": []}
        models.ObservedWait.objects.create(plan=plan, **row, **sizes)
    return plan


def tables_in(response):
    found = [response.context.get(name) for name in ("table", "queues", "groups")]
    return {table.prefixed_order_by_field: table for table in found if isinstance(table, Table)}


@pytest.mark.parametrize("page", ["tasks", "dags", "pools", "routing", "backfills", "alerts", "history"])
def test_every_table_sorts_both_ways(web, varied, page):
    url = links.page(page, varied)
    sorts = set(re.findall(r'href="\?(\w*sort)=-?(\w+)"', web.get(url).text))
    assert sorts
    for parameter, column in sorts:
        for way in ("", "-"):
            table = tables_in(web.get(url, {parameter: way + column}))[parameter]
            shown = SHOWN.get((type(table).__name__, column), lambda row, column=column: getattr(row, column))
            values = [shown(row.record) for row in table.paginated_rows]
            filled = [value for value in values if value is not None]
            assert len(set(filled)) > 1, f"{column} needs rows that differ"
            assert values[: len(filled)] == sorted(filled, reverse=way == "-"), way + column
