import json

import pytest

from planner.plan.problems import BadInput
from planner.plan.schema import PoolPolicy, Team
from tests.sources.reading import imported, remarks, unknowns, workers

TEAMS = "[core]\nexecutor = LocalExecutor;ml=CeleryExecutor,KubernetesExecutor\n"


def compose(*triggerers, **environment):
    services = {"scheduler": {"command": "scheduler"}}
    services |= {f"triggerer{number}": {"command": command} for number, command in enumerate(triggerers)}
    shared = {"image": "apache/airflow:3.4.1", "environment": environment}
    return json.dumps({"services": {name: shared | service for name, service in services.items()}})


def test_teams_have_their_executors_unless_multi_team_is_off():
    airflow = imported(TEAMS + "multi_team = True").plan.airflow
    assert airflow.executors == ["LocalExecutor"]
    assert airflow.teams == [Team(name="ml", executors=["CeleryExecutor", "KubernetesExecutor"])]
    merged = imported(TEAMS + "multi_team = False")
    assert merged.plan.airflow.teams is None
    assert "ignores the teams" in remarks(merged)
    with pytest.raises(BadInput, match=r"\[core\] executor"):
        imported("[core]\nexecutor = LocalExecutor;=CeleryExecutor")


def test_a_teams_celery_executor_has_the_charts_workers():
    values = "executor: LocalExecutor;ml=CeleryExecutor\nworkers: {replicas: 3}"
    assert workers(imported(values)) == {"worker": (["default"], 16, 3)}


def test_a_table_gives_teams_and_ties():
    table = (
        "dag_id,task_id,team,depends_on_past,waits_for,execution_delta,outlets,branch,assets\n"
        "a,t,ml,yes,b/x;b/y,-30m,fx;rates,Short circuit,orders & fx\n"
    )
    (dag,) = imported(table).plan.dags
    (task,) = dag.tasks
    assert (dag.team_name, dag.assets, task.depends_on_past, task.branch) == (
        "ml",
        "orders & fx",
        True,
        "short_circuit",
    )
    assert (task.waits_for, task.execution_delta, task.outlets) == (["b/x", "b/y"], -1800, ["fx", "rates"])


def test_pool_policies_are_kept_unless_they_cannot_be_read():
    pools = [
        {"name": "night", "slots": 0, "policies": [{"name": "open", "slots": 20, "recurrence": "0 20 * * *"}]},
        {"name": "odd", "slots": 1, "policies": [{"name": "open", "slots": "{{ .n }}", "recurrence": "0 20 * * *"}]},
    ]
    merged = imported(json.dumps({"airflow": {"legacyCommands": False, "pools": pools}, "triggerer": {"capacity": 40}}))
    assert [pool.policies for pool in merged.plan.pools] == [[PoolPolicy(recurrence="0 20 * * *", slots=20)], None]
    assert "The policies of odd were left out" in remarks(merged)
    assert merged.plan.airflow.triggerer_capacity == 40


@pytest.mark.parametrize(("version", "capacity"), [("2.11", 70), ("3.1", 50)])
def test_the_config_gives_pod_batches_and_trigger_capacity(version, capacity):
    config = "[kubernetes_executor]\nworker_pods_creation_batch_size = 8\n[triggerer]\ncapacity=50\ndefault_capacity=70"
    airflow = imported(config, version=version).plan.airflow
    assert (airflow.worker_pods_creation_batch_size, airflow.triggerer_capacity) == (8, capacity)


@pytest.mark.parametrize(
    ("commands", "capacity", "queues"),
    [
        (["triggerer --queues a,b --capacity 20", "triggerer --queues=c"], 20, ["a", "b", "c"]),
        (["triggerer"], 1000, []),
        (["triggerer --queues $QUEUES"], 1000, None),
    ],
)
def test_triggerers_read_the_queues_on_their_command_lines(commands, capacity, queues):
    merged = imported(compose(*commands, AIRFLOW__TRIGGERER__QUEUES_ENABLED="true"))
    assert (merged.plan.airflow.triggerer_capacity, merged.plan.airflow.triggerer_queues) == (capacity, queues)
    assert ("The queues that triggerers read" in unknowns(merged)) == (queues is None)


def test_helm_gives_a_triggerers_queues_only_if_it_has_its_command():
    values = {"airflowVersion": "3.4.1", "config": {"triggerer": {"queues_enabled": "True"}}}
    assert imported(json.dumps(values)).plan.airflow.triggerer_queues is None
    values["triggerer"] = {"args": ["bash", "-c", "exec airflow triggerer --queues etl"]}
    assert imported(json.dumps(values)).plan.airflow.triggerer_queues == ["etl"]
    assert imported(compose("triggerer")).plan.airflow.triggerer_queues is None
