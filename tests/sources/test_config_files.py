import json
import textwrap

import pytest

from planner.plan.parts import with_defaults
from planner.plan.problems import BadInput
from planner.rules.review import review
from planner.sources.interpolation import interpolate
from planner.sources.pools import for_airflow
from tests.helpers import DATA, dag, document, flagged, task
from tests.sources.reading import imported, remarks, unknowns, workers
from tests.stand_in import recording

EXPECTED = json.loads((DATA / "inputs" / "expected.json").read_text())["files"]
WARNINGS = {
    "pools-keyed.json": ["scratch has no description"],
    "pools-named-list.json": ["cannot read a list"],
    "airflow.cfg": [
        "dag_concurrency is an old name",
        "only sizes default_pool",
        "reads batch, with a concurrency of 24",
    ],
    "docker-compose.yaml": ["profile gpu", "worker-bulk has 0", '" Nightly"', "worker-archive replaces"],
    "values-official-keda.yaml": ["invoices do not wake"],
}


def sample(name):
    return (DATA / "inputs" / name).read_text()


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_gives_its_values(name, saved, monkeypatch):
    monkeypatch.setenv("MILL_PARALLELISM", "999")
    merged, expected = imported(saved(sample(name))), EXPECTED[name]
    settings = with_defaults("settings", merged.settled.stated["settings", ""])
    assert expected.get("airflow", {}).items() <= settings.items()
    for kind in ("pool", "worker"):
        found = [with_defaults(kind, data) for ref, data in merged.settled.stated.items() if ref[0] == kind]
        assert len(found) == len(expected.get(f"{kind}s", ()))
        for part, wanted in zip(found, expected.get(f"{kind}s", ()), strict=True):
            assert {key: part[key] for key in wanted if key in part} == {
                key: wanted[key] for key in wanted if key in part
            }
    assert unknowns(merged) == expected.get("unresolved", [])
    assert set(expected.get("partial", ())) <= set(merged.plan.partial)
    assert not any(secret in repr(merged) for secret in expected.get("must_not_keep", ()))
    assert all(warning in remarks(merged) for warning in WARNINGS.get(name, ()))


def test_airflow_3_ignores_the_old_names():
    settings = imported(sample("airflow.cfg"), version="3.1").plan.airflow
    assert (settings.max_active_tasks_per_dag, settings.default_queue, settings.version) == (16, "default", "3.1")


def test_a_source_replaces_only_what_it_speaks_of():
    plan = document(dag("d", task("t", duration=60)), pools={"default_pool": 7, "p": 1}, schedulers=3)
    merged = imported(sample("airflow.cfg"), onto=plan).plan
    assert (merged.airflow.parallelism, merged.airflow.schedulers, merged.partial) == (48, 3, [])
    assert [pool.slots for pool in merged.pools] == [7, 1]
    assert "p" not in [pool.name for pool in imported(sample("pools-keyed.json"), onto=plan).plan.pools]


def test_compose_takes_variables_from_an_env_file_in_any_order():
    env = "# Local\nexport TENANT_QUEUE=acme\nGENERAL_REPLICAS='5'\nDB_PASSWORD=hunter2\nMILL_PARALLELISM=${HOME:-9}"
    merged = imported(sample("docker-compose.yaml"), env)
    assert (workers(merged)["worker-tenant"][0], workers(merged)["general"][2]) == (["acme"], 5)
    assert merged.plan.airflow.parallelism == 9
    assert "hunter2" not in repr(merged)


def test_a_compose_override_is_laid_over_the_first_file():
    merged = imported(sample("docker-compose.yaml"), "services:\n  general:\n    deploy: {replicas: 9}")
    assert workers(merged)["general"] == (["general"], 10, 9)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${SET}/$SET", "a/a"),
        ("${EMPTY:-d}|${EMPTY-d}|${UNSET-d}", "d||d"),
        ("${SET:+x}|${EMPTY:+x}|${EMPTY+x}", "x||x"),
        ("${UNSET:-${SET:-z}}", "a"),
        ("$${SET}", "${SET}"),
        ("${UNSET:?needed}", "${UNSET}"),
    ],
)
def test_interpolation(text, value):
    assert interpolate(text, {"SET": "a", "EMPTY": ""}) == value


def test_variables_that_double_are_refused():
    with pytest.raises(BadInput, match="grow past"):
        imported("V0=xxxxxxxx\n" + "".join(f"V{n}=$V{n - 1}$V{n - 1}\n" for n in range(1, 60)))


@pytest.mark.parametrize("name", ["values-official-keda.yaml", "values-community.yaml"])
@pytest.mark.parametrize("key", ["airflow", "platform"])
def test_values_under_a_wrapper_chart(name, key):
    wrapped = f"global: {{team: data}}\n{key}:\n{textwrap.indent(sample(name), '  ')}"
    assert imported(wrapped).plan == imported(sample(name)).plan


def test_helm_worker_sets():
    values = """
    executor: CeleryExecutor
    config: {celery: {worker_concurrency: 6}}
    workers:
      celery:
        enableDefault: false
        replicas: 2
        sets:
          - {name: light, queue: "default,api"}
          - name: heavy
            queue: gpu
            env: [{name: AIRFLOW__CELERY__WORKER_CONCURRENCY, value: "1"}]
            keda: {enabled: true}
    """
    merged = imported(values)
    assert workers(merged) == {"light": (["default", "api"], 6, 2), "heavy": (["gpu"], 1, 0)}
    assert merged.plan.workers[1].max_replicas == 10


@pytest.mark.parametrize(
    "content",
    ["[core]\nfernet_key = hunter2\nhunter2 on a line\n", "services:\n  a: {password: hunter2\n", "token: hunter2"],
)
def test_errors_never_quote_a_secret(content):
    with pytest.raises(BadInput) as caught:
        imported(content)
    assert "file0" in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("major", [2, 3])
def test_the_output_of_airflows_own_commands(major):
    files = recording(major)["files"]
    exported = imported(files["pools-export.json"]).plan
    assert sorted(map(str, imported(files["pools-list.json"]).plan.pools)) == sorted(map(str, exported.pools))
    assert exported.is_complete("pools")
    assert imported(files["config-list.cfg"]).plan.airflow.task_queued_timeout == 60
    pools = [data for (kind, _), data in imported(files["pools-export.json"]).settled.stated.items() if kind == "pool"]
    assert imported(json.dumps(for_airflow(pools))).plan == exported


@pytest.mark.parametrize("major", [2, 3])
@pytest.mark.parametrize("queues", ["celery-inspect-active_queues.json", "celery-list-workers.json"])
def test_worker_inspections(major, queues):
    files = recording(major)["files"]
    merged = imported(files["celery-inspect-stats.json"], files[queues])
    found = {name: (sorted(queues), size) for name, (queues, size, _) in workers(merged).items()}
    assert found == {"worker-1": (["default"], 3), "worker-2": (["batch", "etl"], 4), "worker-3": (["ml"], 3)}
    assert merged.plan.is_complete("workers")


@pytest.mark.parametrize(
    "output", ["{}", "[]", "Error: No nodes replied within time constraint", "2027-01-02T12:00:00Z x\n"]
)
def test_a_failed_inspection_means_unknown(output):
    assert not imported(output).plan.is_complete("workers")
    assert len(imported(output, onto=document(dag("d", task("t")))).plan.workers) == 1


def test_an_inspection_keeps_groups_that_scale():
    groups = [{"name": "gpu", "queues": ["gpu"], "replicas": 0, "max_replicas": 2}, {"name": "gone", "queues": ["x"]}]
    groups.append({"name": "main", "queues": ["default"], "replicas": 1, "max_replicas": 9})
    live = json.dumps([{"worker_name": f"celery@pod-{n}", "queues": ["default"]} for n in range(3)])
    merged = imported(live, onto=document(dag("d", task("t")), workers=groups))
    assert [(group.name, group.max_replicas) for group in merged.plan.workers] == [("gpu", 2), ("main", 9)]


def test_a_queue_that_keda_does_not_count_is_flagged_until_it_does():
    values, tasks = sample("values-official-keda.yaml"), "dag_id,task_id,queue\nd,bill,invoices\nd,other,default"
    assert flagged(review(imported(values, tasks).plan), "queued-timeout") == ["d/bill"]
    mended = values.replace("'default'", "'invoices' OR queue = 'default'")
    assert not flagged(review(imported(values, tasks, mended).plan), "queued-timeout")
