import pytest

from tests.helpers import GENERAL, dag, flagged, only, reviewed, task, verdicts

EDGE = {"executors": ["airflow.providers.edge3.executors.EdgeExecutor"]}


def rules(result):
    return {finding.rule for finding in result.findings if finding.severity != "info"}


def one_task(**fields):
    return dag("d", task("t", **fields))


def test_exceeds_pool_shows_its_arithmetic():
    finding = only(reviewed(one_task(pool="warehouse", pool_slots=5), pools={"warehouse": 4}), "exceeds-pool")
    assert finding.message == "d/t asks for 5 slots; warehouse has 4."


@pytest.mark.parametrize("slots", [5, -1])
def test_exceeds_pool_is_quiet_when_it_fits(slots):
    assert not rules(reviewed(one_task(pool="p", pool_slots=5), pools={"p": slots}))


def test_the_default_pool_has_128_slots_unless_listed():
    assert rules(reviewed(one_task(pool_slots=129))) == {"exceeds-pool"}
    assert not rules(reviewed(one_task(pool_slots=129), pools={"default_pool": 129}))


def test_a_missing_pool_is_one_finding_with_a_near_match():
    dags = [dag(f"d{n}", task("t", pool="Warehouse")) for n in range(50)]
    finding = only(reviewed(*dags, pools={"warehouse": 4}), "missing-pool")
    assert len(finding.tasks) == 50
    assert "Did you mean warehouse?" in finding.message


@pytest.mark.parametrize(
    ("reads", "hint"),
    [("Reports", "case-sensitive"), (" reports", '" reports", and spaces'), ("reprots", "Did you mean")],
)
def test_no_worker_names_the_slip(reads, hint):
    result = reviewed(one_task(queue="reports"), workers=[{"name": "w", "queues": [reads]}])
    assert hint in only(result, "no-worker").message


@pytest.mark.parametrize(
    ("settings", "worker", "queue", "verdict"),
    [
        ({}, {"queues": ["q"], "replicas": 0}, "q", "blocked"),
        ({}, {"queues": ["q"], "replicas": 0, "max_replicas": 1}, "q", "ok"),
        ({}, {}, "q", "blocked"),
        ({"default_queue": "q"}, {}, None, "ok"),
        ({}, {"queues": ["q"]}, None, "blocked"),
        ({}, {"queues": []}, None, "blocked"),
        ({}, {"queues": None}, "q", "unknown"),
        ({}, {"queues": None, "replicas": 0}, "q", "blocked"),
        ({"partial": ["workers"]}, {}, "q", "unknown"),
        ({"partial": ["workers"]}, {}, None, "ok"),
        (EDGE, {}, "anything", "ok"),
        (EDGE, {"executor": "CeleryExecutor", "queues": ["q"]}, "q", "blocked"),
        ({"executors": ["LocalExecutor"]}, {}, "q", "ok"),
        ({"executors": ["KubernetesExecutor", "CeleryExecutor"]}, {}, "q", "ok"),
        ({"executors": ["our.OwnExecutor"]}, {}, "q", "unknown"),
        ({"executors": ["CeleryKubernetesExecutor"], "version": "2.10"}, {}, "kubernetes", "ok"),
        ({"executors": ["CeleryKubernetesExecutor"], "version": "2.10"}, {}, "q", "blocked"),
        ({"executors": ["LocalKubernetesExecutor"], "version": "2.11"}, {}, "q", "ok"),
        ({"executors": ["CeleryKubernetesExecutor"], "version": "3.0"}, {}, "kubernetes", "blocked"),
    ],
)
def test_routing(settings, worker, queue, verdict):
    result = reviewed(one_task(queue=queue), workers=[{"name": "w", **worker}], **settings)
    assert verdicts(result) == {"d/t": verdict}


def test_absent_is_not_empty():
    assert rules(reviewed(one_task(), workers=None)) == {"unknown-input"}
    assert rules(reviewed(one_task(), workers=[])) == {"no-worker"}
    assert rules(reviewed(one_task(pool="p"), partial=["pools"])) == {"unknown-input"}


def test_what_follows_an_unknown_task_is_unknown_too():
    tasks = task("a", pool="p"), task("b", "a"), task("c"), task("e", "a", "c", trigger_rule="one_success")
    found = verdicts(reviewed(dag("d", *tasks), partial=["pools"]))
    assert found == {"d/a": "unknown", "d/b": "unknown", "d/c": "ok", "d/e": "ok"}


def test_only_edge_workers_count_pool_slots():
    workers = [{"name": "w", "concurrency": 4, "replicas": 3}]
    assert rules(reviewed(one_task(pool_slots=5), workers=workers, **EDGE)) == {"exceeds-worker"}
    assert not rules(reviewed(one_task(pool_slots=4), workers=workers, **EDGE))
    assert not rules(reviewed(one_task(pool_slots=5), workers=workers))
    assert rules(reviewed(one_task(pool_slots=5), workers=workers, partial=["workers"], **EDGE)) == {"unknown-input"}


def test_an_unknown_executor_takes_its_whole_dag_down():
    result = reviewed(dag("d", task("a", executor="Nope", empty=True), task("b")), dag("other", task("c")))
    assert flagged(result, "unknown-executor") == ["d/a", "d/b"]
    assert rules(result) == {"unknown-executor"}


@pytest.mark.parametrize("name", ["pods", "KubernetesExecutor", "some.module.KubernetesExecutor"])
def test_an_executor_is_found_by_alias_class_or_path(name):
    executors = ["CeleryExecutor", "pods:some.module.KubernetesExecutor"]
    assert not rules(reviewed(one_task(executor=name, queue="nobody"), executors=executors))


@pytest.mark.parametrize(
    ("in_task", "in_dag", "settings"),
    [
        ({"pool": "p"}, {}, {"pools": {"p": 0}}),
        ({"max_active_tis_per_dag": 0}, {}, {}),
        ({"max_active_tis_per_dagrun": 0}, {}, {}),
        ({}, {"max_active_tasks": 0}, {}),
        ({"empty": True}, {"max_active_runs": 0}, {}),
        ({}, {}, {"max_active_tasks_per_dag": 0}),
        ({}, {}, {"parallelism": 0, "version": "3.1"}),
        ({}, {}, {"schedulers": 0}),
    ],
)
def test_a_limit_of_zero_blocks_with_a_warning(in_task, in_dag, settings):
    result = reviewed(dag("d", task("t", **in_task), **in_dag), **settings)
    assert [(f.rule, f.severity) for f in result.findings if f.severity != "info"] == [("closed-limit", "warning")]
    assert verdicts(result) == {"d/t": "blocked"}


def test_zeros_that_do_not_block():
    assert not rules(reviewed(one_task(), parallelism=0, version="2.11"))
    assert not rules(reviewed(dag("d", task("t", empty=True), max_active_tasks=0)))
    assert not rules(reviewed(one_task(), pools={"unused": 0}))
    backfilled = reviewed(dag("d", task("t"), max_active_runs=0), backfills=[{"dag_id": "d"}])
    assert verdicts(backfilled) == {"d/t": "at-risk"}


def test_findings_in_a_paused_dag_are_information():
    tasks = task("a", pool="nope"), task("b", "a")
    result = reviewed(dag("on", *tasks), dag("off", *tasks, paused=True))
    severities = {task.name: finding.severity for finding in result.findings for task in finding.tasks}
    assert severities == {"on/a": "error", "on/b": "error", "off/a": "info", "off/b": "info"}
    assert result.tally() == {"blocked": 2, "at-risk": 0, "unknown": 0, "ok": 0, "waived": 0, "paused": 2}


@pytest.mark.parametrize(("version", "used"), [("2.8.4", "2.10"), ("4.0", "3.4"), ("2.12", "2.11")])
def test_another_version_uses_the_nearest_rules_and_says_so(version, used):
    (note,) = reviewed(one_task(), version=version, workers=[GENERAL]).deployment.notes
    assert version in note
    assert note.endswith(f"{used}.")
