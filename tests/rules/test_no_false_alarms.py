"""A guess raises no error and marks no task, and each circle of waits is found."""

import pytest

from planner.plan.read import validate
from planner.rules.headlines import of_reviews
from planner.rules.upgrade import compare_versions
from tests.helpers import dag, document, only, reviewed, task, verdicts


def test_each_circle_of_waits_is_reported_with_what_follows_it():
    result = reviewed(
        dag("a", task("t", waits_for="b"), task("after", "t")),
        dag("b", task("t", waits_for="a/t")),
        dag("c", task("t", waits_for="d")),
        dag("d", task("t", waits_for="e")),
        dag("e", task("t", waits_for="c")),
        dag("sound", task("t")),
    )
    circles = [sorted(t.name for t in finding.tasks) for finding in result.findings if finding.rule == "wait-deadlock"]
    assert circles == [["a/after", "a/t", "b/t"], ["c/t", "d/t", "e/t"]]
    assert verdicts(result)["sound/t"] == "ok"


@pytest.mark.parametrize("executor", ["LocalKubernetesExecutor", "airflow.executors.SequentialExecutor"])
def test_an_executor_of_airflow_2_gives_the_version(executor):
    result = reviewed(dag("d", task("t")), executors=[executor], workers=[])
    assert (result.deployment.version, verdicts(result)) == ("2.11", {"d/t": "ok"})
    assert "so 2.11 is assumed" in result.deployment.notes[0]


@pytest.mark.parametrize(("version", "verdict"), [(None, "unknown"), ("2.10", "ok"), ("3.1", "blocked")])
def test_a_guessed_version_does_not_decide_what_no_parallelism_means(version, verdict):
    assert verdicts(reviewed(dag("d", task("t")), parallelism=0, version=version)) == {"d/t": verdict}


def crowded(**fields):
    wide = dag("d", task("t", map_count=30, **fields), schedule="@daily", max_active_tasks=30)
    return reviewed(wide, workers=[{"name": "w", "concurrency": 2}], version="3.1")


def test_a_warning_that_needs_an_assumed_duration_marks_no_task():
    result = crowded()
    assert "This assumes 5m" in only(result, "queued-timeout").message
    assert verdicts(result) == {"d/t": "ok"}
    assert of_reviews([result]).text == "The one task can run, but the plan has 1 warning"


def test_the_same_warning_marks_tasks_once_the_duration_is_stated():
    assert verdicts(crowded(duration=300)) == {"d/t": "at-risk"}


def test_a_warning_that_holds_for_any_duration_still_marks_tasks():
    result = reviewed(
        dag("d", task("t", map_count=9, uses=["db"])), dependencies=[{"name": "db", "max_concurrency": 2}]
    )
    assert verdicts(result) == {"d/t": "at-risk"}


def test_an_upgrade_that_changes_nothing_says_what_stays_blocked():
    plan = validate(document(dag("d", task("t", pool="gone")), version="3.1"))
    assert compare_versions(plan, "3.4").summary.endswith("adds 0 findings. On 3.4: 1 task can never run")
