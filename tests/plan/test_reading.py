import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import planner
from planner.plan import text
from planner.plan.parts import join, split
from planner.plan.problems import BadInput
from planner.plan.read import read_plan, validate
from planner.plan.write import to_document, to_yaml
from tests.helpers import FIVE_SLOTS, dag, document, task


def problems(content):
    with pytest.raises(BadInput) as caught:
        read_plan(content)
    return [(problem.line, problem.path, problem.message) for problem in caught.value.problems]


def test_every_problem_is_reported_at_once_with_its_line():
    found = problems(
        """\
pools:
  - {name: a, slots: many}
  - {name: a, slots: 1}
dags:
  - dag_id: d
    schedule: sometimes
    tasks:
      - task_id: t
        pool_slot: 2
        upstream: [extrct]
      - task_id: extract
        pool_slots: 0
      - pool: p
"""
    )
    assert [(line, path) for line, path, _ in found] == [
        (2, "pools[0].slots"),
        (3, "pools[1].name"),
        (6, "dags[0].schedule"),
        (9, "dags[0].tasks[0].pool_slot"),
        (10, "dags[0].tasks[0].upstream"),
        (12, "dags[0].tasks[1].pool_slots"),
        (13, "dags[0].tasks[2].task_id"),
    ]
    assert "'pool_slots'" in found[3][2]
    assert "Did you mean 'extract'" in found[4][2]


@pytest.mark.parametrize("indent", [2, "\t"])
def test_json_problems_have_lines_too(indent):
    assert problems(json.dumps({"pools": [{"name": "a", "slots": -2}]}, indent=indent))[0][:2] == (5, "pools[0].slots")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("- a", "not a mapping"),
        ("name: a\nname: b", "appears twice"),
        ('{"name": "a", "name": "b"}', "appears twice"),
        ("name: a\n---\nname: b", "more than one"),
        ("name: [", "not valid YAML or JSON"),
        ("name: a\x00", "not valid YAML or JSON"),
        ("```yaml\nname: a\n```", "Markdown fence"),
        ("version:\u00a01\nname: a", "no-break space"),
        ("name: *nowhere", "no anchor"),
        ("a: &a [*a]", "no anchor"),
        ("[" * 100_000, "limit of 50 levels"),
        ("- " * 60, "Nesting"),
        ("version: 2", "at most 1"),
        ("airflow: {version: latest}", "not an Airflow version"),
        ("airflow: {task_queued_timeout: -5m}", "between 0 and"),
        ("airflow: {task_queued_timeout: nan}", "between 0 and"),
        ("dags: [{dag_id: a/b}]", "slash"),
        ('pools: [{name: "a\\e[2J", slots: 1}]', "control character"),
        ("dags: [{dag_id: d, schedule: 0 0 31 2 *}]", "ever fires"),
        ("dags: [{dag_id: d, timezone: Europe/Berln}]", "Europe/Berlin"),
        ("dags: [{dag_id: d, tasks: [{task_id: a, upstream: [a]}]}]", "cycle"),
        ("dags: [{dag_id: d, tasks: [{task_id: a, upstream: [b]}, {task_id: b, upstream: [a]}]}]", "cycle"),
        ("dags: [{dag_id: d, tasks: [{task_id: a, duration: {median: 5m, p95: 1m}}]}]", "shorter"),
        ("workers: [{name: w, replicas: 3, max_replicas: 2}]", "below replicas"),
        ("backfills: [{dag_id: nothing}]", "no DAG"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_names_its_cause(content, cause):
    assert cause in problems(content)[0][2]


def test_an_alias_bomb_is_refused():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert "aliases expanded" in problems("\n".join(["k0: &k0 x", *levels]))[0][2]


def test_an_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    assert "larger than the limit" in problems(b"name: a long name")[0][2]


@pytest.mark.parametrize("content", ["airflow: {version: 2.10}", '{"airflow": {"version": 2.10}}'])
def test_an_unquoted_version_keeps_its_zero(content):
    assert read_plan(content).airflow.version == "2.10"


def test_scalars_are_not_retyped():
    plan = read_plan("workers: [{name: no, queues: [on, 007, 12:30, ' a']}]")
    assert (plan.workers[0].name, plan.workers[0].queues) == ("no", ["on", "007", "12:30", " a"])


def test_commas_split_queues_and_executors_as_in_airflow():
    plan = read_plan("airflow: {executors: ['A, B']}\nworkers: [{name: w, queues: ['a, b', c]}]")
    assert (plan.airflow.executors, plan.workers[0].queues) == (["A", "B"], ["a", " b", "c"])


def test_merge_keys_apply_and_own_keys_win():
    plan = read_plan("pools:\n- &base {name: a, slots: 3}\n- {name: b, <<: *base}")
    assert [(pool.name, pool.slots) for pool in plan.pools] == [("a", 3), ("b", 3)]


def test_a_blank_value_means_absent_except_for_queues():
    plan = read_plan("workers: [{name: w, queues: null, replicas: }]\ndags:\n- dag_id: d\n  tasks:\nairflow:")
    assert (plan.workers[0].queues, plan.workers[0].replicas, plan.dags[0].tasks) == (None, 1, [])


@pytest.mark.parametrize("written", ["5400", "90m", "1h30m", "1h 30m", "PT1H30M", "1.5 hours", "1:30:00"])
def test_durations_read_alike(written):
    assert read_plan(f"airflow:\n  task_queued_timeout: {written}").airflow.task_queued_timeout == 5400


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(encoding):
    content = FIVE_SLOTS.replace("five-slots-and-reports", "Köln café")
    assert read_plan(content.replace("\n", "\r\n").encode(encoding)) == read_plan(content)


def test_the_demo_survives_export_and_storage():
    plan = read_plan((Path(planner.__file__).parent / "demo.yaml").read_bytes())
    assert read_plan(to_yaml(to_document(plan))) == plan
    assert validate(join(split(plan))) == plan


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters=","), min_size=1, max_size=12))
def test_any_name_survives_export(name):
    plan = validate(document(dag("d", task("t", queue=name)), workers=[{"name": name, "queues": [name]}], name=name))
    assert read_plan(to_yaml(to_document(plan)).encode()) == plan
    assert read_plan(json.dumps(to_document(plan))) == plan


KEYS = "dags tasks pools workers airflow name dag_id task_id upstream duration queues schedule slots backfills"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@given(VALUES, st.sampled_from(KEYS.split()))
def test_any_value_in_any_place_gives_a_plan_or_a_problem(value, key):
    for shape in ({key: value}, {"dags": [{"dag_id": "d", "tasks": [{"task_id": "t", key: value}], key: value}]}):
        try:
            outcome = read_plan(json.dumps(shape)).name
        except BadInput as error:
            outcome = str(error)
        assert outcome
