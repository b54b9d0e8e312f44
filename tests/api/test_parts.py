import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from planner.store import models
from tests.helpers import dag, document, task


@pytest.fixture
def url(plan):
    return f"/api/v1/plans/{plan.pk}"


@pytest.mark.parametrize(
    ("plural", "part", "key", "change"),
    [
        ("pools", {"name": "a/b c", "slots": 2}, "a/b c", {"slots": -1}),
        ("workers", {"name": "w", "queues": [" a "]}, "w", {"queues": None}),
        ("dags", {"dag_id": "d.e", "schedule": "@daily"}, "d.e", {"paused": True}),
        ("tasks", {"dag_id": "finance", "task_id": "t", "pool": "nope"}, "finance/t", {"duration": 30}),
        ("backfills", {"dag_id": "finance", "runs": 9}, "finance", {"max_active_runs": 2}),
    ],
)
def test_each_part_can_be_added_read_changed_and_deleted(api, url, plural, part, key, change):
    one = f"{url}/{plural}/{key}/"
    assert api.post(f"{url}/{plural}/", part).status_code == 201
    assert "already exists" in api.post(f"{url}/{plural}/", part).json()["errors"][0]["message"]
    assert api.patch(one, change).status_code == 200
    stored = api.get(one).json()
    assert (part | change).items() <= stored.items()
    assert stored in api.get(f"{url}/{plural}/").json()["results"]
    assert api.put(one, stored).json()["outcome"]["changes"] == []
    assert api.delete(one).status_code == 200
    assert api.get(one).status_code == 404


def test_a_change_says_which_findings_cleared(api, url):
    effects = api.patch(f"{url}/workers/general/", {"queues": ["default", "reports"]}).json()["outcome"]["effects"]
    assert [finding["rule"] for finding in effects["cleared"]["findings"]] == ["no-worker"]


def test_settings(api, url):
    assert api.patch(f"{url}/settings/", {"parallelism": 8, "name": "renamed"}).json()["version"] == "3.1"
    assert api.put(f"{url}/settings/", {"schedulers": 2}).json()["parallelism"] == 32
    assert api.get(f"{url}/").json()["name"] == "renamed"


def test_the_default_pool_can_be_resized_before_it_is_listed(api, url):
    assert api.patch(f"{url}/pools/default_pool/", {"slots": 0}).json()["outcome"]["effects"]["added"]["count"]


@pytest.mark.parametrize(
    ("target", "change", "path"),
    [
        ("tasks/finance/build", {"pool_slots": 0}, "pool_slots"),
        ("tasks/finance/extract", {"upstream": ["publish"]}, "upstream"),
        ("tasks/finance/build", {"task_id": "a/b"}, "task_id"),
        ("tasks/finance/build", {"task_id": None}, "task_id"),
        ("tasks/finance/build", {"dag_id": "other"}, "dag_id"),
        ("dags/finance", {"dag_id": ["x"]}, "dag_id"),
        ("dags/finance", {"tasks": []}, "tasks"),
        ("pools/warehouse", {"slot": 1}, "slot"),
        ("settings", {"parallelism": -1}, "parallelism"),
    ],
)
def test_an_error_names_the_field(api, url, target, change, path):
    answer = api.patch(f"{url}/{target}/", change)
    assert (answer.status_code, [error["path"] for error in answer.json()["errors"]]) == (400, [path])


def test_renaming_and_deleting_follow_references(api, url):
    api.post(f"{url}/backfills/", {"dag_id": "finance"})
    api.patch(f"{url}/tasks/finance/build/", {"task_id": "make"})
    api.patch(f"{url}/dags/finance/", {"dag_id": "ledger"})
    assert api.get(f"{url}/tasks/ledger/notify/").json()["upstream"] == ["extract", "make"]
    assert api.get(f"{url}/backfills/ledger/").status_code == 200
    api.delete(f"{url}/tasks/ledger/make/")
    assert api.get(f"{url}/tasks/ledger/notify/").json()["upstream"] == ["extract"]
    api.delete(f"{url}/dags/ledger/")
    assert api.get(f"{url}/tasks/").json()["count"] == api.get(f"{url}/backfills/").json()["count"] == 0
    connection.check_constraints()


def test_if_match_refuses_only_what_would_overwrite(api, url):
    read = {"If-Match": api.get(f"{url}/pools/warehouse/")["ETag"]}
    assert api.patch(f"{url}/pools/warehouse/", {"slots": 6}, headers=read).status_code == 200
    assert api.patch(f"{url}/pools/warehouse/", {"slots": 7}, headers=read).status_code == 412
    assert api.patch(f"{url}/workers/general/", {"replicas": 3}, headers=read).status_code == 200


def test_a_small_edit_writes_the_same_whatever_the_size_of_the_plan(api):
    def writes(size):
        dags = [dag(f"d{n}", task("a", pool="nope"), task("b")) for n in range(size)]
        plan_id = api.post("/api/v1/plans/import/", document(*dags, name=str(size))).json()["id"]
        with CaptureQueriesContext(connection) as queries:
            api.patch(f"/api/v1/plans/{plan_id}/tasks/d0/b/", {"priority_weight": 5})
        change = models.Change.objects.filter(revision__plan=plan_id, revision__number=2).get()
        statements = [
            query["sql"] for query in queries if "SELECT" not in query["sql"] and "SAVEPOINT" not in query["sql"]
        ]
        return change.after, [statement[:24] for statement in statements]

    assert writes(3) == writes(300)
