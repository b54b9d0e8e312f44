"""No order of imports, syncs and edits loses a typed value that no source states."""

import random

import pytest

from planner.layers.settle import settle
from planner.plan.parts import split
from planner.store import layers, models, plans
from tests.api.test_sources import rows
from tests.layers.site import Site, serialized, without_dags
from tests.stand_in import TOKEN, StandIn, serving

DAGS = {"healthy": "train", "mapped": "fixed", "checkpoints": "extra", "retry_once": "flaky"}
HELM = [
    "executor: CeleryExecutor\nworkers: {replicas: 2, keda: {enabled: true}}",
    "scheduler: {replicas: 3}",
    "workers: {celery: {sets: [{name: gpu, queue: ml}]}}",
]
OTHER_FILES = [
    ("airflow.cfg", "[core]\nparallelism = 5\ndefault_pool_task_slot_count = 9"),
    ("pools.json", '{"default_pool": {"slots": 3, "description": ""}, "warehouse": {"slots": 8, "description": "x"}}'),
    ("queues.json", '{"celery@a-1": [{"name": "default"}], "celery@b-1": [{"name": "ml"}]}'),
    ("compose.yaml", "services:\n  s: {command: scheduler}\n  w: {command: celery worker -q etl}"),
    ("history.csv", rows(("a", "success", 1, 100)).replace("finance,a,new", "healthy,a,train")),
]


class Week:
    """Does things at random, and remembers what must still be there."""

    def __init__(self, seed, site, airflow):
        self.random, self.site, self.airflow = random.Random(seed), site, airflow
        self.typed = {}
        self.checked = 0

    def type_a_value(self):
        dag_id, task_id = self.random.choice(list(DAGS.items()))
        number = self.random.randint(2, 900)
        path, field, value = self.random.choice(
            [
                (f"dags/{dag_id}", "deadline", number),
                (f"dags/{dag_id}", "owner", f"team-{number}"),
                ("dags/checkpoints", "schedule", f"{number % 60} 4 * * *"),
                (f"tasks/{dag_id}/{task_id}", "duration", number),
                (f"tasks/{dag_id}/{task_id}", "requires", [f"package-{number}"]),
                (f"tasks/{dag_id}/{task_id}", "map_count", self.random.choice([1, number])),
                ("workers/worker", "startup", number),
                ("settings", "start_delay", number),
            ]
        )
        if self.site.has(path):
            self.site.type(path, **{field: value})
            self.typed[path, field] = value

    def fix_only_here(self):
        path, fields = self.random.choice(
            [
                ("pools/warehouse", {"slots": 99}),
                ("tasks/healthy/train", {"queue": None}),
                ("settings", {"default_queue": "other"}),
                ("workers/worker", {"queues": ["x"]}),
            ]
        )
        if self.site.has(path):
            self.site.type(path, **fields)

    def sync(self):
        assert self.site.sync("?allow_removals=999")["status"] == "done"

    def sync_during_a_deploy(self):
        with without_dags(self.airflow, *self.random.sample(list(DAGS), self.random.randint(0, 2))):
            self.sync()

    def import_rows(self):
        dag_id, task_id = self.random.choice(list(DAGS.items()))
        tasks = [{"task_id": name} for name in self.random.sample([task_id, "extra", "other"], 2)]
        self.upload("rows.json", serialized(dag_id, *{task["task_id"]: task for task in tasks}.values()))

    def import_a_table(self):
        dag_id, task_id = self.random.choice(list(DAGS.items()))
        self.upload("tasks.csv", f"dag_id,task_id,pool_slots\n{dag_id},{task_id},2")

    def import_helm_values(self):
        self.upload("values.yaml", self.random.choice(HELM))

    def import_another_file(self):
        self.upload(*self.random.choice(OTHER_FILES))

    def upload(self, name, content):
        self.site.upload(self.random.choice([name, name, f"other-{name}", None]), content)

    def import_the_export(self):
        assert self.site.replace_with(self.site.export())["effects"]["added"]["count"] == 0

    def forget_a_source(self):
        if sources := [own for own in self.site.get("sources")["results"] if own["can_be_forgotten"]]:
            self.site.delete(f"sources/{self.random.choice(sources)['id']}")

    def check(self):
        for (path, field), value in self.typed.items():
            if self.site.has(path):
                assert self.site.get(path)[field] == value, (path, field)
                self.checked += 1
        plan = models.Plan.objects.get(pk=self.site.id)
        assert plans.stored_parts(plan) == split(settle(layers.load(plan)).plan())

    def run(self, steps):
        actions = [self.type_a_value] * 5 + [self.sync, self.sync_during_a_deploy, self.fix_only_here]
        actions += [self.import_rows, self.import_a_table, self.import_helm_values, self.import_another_file]
        actions += [self.import_the_export, self.forget_a_source]
        for action in [self.sync, *self.random.choices(actions, k=steps), self.sync]:
            print(action.__name__)
            action()
            self.check()


def small_airflow():
    airflow = StandIn()
    airflow.body("/dags")["dags"] = [dag for dag in airflow.body("/dags")["dags"] if dag["dag_id"] in DAGS]
    airflow.instances[:] = [instance for instance in airflow.instances if instance["dag_id"] == "mapped"]
    return airflow


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("seed", [0, 5, *(pytest.param(n, marks=pytest.mark.processes) for n in range(6, 36))])
@pytest.mark.slow
def test_no_order_of_imports_syncs_and_edits_loses_a_typed_value(api, seed):
    site = Site(api)
    with serving(small_airflow()) as airflow:
        site.put("connection", url=airflow.url, token=TOKEN, poll=False)
        week = Week(seed, site, airflow)
        week.run(steps=25)
    assert week.checked
    assert all(site.has(path) for path, _ in week.typed if path.startswith("dags/"))
