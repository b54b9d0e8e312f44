"""What was seen in Airflow counts for more than what the plan says."""

from planner.alerts.thresholds import suggest
from planner.limits.usage import usage
from planner.plan.read import validate
from planner.plan.write import to_document
from planner.rules.review import review
from tests.helpers import dag, flagged, only, reviewed, task, verdicts
from tests.model.deployments import deployment


def test_a_task_that_ran_is_at_risk_and_strands_nothing():
    result = reviewed(
        dag("d", task("ran", pool="x", seen_running=True), task("after", "ran")), dag("e", task("t", pool="x"))
    )
    assert verdicts(result) == {"d/ran": "at-risk", "d/after": "ok", "e/t": "blocked"}
    assert only(result, "missing-pool").message.startswith("e/t uses")


def test_a_task_that_ran_is_not_blocked_by_its_upstream():
    result = reviewed(dag("d", task("a", queue="x"), task("b", "a", seen_running=True), task("c", "b")))
    assert verdicts(result) == {"d/a": "blocked", "d/b": "at-risk", "d/c": "ok"}
    assert flagged(result, "drift") == ["d/b"]


def test_a_moved_task_is_judged_where_it_went_and_the_fix_names_the_hook():
    hooked = task("hooked", ran_on_queue="highmem")
    result = reviewed(dag("d", hooked, task("rescued", queue="legacy", ran_on_queue="default")))
    assert verdicts(result) == {"d/hooked": "blocked", "d/rescued": "ok"}
    fixes = only(result, "no-worker").fixes
    assert any("task_instance_mutation_hook" in fix.text for fix in fixes)
    assert not any(fix.kind == "task" for fix in fixes)


def test_whatever_the_faults_tasks_that_ran_are_not_blocked_and_get_thresholds():
    for seed in range(40):
        document = to_document(deployment(seed, with_faults=True))
        for spec in document["dags"]:
            for task_spec in spec["tasks"]:
                task_spec["seen_running"] = True
        result = review(validate(document))
        assert "blocked" not in verdicts(result).values()
        assert len({finding.identity for finding in result.findings}) == len(result.findings)
        suggestions = suggest(result, usage(result.load))
        assert suggestions.alerts or suggestions.unwatched
