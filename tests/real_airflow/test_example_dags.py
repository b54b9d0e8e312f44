"""Airflow's own example DAGs, read from its API and from its rows."""

import json

import pytest

from planner.layers.unmodelled import Unmodelled
from planner.plan.write import to_document
from planner.rules.review import review
from planner.sources.airflow.client import Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST
from tests.sources.reading import imported
from tests.sources.ties import fields

pytestmark = pytest.mark.airflow

# Airflow's example waits for a group that its parent does not have.
REAL_ERRORS = {"example_external_task_marker_child"}


def sync(airflow):
    with connect(airflow.url, Credentials("", USER, PASSWORD)) as client:
        return read_deployment(client, 0, lambda *_: None)


def tasks_by_airflow(rows):
    """Each task's record in its row, by its name. A sub-DAG is left to the task that runs it."""
    tasks = {}
    for row in json.loads(rows):
        for task in json.loads(row["data"])["dag"]["tasks"]:
            record = task["__var"] | task["__var"].get("partial_kwargs", {})
            tasks[f"{row['dag_id']}/{record['task_id']}"] = record
    return tasks


def dropped_unremarked(merged, by_airflow):
    dropped = []
    for name, record in by_airflow.items():
        task = merged.settled.stated["task", name]
        class_name = record.get("task_type") or record["_task_type"]
        outlets = [outlet for outlet in record.get("outlets", ()) if outlet.get("__type") in ("asset", "dataset")]
        has_it = {
            "waits_for": class_name == "ExternalTaskSensor",
            "triggers": class_name == "TriggerDagRunOperator",
            "branch": record.get("_can_skip_downstream") or "Branch" in class_name or "ShortCircuit" in class_name,
            "outlets": outlets,
            "depends_on_past": record.get("depends_on_past"),
            "not_modelled": class_name == "SubDagOperator",
        }
        for field, is_there in has_it.items():
            if is_there and not task.get(field) and not task.get("not_modelled"):
                dropped.append((name, field))
    return dropped


@pytest.mark.parametrize("version", ["2.11.2", NEWEST])
def test_the_examples_import_whole_and_with_no_false_error(version, tmp_path):
    airflow = Cluster(version, tmp_path)
    airflow.env["AIRFLOW__CORE__LOAD_EXAMPLES"] = "True"
    airflow.parse()
    rows = airflow.serialized_rows_with_code()
    with airflow.serving():
        first, second = sync(airflow), sync(airflow)
    for reading in (first, second):
        reading.settings["triggerers"] = 1  # None runs here, and one example defers.
    live, from_rows = imported(live=first), imported(rows)
    both = imported(rows, onto=to_document(live.plan), live=second)
    by_airflow = tasks_by_airflow(rows)
    assert len(by_airflow) > 200
    assert to_document(imported(onto=to_document(live.plan), live=second).plan) == to_document(live.plan)
    for merged in (live, from_rows, both):
        assert not [note for layer in merged.read for note in layer.left_unread]
        assert dropped_unremarked(merged, by_airflow) == []
        errors = [finding for finding in review(merged.plan).findings if finding.severity == "error"]
        assert {task.dag.dag_id for finding in errors for task in finding.tasks} <= REAL_ERRORS
    for name in ("assets", "branch", "triggers"):
        assert fields(live, name) == fields(from_rows, name)
    wait = both.settled.stated["task", "example_external_task_marker_child/child_task1"]
    assert (wait["execution_delta"], wait["timeout"], wait["sensor"]) == (0, 600, "reschedule")
    assert not any(Unmodelled.HIDDEN_TARGET in reasons for reasons in fields(both, "not_modelled").values())
