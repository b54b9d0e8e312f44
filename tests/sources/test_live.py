import json

import pytest

from planner.rules.review import review
from planner.sources.airflow import client
from planner.sources.airflow.client import AirflowError, Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from tests.helpers import DATA, dag, document, task, verdicts
from tests.sources.reading import imported, remarks
from tests.stand_in import PASSWORD, TOKEN, USER, StandIn, recording, serving

INSPECTIONS = ("celery-inspect-active_queues.json", "celery-inspect-stats.json")


def read(airflow, credentials=None):
    with connect(airflow.url, credentials or Credentials(TOKEN)) as connected:
        return read_deployment(connected, 0, lambda *_: None)


def tasks_of(merged):
    return {f"{dag.dag_id}/{task.task_id}": task for dag in merged.plan.dags for task in dag.tasks}


@pytest.mark.parametrize("with_serialized", [False, True])
@pytest.mark.parametrize("major", [2, 3])
def test_a_recorded_airflow_gets_the_verdicts_that_it_showed(major, with_serialized):
    files = [recording(major)["files"][name] for name in (*INSPECTIONS, *["serialized_dag.json"] * with_serialized)]
    with serving(StandIn(major)) as airflow:
        merged = imported(*files, live=read(airflow, Credentials("", USER, PASSWORD)))
    outcomes = json.loads((DATA / "recorded" / f"airflow{major}-observed.json").read_text())["outcomes"]
    found = verdicts(review(merged.plan))
    assert {name: found[name] == "blocked" for name in found} == {name: o != "ran" for name, o in outcomes.items()}
    assert "unknown" not in found.values()
    assert "broken.py fails to import (ModuleNotFoundError)" in remarks(merged)
    assert tasks_of(merged)["retry_once/flaky"].failures[0].rate == 0.5
    assert (merged.plan.airflow.task_queued_timeout, merged.plan.airflow.triggerers) == (60, 0)


@pytest.mark.parametrize("major", [2, 3])
def test_serialized_dags_give_what_the_api_hides(major):
    rows = recording(major)["files"]["serialized_dag.json"]
    tasks = tasks_of(imported(rows))
    assert (tasks["mapped/fixed"].max_active_tis_per_dag, tasks["mapped/fixed"].map_count) == (2, 4)
    assert (tasks["mapped/dynamic"].max_active_tis_per_dagrun, tasks["mapped/dynamic"].pool_slots) == (1, 2)
    assert [tasks[f"sensors/wait_{mode}"].sensor for mode in ("poke", "reschedule")] == ["poke", "reschedule"]
    assert [tasks[f"empty_markers/{name}"].empty for name in ("plain", "with_callback")] == [True, False]
    assert tasks_of(imported("\n".join(json.dumps(row["data"]) for row in json.loads(rows)))) == tasks


@pytest.fixture
def airflow():
    with serving(StandIn()) as stand_in:
        yield stand_in


def test_what_airflow_cannot_tell_is_unknown(airflow):
    airflow.faults["/config"] = [403] * 20
    merged = imported(live=read(airflow))
    assert verdicts(review(merged.plan))["unserved_queue/render"] == "unknown"
    assert "The executor, parallelism and timeouts" in remarks(merged)


def test_a_sync_keeps_what_people_added_and_drops_what_airflow_lost(airflow):
    airflow.body("/dags")["dags"].append({"dag_id": "broken", "is_stale": True, "has_import_errors": True})
    healthy = dag("healthy", task("train", duration=77, max_active_tis_per_dag=1), task("removed"), deadline=60)
    plan = document(healthy, dag("deleted", task("t")), dag("broken", task("t")), backfills=[{"dag_id": "healthy"}])
    merged = imported(onto=plan, live=read(airflow))
    tasks = tasks_of(merged)
    train = tasks["healthy/train"]
    assert (train.duration.median, train.max_active_tis_per_dag, train.queue) == (77, 1, "ml")
    assert [name in tasks for name in ("healthy/removed", "deleted/t", "broken/t")] == [False, False, True]
    assert (merged.plan.dags[0].deadline, len(merged.plan.backfills)) == (60, 1)


def test_a_silent_page_clamp_loses_nothing(airflow):
    whole = read(airflow)
    airflow.page_limit = 3
    clamped = read(airflow)
    assert (clamped.parts.keys(), len(clamped.attempts)) == (whole.parts.keys(), len(whole.attempts))


@pytest.mark.parametrize(
    ("statuses", "requests", "fails"), [([429, 503], 3, False), ([500] * 9, 4, True), ([400], 1, True)]
)
def test_only_what_can_recover_is_retried(airflow, monkeypatch, statuses, requests, fails):
    monkeypatch.setattr(client, "LONGEST_DELAY", 0)
    airflow.faults["/pools"] = statuses.copy()
    failure = str(statuses[0]) in "".join(read(airflow).left_unread)
    assert (failure, sum("/pools" in path for path in airflow.requests)) == (fails, requests)


def test_credentials_never_follow_a_redirect_or_appear_in_errors(airflow):
    with serving(StandIn()) as other:
        airflow.faults["/dags"], airflow.redirect_to = [302], other.url
        with pytest.raises(AirflowError, match="Redirects are not followed"):
            read(airflow)
        assert not other.requests
    with pytest.raises(AirflowError, match="Check the credentials") as caught:
        read(airflow, Credentials("wrong-secret"))
    assert "wrong-secret" not in str(caught.value)
