import json
from functools import cache

import pytest

from planner.layers.unmodelled import Unmodelled
from planner.plan.write import to_document
from tests.helpers import dag, document, task
from tests.sources.reading import imported, remarks
from tests.sources.ties import VERSIONS, fields, read, recorded, rows, stand_in
from tests.stand_in import StandIn, serving

HIDDEN, TEMPLATED = [Unmodelled.HIDDEN_TARGET], [Unmodelled.TEMPLATED_TARGET]
NEWEST = VERSIONS[-1]
either_source = pytest.mark.parametrize("source", ["rows", "live"])
every_version = pytest.mark.parametrize("version", VERSIONS)


@cache
def from_one(source, version):
    if source == "rows":
        return imported(rows(version))
    with serving(stand_in(version)) as airflow:
        return imported(live=read(airflow))


def live(airflow):
    with serving(airflow):
        return read(airflow)


def tasks_in(merged, dag_id):
    return {task.task_id: task for dag in merged.plan.dags if dag.dag_id == dag_id for task in dag.tasks}


@every_version
@either_source
def test_a_sensor_waits_for_what_its_file_says(source, version):
    tasks = tasks_in(from_one(source, version), "waits")
    load = ["source/load"]
    expected = {
        "same_date": (load, 0, False, "poke", "wait", None),
        "delta": (load, 1800, False, "poke", "wait", 900),
        "function": (load, None, True, "poke", "wait", None),
        "several": (["source/extract", "source/load"], 0, False, "reschedule", "wait", None),
        "group": (["source/publish.*"], 0, False, "poke", "wait", None),
        "whole": (["source"], 0, False, "deferred", "wait", None),
        "deferred_delta": (load, 1800, False, "deferred", "wait", None),
        "fails": (load, 0, False, "poke", "fail", None),
        "proceeds": (load, 0, False, "poke", "proceed", None),
        "soft": (load, 0, False, "poke", "fail", None),
        "subclass": (load, 0, False, "poke", "wait", None),
    }
    names = ("waits_for", "execution_delta", "execution_date_fn", "sensor", "if_awaited_fails", "timeout")
    assert {key: tuple(getattr(tasks[key], name) for name in names) for key in expected} == expected
    assert not any(tasks[key].not_modelled for key in expected)
    for key in ("templated", "templated_task"):
        assert (tasks[key].waits_for, tasks[key].not_modelled) == (None, TEMPLATED)
    assert (tasks["by_helper"].execution_delta, tasks["by_helper"].execution_date_fn) == (None, True)
    assert tasks["mapped"].execution_delta == 1800
    only_in_rows = {"bare_group": ["source/three"], "by_helper": load, "mapped": ["source/extract", "source/load"]}
    for key, targets in only_in_rows.items():
        assert (tasks[key].waits_for, tasks[key].not_modelled) == (
            (targets, None) if source == "rows" else (None, HIDDEN)
        )
    assert tasks_in(from_one(source, version), "source")["marker"].waits_for is None


@every_version
@either_source
def test_a_trigger_waits_only_if_it_is_told_to(source, version):
    tasks = tasks_in(from_one(source, version), "triggers")
    expected = {
        "and_forget": ("child", None, None, "fail"),
        "and_wait": ("child", ["child"], "poke", "fail"),
        "and_defer": ("child", ["child"], "deferred", "fail"),
        "deferrable_only": ("child", None, None, "fail"),
        "whatever_happens": ("child", ["child"], "poke", "proceed"),
        "templated": (None, None, None, "fail"),
        "mapped": ("child", None, None, "fail"),
    }
    found = {key: (task.triggers, task.waits_for, task.sensor, task.if_awaited_fails) for key, task in tasks.items()}
    assert {key: found[key] for key in expected} == expected
    assert tasks["templated"].not_modelled == TEMPLATED


@every_version
@either_source
def test_an_asset_has_one_spelling(source, version):
    merged = from_one(source, version)
    orders = "s3://shop/orders" if version.startswith("2") else "orders"
    outlets = {"producer/orders": [orders], "producer/money": ["fx", "rates"], "producer/mapped": ["fx"]}
    if source == "rows":
        outlets["producer/alias"] = ["alias:latest"]
    assert fields(merged, "outlets") == outlets
    conditions = {
        "on_all": f"fx & {orders}",
        "on_condition": f"(fx | rates) & {orders}",
        "on_alias": "alias:latest",
        "on_asset_or_time": "fx",
    }
    if version.startswith("3"):
        conditions["on_references"] = "fx | orders"
    if version == NEWEST:
        conditions |= {"on_asset_and_time": "fx", "on_partitions": "fx", "on_batches": "fx"}
        assert fields(merged, "waits_for_assets") == {"on_asset_and_time": True}
        assert fields(merged, "not_modelled")["on_partitions"] == [Unmodelled.PARTITIONS]
    assert fields(merged, "assets") == conditions


def test_rows_say_which_teams_may_start_a_dag():
    """Stating none is a statement, and a DAG without assets makes none."""
    accepted = {dag.dag_id: dag.producer_teams for dag in from_one("rows", NEWEST).plan.dags}
    assert (accepted["on_all"], accepted["child"]) == ([], None)


def test_rows_say_whether_events_are_batched():
    batches = {dag.dag_id: dag.batch_asset_events for dag in from_one("rows", NEWEST).plan.dags}
    assert (batches["on_batches"], batches["on_references"], batches["child"]) == (True, False, None)


@every_version
@either_source
def test_branches_and_the_order_between_runs(source, version):
    merged = from_one(source, version)
    kinds = dict.fromkeys(("operator", "decorated", "subclass"), "choose")
    kinds |= dict.fromkeys(("short", "short_decorated", "short_subclass"), "short_circuit")
    kinds |= dict.fromkeys(("latest_only", "short_children"), "short_circuit_children")
    assert fields(merged, "branch") == {f"branches/{name}": kind for name, kind in kinds.items()}
    order = fields(merged, "depends_on_past", "wait_for_downstream")
    assert order == {"order/past": (True, False), "order/children": (True, True)}


@every_version
def test_rows_give_every_width_that_is_written_out(version):
    merged = from_one("rows", version)
    widths = {name: task.map_count for name, task in tasks_in(merged, "widths").items() if task.map_count > 1}
    assert widths == {"product": 6, "dict": 3, "kwargs": 2, "outer.member": 4, "outer.plain.nested": 4, "inner.deep": 3}
    loops = {"widths/body.again": 20, "widths/body.__loop_gate": 20} if version == NEWEST else {}
    assert fields(merged, "max_iterations") == loops


@every_version
def test_rows_without_code_never_take_a_date_for_granted(version):
    merged = imported(rows(version, code=None))
    tasks = tasks_in(merged, "waits")
    assert [name for name, task in tasks.items() if not task.execution_date_fn] == ["mapped"]
    assert tasks["same_date"].waits_for == ["source/load"]
    assert "The logical date that waits/" in remarks(merged)


@pytest.mark.parametrize("rows_first", [True, False])
def test_each_source_clears_the_doubts_of_the_other_in_a_plan_file(rows_first):
    sync = {"live": live(stand_in(NEWEST, only=("waits", "source", "producer")))}
    bare_rows = rows(NEWEST, code=None)
    if rows_first:
        merged = imported(onto=to_document(imported(bare_rows).plan), **sync)
    else:
        merged = imported(bare_rows, onto=to_document(imported(**sync).plan))
    tasks = tasks_in(merged, "waits")
    assert (tasks["delta"].execution_delta, tasks["delta"].execution_date_fn) == (1800, False)
    assert (tasks["by_helper"].waits_for, tasks["by_helper"].not_modelled) == (["source/load"], None)
    assert (tasks["templated"].not_modelled, tasks["whole"].sensor) == (TEMPLATED, "deferred")
    assert fields(merged, "outlets")["producer/alias"] == ["alias:latest"]


def test_without_the_file_an_attempt_or_a_person_gives_the_target():
    airflow = stand_in(NEWEST, code=None, only=("waits", "triggers"))
    attempt = StandIn().instances[0] | {"map_index": -1, "try_number": 1, "state": "success"}
    rendered = {"trigger_dag_id": "child", "wait_for_completion": True}
    airflow.instances.append(attempt | {"dag_id": "triggers", "task_id": "and_wait", "rendered_fields": rendered})
    typed = document(dag("waits", task("delta", waits_for="source/load", execution_delta="30m")))
    merged = imported(onto=typed, live=live(airflow))
    waits, trigger = tasks_in(merged, "waits"), tasks_in(merged, "triggers")["and_wait"]
    assert (trigger.triggers, trigger.waits_for, trigger.not_modelled) == ("child", ["child"], None)
    assert (waits["delta"].not_modelled, waits["delta"].execution_date_fn) == (None, False)
    assert (waits["same_date"].not_modelled, waits["same_date"].execution_date_fn) == (HIDDEN, True)


def changed_row(dag_id, **task_fields):
    (row,) = [row for row in recorded(NEWEST)["rows"] if row["dag_id"] == dag_id]
    data = json.loads(row["data"])
    data["dag"]["tasks"][0]["__var"].update(task_fields)
    return json.dumps(data)


@pytest.mark.parametrize(
    ("stated", "reason"),
    [
        ({"weight_rule": "plugins.UpstreamFirst"}, Unmodelled.WEIGHT_RULE),
        ({"trigger_rule": "most_succeed"}, Unmodelled.TRIGGER_RULE),
        ({"has_retry_policy": True}, Unmodelled.RETRY_POLICY),
        ({"task_type": "SubDagOperator"}, Unmodelled.SUB_DAG),
    ],
)
def test_what_is_not_modelled_is_named_until_it_goes(stated, reason):
    merged = imported(changed_row("child", **stated))
    assert fields(merged, "not_modelled") == {"child/work": [reason]}
    assert fields(imported(changed_row("child"), onto=to_document(merged.plan)), "not_modelled") == {}


def test_a_source_leaves_the_reasons_that_it_cannot_see():
    airflow = stand_in(NEWEST, only=["child"])
    airflow.body("/dags/child/details")["scheduling_state"] = "draining"
    airflow.replies["/backfills", "child"] = 200, {"backfills": [{"is_paused": True, "max_active_runs": 2}]}
    airflow.body("/dags")["dags"][0]["is_backfillable"] = True
    typed = document(dag("child", task("work", not_modelled=["a licence"])))
    merged = imported(changed_row("child", has_retry_policy=True), onto=typed, live=live(airflow))
    assert fields(merged, "not_modelled") == {
        "child": [Unmodelled.PAUSED_BACKFILL, Unmodelled.DRAINING],
        "child/work": ["a licence", Unmodelled.RETRY_POLICY],
    }


def test_an_execution_timeout_ends_a_wait_too():
    assert fields(imported(changed_row("waits", execution_timeout=90.5)), "timeout") == {"waits/same_date": 90.5}


def test_a_task_that_asks_a_person_awaits_input():
    approval = {"task_type": "ApprovalOperator", "_can_skip_downstream": True}
    found = fields(imported(changed_row("child", **approval)), "sensor", "branch")
    assert found == {"child/work": ("awaiting_input", "short_circuit_children")}


def test_a_dag_is_in_no_team_only_where_there_are_teams():
    airflow = stand_in(NEWEST, only=("child", "order"))
    assert fields(imported(live=live(airflow)), "team_name") == {}
    airflow = stand_in(NEWEST, only=("child", "order"))
    airflow.body("/dags/order/details")["team_name"] = "ml"
    assert fields(imported(live=live(airflow)), "team_name") == {"child": "(none)", "order": "ml"}


def test_a_broken_file_is_named_without_its_message_until_it_is_fixed():
    airflow = stand_in(NEWEST, only=["child"])
    trace = "Traceback (most recent call last):\n  ...\nairflow.exceptions.AirflowException: password hunter2"
    airflow.body("/importErrors")["import_errors"].append({"filename": "new.py", "stack_trace": trace})
    stale = {"dag_id": "old", "is_stale": True, "has_import_errors": True, "relative_fileloc": "old.py"}
    airflow.body("/dags")["dags"].append(stale)
    merged = imported(onto=document(dag("old", task("t"))), live=live(airflow))
    errors = [(error.file, error.error) for error in merged.plan.airflow.import_errors]
    assert errors == [("new.py", "AirflowException"), ("old.py", None)]
    assert "t" in tasks_in(merged, "old")
    assert "hunter2" not in repr(merged)
    fixed = imported(onto=to_document(merged.plan), live=live(stand_in(NEWEST, only=["child"])))
    assert fixed.plan.airflow.import_errors is None
    assert "may hide from a Viewer" in remarks(fixed)


def test_a_role_that_may_not_list_import_errors_is_told_so():
    airflow = stand_in(VERSIONS[0], only=["child"])
    airflow.replies["/importErrors", ""] = 403, {}
    assert "may not list import errors" in remarks(imported(live=live(airflow)))
