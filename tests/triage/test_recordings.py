"""Each attempt that got stuck on a real cluster, diagnosed from what that cluster said."""

from functools import cache

import pytest

from planner.plan.read import read_plan
from planner.serializing import as_json
from planner.sources.airflow.attempt import read_attempt
from planner.sources.airflow.client import Credentials, connect
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import filled_in, identified
from tests.helpers import DATA
from tests.stand_in import TOKEN, StandIn, recording, serving

UNROUTABLE = [
    "unserved_queue/render",
    "unserved_with_retry/render",
    "queue_case/upper",
    "shared_pool/export",
    "shared_pool_urgent/export",
]
STUCK = {
    **dict.fromkeys(["oversized_slots/build", "oversized_slots/publish", "empty_markers/with_callback"], "never-fits"),
    **dict.fromkeys(["missing_pool/load", "zero_pool/load"], "never-fits"),
    **dict.fromkeys([*UNROUTABLE, "unserved_queue/send"], "no-route"),
    "paused/load": "dag-paused",
    "healthy/extract": "ran",
}


@cache
def plan_of(major):
    plan = read_plan((DATA / "recorded" / "faults.yaml").read_bytes())
    plan.airflow.version = "2.11" if major == 2 else "3.3"
    return plan


def diagnosed(airflow, major, names):
    with connect(airflow.url, Credentials(TOKEN)) as client:
        for name in names:
            own = next(i for i in airflow.instances if f"{i['dag_id']}/{i['task_id']}" == name)
            stated = identified({"dag_id": own["dag_id"], "task_id": own["task_id"], "run_id": own["dag_run_id"]})
            facts = read_attempt(client, stated.address, None).facts
            yield as_json(diagnose(plan_of(major), filled_in(stated, facts)))


@pytest.mark.parametrize("later", [False, True], ids=["while queued", "after the timeout"])
@pytest.mark.parametrize("major", [2, 3])
def test_each_stuck_attempt_gets_its_boundary(major, later):
    with serving(StandIn(major, later)) as airflow:
        found = dict(zip(STUCK, diagnosed(airflow, major, STUCK), strict=True))
    assert {name: diagnosis["boundary"] for name, diagnosis in found.items()} == STUCK
    assert "only its log" in found["healthy/extract"]["summary"]


@pytest.mark.parametrize("major", [2, 3])
def test_a_task_behind_an_unroutable_one_is_pointed_to_its_holder(major):
    with serving(StandIn(major)) as airflow:
        (diagnosis,) = diagnosed(airflow, major, ["shared_pool/ping"])
    assert (diagnosis["boundary"], diagnosis["more_workers_help"]) == ("limit-full", False)
    assert "held by shared_pool/export (queued)" in " ".join(diagnosis["because"])
    assert "Leave the limit alone" in diagnosis["next_step"]


@pytest.mark.parametrize(
    ("log", "task", "index", "boundary"),
    [
        ("missing-pool", "missing_pool/load", None, "never-fits"),
        ("pool-slots-exceed-pool", "oversized_slots/build", None, "never-fits"),
        ("pool-held-by-unroutable-task", "shared_pool/ping", None, "limit-full"),
        ("pool-held-by-unroutable-task", "shared_pool_urgent/ping", None, "not-enough-evidence"),
        ("max-active-tis-per-dagrun", "mapped/dynamic", 2, "limit-full"),
        ("max-active-tis-per-dagrun", "mapped/dynamic", 0, "not-enough-evidence"),
    ],
)
@pytest.mark.parametrize("major", [2, 3])
def test_pasted_lines_count_only_for_the_attempt_that_they_name(major, log, task, index, boundary):
    stated = dict(
        zip(("dag_id", "task_id"), task.split("/"), strict=True), run_id="run_1", map_index=index, state="scheduled"
    )
    evidence = identified(stated | {"messages": recording(major)["files"][f"logs/{log}.log"]})
    assert diagnose(plan_of(major), evidence).boundary == boundary
