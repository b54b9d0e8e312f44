import json

import pytest

from tests.cli.in_process import slotwise

TASKS = "dag_id,task_id\nkiln,fire\n"
FORMATS = ["text", "json", "github", "sarif"]


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return written


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("content", ["pools: [{name: p, slots: 1}]", "dags: [{dag_id: d, tasks: []}]", 'POOL = "x"'])
def test_a_check_that_finds_no_task_does_not_pass(write, content, form):
    done = slotwise("check", write("given", content), "--format", form, "--fail-on", "never")
    assert (done.status, "No task was found" in done.err) == (2, True)
    assert form == "text" or "No task was found" in done.out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("kiln.py", 'POOL = "x"\n'),
        ("kiln", 'POOL = "x"\n'),
        ("kiln", 'POOL = "x"\nfrom airflow import DAG\n'),
        ("ruff.toml", "[lint]\nfix = true\n"),
        ("compose.yml", "services: {db: {image: postgres}}"),
        ("queues.json", "{}"),
        ("part.yaml", "version: 1"),
    ],
)
def test_a_file_that_tells_nothing_fails_a_check_that_would_pass(write, name, content):
    tasks = write("tasks.csv", TASKS)
    assert slotwise("check", tasks).status == 0
    done = slotwise("check", tasks, write(name, content))
    assert (done.status, f"{name}: " in done.err, "task can run." in done.out) == (2, True, False)


def test_a_file_that_only_fills_in_another_is_not_held_against_the_check(write):
    compose = 'services: {w: {image: "apache/airflow:2.10.1", command: "celery worker -c ${SIZE}"}}'
    files = write("tasks.csv", TASKS), write("compose.yml", compose), write(".env", "SIZE=4\n")
    assert slotwise("check", *files).status == 0
    assert slotwise("check", files[0], write("airflow.cfg", "[celery]\nworker_concurrency = 3\n")).status == 0


def test_what_a_reader_left_unknown_is_printed(write):
    compose = """
services:
  s: {image: "apache/airflow:2.10.1", command: scheduler, environment: [AIRFLOW__CORE__EXECUTOR=CeleryExecutor]}
  w: {image: "apache/airflow:2.10.1", command: celery worker}
  x: {extends: {file: other.yml, service: y}}
"""
    done = slotwise("check", write("tasks.csv", TASKS), write("compose.yml", compose), "--format", "json")
    assert "Unknown: " in done.err
    assert json.loads(done.out)["not_checked"] == []


@pytest.mark.parametrize("command", ["upgrade", "alerts", "forecast", "advise", "what-if --load 2"])
def test_other_commands_refuse_a_plan_with_no_task(write, command):
    done = slotwise(*command.split(), write("plan.yaml", "name: bare"))
    assert (done.status, done.out, "plan.yaml: The plan has no tasks" in done.err) == (2, "", True)


@pytest.mark.parametrize("command", ["check", "upgrade", "alerts"])
def test_an_assumed_version_is_said_in_text_and_json(write, command):
    plan = write("plan.yaml", "dags: [{dag_id: d, tasks: [{task_id: t}]}]")
    assert "3.4 is assumed" in slotwise(command, plan).out
    assert "3.4 is assumed" in json.loads(slotwise(command, plan, "--format", "json").out)["notes"][0]
