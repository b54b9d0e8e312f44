import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from planner.cli.main import slotwise
from planner.plan.problems import BadInput
from tests.helpers import FIVE_SLOTS
from tests.layers.site import serialized, without_dags
from tests.layers.test_echoes import history, plan_with
from tests.servers import SLOTWISE
from tests.stand_in import TOKEN, StandIn, serving


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder that has plan.yaml, and any other files that are given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    monkeypatch.setenv("AIRFLOW_API_TOKEN", TOKEN)
    (tmp_path / "plan.yaml").write_text(FIVE_SLOTS)

    def invoke(command, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        return CliRunner().invoke(slotwise, command.split(), catch_exceptions=False)

    return invoke


def test_the_output_may_be_one_of_the_inputs(run, tmp_path):
    (tmp_path / "plan.yaml").chmod(0o640)
    assert run("import plan.yaml pools --output plan.yaml", pools="name,slots\nlake,16").stdout == ""
    plan = yaml.safe_load((tmp_path / "plan.yaml").read_text())
    assert ([pool["name"] for pool in plan["pools"]][-1], plan["dags"][0]["dag_id"]) == ("lake", "finance")
    assert (tmp_path / "plan.yaml").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("rest", ["bad", "--save-history no/such/folder.csv"])
def test_a_failed_import_leaves_the_output_as_it_was(run, tmp_path, rest):
    with pytest.raises(BadInput):
        run(f"import plan.yaml {rest} --output plan.yaml", bad="name,slots\nlake,many")
    assert (tmp_path / "plan.yaml").read_text() == FIVE_SLOTS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "plan.yaml"]


def test_redirecting_onto_an_input_is_explained(run, tmp_path):
    with (tmp_path / "plan.yaml").open("w") as emptied:
        done = subprocess.run([*SLOTWISE, "import", "plan.yaml"], stdout=emptied, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "--output plan.yaml" in done.stderr) == (2, True)


def test_an_airflow_that_lacks_most_dags_does_not_empty_the_file(run, tmp_path):
    with serving(StandIn()) as airflow, without_dags(airflow):
        command = f"import plan.yaml --airflow-url {airflow.url} --output plan.yaml"
        with pytest.raises(BadInput, match="would remove 1 of the plan's 1 DAG"):
            run(command)
        assert (tmp_path / "plan.yaml").read_text() == FIVE_SLOTS
        assert "The DAG finance is gone, and with it: duration" in run(f"{command} --allow-removals").stderr


def test_rows_drop_a_cap_that_an_earlier_import_wrote_into_the_plan(run):
    run("import rows --output own.yaml", rows=serialized("d", {"task_id": "t"}, max_active_runs=1))
    again = run("import own.yaml rows --format json", rows=serialized("d", {"task_id": "t"}))
    assert json.loads(again.stdout)["dags"] == [{"dag_id": "d", "tasks": [{"task_id": "t"}]}]


def test_descriptions_and_teams_go_through_a_plan_file(run):
    pools = {"ml": {"slots": 4, "description": "GPUs: 4 × A100", "include_deferred": False, "team_name": "ml"}}
    run("import pools --output own.yaml", pools=json.dumps(pools))
    assert json.loads(run("import own.yaml --format pools").stdout) == pools
    assert "clears any that Airflow has" in run("import plan.yaml --format pools").stderr


DAG = "pools: []\nworkers: [{name: w}]\ndags: [{dag_id: d, tasks: [{task_id: t}]}]\n"


def test_a_later_plan_file_can_put_a_value_back_to_its_default(run):
    files = {"a": DAG + "airflow: {max_active_tasks_per_dag: 0}", "b": "airflow: {max_active_tasks_per_dag: 16}"}
    assert (run("check a b --fail-on warning", **files).exit_code, run("check b a --fail-on warning").exit_code) == (
        0,
        1,
    )


def test_a_plan_file_can_refer_to_another_but_not_to_nothing(run):
    more = "backfills: [{dag_id: d}]\ndags: [{dag_id: d, tasks: [{task_id: last, upstream: [t]}]}]"
    assert "All 2 tasks can run" in run("check more dag", dag=DAG, more=more).stdout
    with pytest.raises(BadInput, match=r"more: line 1: backfills\[0\]\.dag_id: There is no DAG 'e'"):
        run("check more dag", more="backfills: [{dag_id: e}]")
    with pytest.raises(BadInput, match="This DAG has no task 'x'"):
        run("import more", more="dags: [{dag_id: d, tasks: [{task_id: last, upstream: [x]}]}]")


def test_relearn_takes_historys_values_and_keeps_what_history_cannot_tell(run):
    failures = [{"status": "429", "rate": 0.1}]
    files = {"own": json.dumps(plan_with(duration=45, map_count=1, failures=failures)), "past": history(6, 20, width=2)}
    assert "sales/load (duration 45s, history says 20m)" in run("import own past", **files).stderr
    (task,) = yaml.safe_load(run("import own past --relearn").stdout)["dags"][0]["tasks"]
    assert (task["duration"], task["map_count"], task["failures"]) == (1200, 2, failures)
    assert run("import own --relearn").exit_code == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plan.yaml --format pools -o ./plan.yaml", "it is not a pools file"),
        ("plan.yaml past --save-history plan.yaml", "it is not history"),
        ("plan.yaml past -o past", "it is not a plan"),
        ("past --save-history plan.yaml", "This is a plan"),
        ("past -o plan.yaml", "would remove 1 of the plan's 1 DAG"),
    ],
)
def test_an_import_does_not_destroy_an_input_or_another_plan(run, tmp_path, command, message):
    past = history(1, 5)
    with pytest.raises(BadInput, match=message):
        run(f"import {command}", past=past)
    assert ((tmp_path / "plan.yaml").read_text(), (tmp_path / "past").read_text()) == (FIVE_SLOTS, past)


def test_history_may_replace_itself_and_a_plan_may_be_replaced_on_request(run, tmp_path):
    for _ in range(2):
        assert run("import past --save-history past -o plan.yaml --allow-removals", past=history(1, 5)).exit_code == 0
    assert run("import past -o plan.yaml").exit_code == 0
    assert yaml.safe_load((tmp_path / "plan.yaml").read_text())["dags"][0]["dag_id"] == "sales"
