import markdown
import pytest

from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.serializing import as_json
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from planner.triage.ticket import as_markdown
from tests.helpers import dag, document, task

NOW, EARLIER = "2027-01-04T03:00:00Z", "2027-01-04T02:58:00Z"
PLAN = document(
    dag(
        "d",
        task("t", pool="p", duration="10m", uses=["db"], map_count=9),
        task("pod", executor="KubernetesExecutor"),
        task("plain"),
    ),
    pools={"p": 2},
    workers=[{"name": "w", "concurrency": 3}],
    executors=["CeleryExecutor", "KubernetesExecutor"],
    parallelism=4,
    dependencies=[{"name": "db", "max_concurrency": 2}],
)
ATTEMPT = {"dag_id": "d", "run_id": "r", "task_id": "t", "observed_at": NOW}


def others(count, state="running", **fields):
    own = {"dag_id": "d", "task_id": "t", "state": state, "pool": "p", "queue": "default", "since": EARLIER}
    return [own | fields] * count


def diagnosed(**evidence):
    return as_json(diagnose(validate(PLAN), identified(ATTEMPT | evidence)))


@pytest.mark.parametrize(
    ("evidence", "boundary", "words"),
    [
        ({"state": "scheduled", "pool_slots": 3}, "never-fits", "needs a clear"),
        ({"state": "scheduled", "pool_exists": False}, "never-fits", "does not exist"),
        ({"state": "queued", "queue": "reports"}, "no-route", "no worker reads"),
        (
            {"state": "scheduled", "others": others(2) + others(2, "scheduled")},
            "limit-full",
            "number 3 in line, and likely to start in about 18m",
        ),
        (
            {"state": "scheduled", "pool_occupied": 2},
            "limit-full",
            "do not raise pool p: it keeps db within its budget",
        ),
        ({"state": "none", "run_state": "queued"}, "limit-full", "max_active_runs"),
        (
            {"state": "scheduled", "others": others(4, pool="other", dag_id="e")},
            "capacity-full",
            "The executor is full",
        ),
        ({"state": "queued", "others": others(3, pool="other")}, "capacity-full", "workers on queue default are full"),
        ({"state": "queued", "task_id": "pod", "messages": "Warning Failed ErrImagePull"}, "start-failed", "kubectl"),
        (
            {"state": "failed", "messages": "ModuleNotFoundError: No module named 'x'"},
            "start-failed",
            "package or provider",
        ),
        (
            {"state": "failed", "messages": "Dag 'd' could not be found; either it does not exist"},
            "start-failed",
            "code",
        ),
        ({"state": "success", "log": "empty"}, "ran", "proves nothing about execution"),
        ({"state": "scheduled", "scheduler_healthy": False}, "scheduler-down", "clear nothing"),
        ({"state": "scheduled", "dag_paused": True}, "dag-paused", "airflow dags unpause"),
        ({"state": "queued", "dag_paused": True, "queue": "reports"}, "no-route", "reports"),
        ({}, "not-enough-evidence", "states-for-dag-run"),
        ({"log": "empty", "state": "queued"}, "not-enough-evidence", "inspect active_queues"),
        ({"state": "queued", "task_id": "pod", "queue": "nobody"}, "not-enough-evidence", "creation and start-up"),
        (
            {"state": "scheduled", "others_complete": True, "messages": "0 open slots in pool p"},
            "not-enough-evidence",
            "Every limit has room",
        ),
        ({"state": "queued", "pool_slots": 3}, "not-enough-evidence", "contradicts"),
        ({"state": "queued", "queued_at": EARLIER, "started_at": NOW}, "not-enough-evidence", "It may be running"),
        (
            {"state": "queued", "messages": "Running <TaskInstance: d.t r [running]> on host w"},
            "not-enough-evidence",
            "contradicts",
        ),
    ],
)
def test_boundary(evidence, boundary, words):
    diagnosis = diagnosed(**evidence)
    assert diagnosis["boundary"] == boundary
    assert words in str(diagnosis)
    assert "business key" in diagnosis["before_clearing"][1]


def test_only_what_the_evidence_shows_is_ruled_out():
    assert "The scheduler is alive." not in diagnosed(state="scheduled")["ruled_out"]
    assert "The scheduler is alive." in diagnosed(state="scheduled", scheduler_healthy=True)["ruled_out"]


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/dags/d/runs/manual__2027-01-02T00:00:00%2B00:00/tasks/g.t/mapped/3?try_number=2",
        "https://a.example/x/dags/d/grid?dag_run_id=manual__2027-01-02T00:00:00+00:00&task_id=g.t&map_index=3&tab=logs",
        "https://a.example/api/v1/dags/d/dagRuns/manual__2027-01-02T00:00:00+00:00/taskInstances/g.t/3",
    ],
)
def test_an_attempt_is_read_from_its_url(url):
    found = identified({"url": url})
    assert [getattr(found, key) for key in ("dag_id", "run_id", "task_id", "map_index", "url")] == [
        "d",
        "manual__2027-01-02T00:00:00+00:00",
        "g.t",
        3,
        None,
    ]


def test_a_url_that_names_too_little_says_what_is_missing():
    with pytest.raises(BadInput, match="run_id: This is required"):
        identified({"url": "https://a.example/log?dag_id=d&task_id=t"})


def test_text_stays_text_in_the_ticket():
    nasty = "![x](http://a.example) <img src=x> | ``` #"
    evidence = identified(ATTEMPT | {"run_id": nasty, "state": "failed", "messages": f"ImportError {nasty}\n```\n<b>"})
    html = markdown.markdown(
        as_markdown(diagnose(validate(PLAN), evidence)).replace("\\<", "&lt;"), extensions=["fenced_code"]
    )
    assert "ImportError" in html
    assert not any(tag in html for tag in ("<img", "<a ", "<b>"))
