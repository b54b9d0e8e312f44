"""Waits, triggers, assets and branches, in pages and forms."""

from planner.plan.read import validate
from planner.store import edits, plans
from planner.web import links
from tests.helpers import dag, document, task
from tests.web.forms import submit


def stored(*dags, **fields):
    return edits.import_plan(validate(document(*dags, **fields)), "colleague").plan


def test_pages_link_both_ends_and_keep_names_as_text(web):
    plan = stored(
        dag("up", task("make", outlets=["<b>orders"]), task("go", triggers="gone")),
        dag("down", task("t"), assets="<b>orders", start_date="2027-01-02T03:00:00Z"),
        dag("late", task("wait", waits_for="up/make", execution_delta="30m", timeout="2h")),
    )

    def page(kind, key):
        return web.get(links.page(kind, plan, key=key)).text

    assert links.page("dag", plan, key="down") in page("task", "up/make")
    assert links.page("task", plan, key="up/make") in page("dag", "down")
    assert links.page("task", plan, key="late/wait") in page("dag", "up")
    assert "must be 30m before its own. It gives up after 2h." in page("task", "late/wait")
    assert "gone</span> (not in the plan)" in page("task", "up/go")
    assert "2027-01-02 03:00 UTC" in page("dag", "down")
    assert "<b>orders" not in page("dag", "down") + page("dag", "up")


def test_a_file_that_does_not_load_is_on_the_overview_even_with_no_tasks(web):
    plan = stored(import_errors=[{"file": "dags/broken.py", "error": "SyntaxError"}])
    assert "cannot load dags/broken.py (SyntaxError)" in web.get(links.page("overview", plan)).text


def test_the_fields_can_be_typed_and_what_was_observed_is_kept(web):
    plan = stored(dag("d", task("t", ran_on_queue="highmem")), dag("e", task("a"), task("b")), pools={"p": 2})
    typed = {"waits_for": "e/a, e/b", "execution_delta": "-30m", "outlets": "x, y", "branch": "choose"}
    submit(web, links.page("edit", plan, "task", key="d/t"), branch_rate="0.25", depends_on_past="on", **typed)
    submit(web, links.page("edit", plan, "dag", key="e"), assets="x & y", end_date="2030-01-01T00:00", team_name="ml")
    policy = {"policies-0-recurrence": "0 20 * * *", "policies-0-slots": "0"}
    submit(web, links.page("edit", plan, "pool", key="p"), **policy)
    team = {"teams-0-name": "ml", "teams-0-executors": "CeleryExecutor, LocalExecutor"}
    submit(web, links.page("edit", plan, "settings"), triggerer_queues="a, b", **team)

    plan.refresh_from_db()
    saved = plans.load(plan)
    edited = saved.dags[0].tasks[0]
    assert (edited.waits_for, edited.execution_delta, edited.outlets) == (["e/a", "e/b"], -1800, ["x", "y"])
    assert (edited.branch, edited.branch_rate, edited.depends_on_past) == ("choose", 0.25, True)
    assert edited.ran_on_queue == "highmem"
    assert (saved.dags[1].assets, saved.dags[1].end_date.year, saved.dags[1].team_name) == ("x & y", 2030, "ml")
    assert saved.airflow.teams[0].executors == ["CeleryExecutor", "LocalExecutor"]
    assert "0 slots at 0 20 * * *" in web.get(links.page("pools", plan)).text
    assert 'name="ran_on_queue"' not in web.get(links.page("edit", plan, "task", key="d/t")).text
