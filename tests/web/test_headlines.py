"""Every leading sentence, and the exit status of a check, against the details beneath it."""

import html
import json
import re
from random import Random

import pytest
from django.utils import timezone

from planner.plan.read import validate
from planner.rules.review import review
from planner.store import edits, models
from planner.web import links
from tests.cli.in_process import slotwise
from tests.helpers import dag, document, task

PAGES = ("overview", "tasks", "dags", "pools", "routing", "dependencies", "backfills")
ALL_CLEAR = re.compile(r"(^|\. )(All \d+ tasks can run|The one task can run|Every (pool|queue) .*|The limits keep .*)$")
WAIVED = ("exceeds-pool", "no-worker", "missing-pool", "queued-timeout")
SOUND = {"version": "3.1", "pools": {"oven": 4}, "dependencies": [{"name": "db", "max_concurrency": 40}]}


def stored(made):
    return edits.import_plan(validate(made), "colleague").plan


def heading(response):
    inner = re.search(r"<h1.*?>(.*?)</h1>", response.text, re.S)[1]
    return " ".join(html.unescape(re.sub("<.*?>", "", inner)).split())


def headings(web, plan):
    return {page: heading(web.get(links.page(page, plan))) for page in PAGES}


def random_plan(seed):
    """Each fault is rare, so that many plans have none or only one."""
    random = Random(seed)

    def rarely(*faults):
        return random.choice(faults) if random.random() < 0.22 else {}

    def some_task(number):
        fields = {"pool": "oven", "uses": ["db"], "duration": 60} | rarely(
            *({"pool_slots": 5}, {"pool": "gone"}, {"queue": "far"}, {"requires": ["gpu"]}, {"sensor": "deferred"}),
            *({"uses": [{"name": "db", "connections": 50}]}, {"uses": ["api"]}, {"executor": "Other"}),
            *({"map_count": 60, "pool": "default_pool", "duration": None}, {"map_count": 9}),
            *({"waits_for": "d0"}, {"waits_for": "elsewhere"}, {"max_active_tis_per_dag": 0}),
        )
        return task(f"t{number}", *[f"t{earlier}" for earlier in range(number)], **fields)

    dags = [
        dag(f"d{n}", *map(some_task, range(random.randint(1, 2))), max_active_runs=1, **rarely({"paused": True}))
        for n in range(random.randint(1, 2))
    ]
    settings = SOUND | {"name": f"plan {seed}", "version": random.choice([None, "2.10", "3.1"])}
    settings |= rarely({"partial": ["pools", "workers"]}, {"workers": None}, {"parallelism": 0}, {"triggerers": 0})
    settings |= rarely({"workers": [{"name": "w", "concurrency": 1, "provides": []}]}, {"pools": {"oven": 0}})
    settings |= rarely({"backfills": [{"dag_id": "d0"}]}, {"waivers": [{"rule": rule} for rule in WAIVED]})
    if random.random() < 0.3:  # A backlog for one small worker, with a duration that is stated or assumed.
        burst = task("t", map_count=60, duration=random.choice([None, 600]))
        dags.append(dag("burst", burst, schedule="@daily", max_active_runs=1))
        settings["workers"] = [{"name": "w", "concurrency": 2}]
    return document(*dags, **settings)


def test_the_summary_and_exit_status_of_a_check_follow_from_its_details(tmp_path):
    statuses = set()
    for seed in range(200):
        made = random_plan(seed)
        (path := tmp_path / "plan.json").write_text(json.dumps(made))
        fail_on = ("error", "warning")[seed % 2]
        done = slotwise("check", path, "--format", "json", "--fail-on", fail_on)
        report = json.loads(done.out)
        severities = {finding["severity"] for finding in report["findings"]}
        paused = {spec["dag_id"] for spec in made["dags"] if spec.get("paused")}
        verdicts = {row["verdict"] for row in report["tasks"]}
        active = {row["verdict"] for row in report["tasks"] if row["task"].split("/")[0] not in paused}
        assert done.status == bool(severities & {"error", fail_on}), seed
        assert (report["status"] == "ok") == (active == {"ok"} and severities <= {"info"}), seed
        assert bool(ALL_CLEAR.search(report["summary"])) == (report["status"] == "ok" and not paused), seed
        if "Every task can run" in report["summary"]:
            assert verdicts <= {"ok", "at-risk"}, seed
        if "blocked" in active and "waivers" not in made:
            assert report["status"] == "blocked", seed
        statuses.add(report["status"])
    assert statuses >= {"blocked", "unknown", "at-risk", "warning", "waived", "paused", "ok"}


def test_no_task_is_blocked_only_by_a_guess_at_the_version():
    def blocked(seed, version):
        made = random_plan(seed)
        made["airflow"]["version"] = version
        return {row.task for row in review(validate(made)).verdicts if row.verdict == "blocked"}

    for seed in range(100):
        assert blocked(seed, None) <= blocked(seed, "2.10") & blocked(seed, "3.4"), seed


def test_no_page_says_that_all_is_well_above_a_task_that_is_not(web):
    cleared = set()
    for seed in range(16):
        plan = stored(random_plan(seed))
        flagged = models.Task.objects.filter(plan=plan).exclude(verdict="ok")
        for page, said in headings(web, plan).items():
            if ALL_CLEAR.search(said):
                cleared.add(page)
                beneath = flagged.exclude(dag_id="burst") if page == "dependencies" else flagged  # It uses none.
                assert not beneath, (seed, page, said)
        for row in flagged:
            response = web.get(links.page("task", plan, key=row.key))
            assert "can run" not in heading(response)
            if row.verdict == "blocked":
                assert (response.context["binding"].allows, response.context["binding"].blocks) == (0, True), seed
    assert cleared == set(PAGES) - {"backfills"}


@pytest.mark.parametrize(
    ("fields", "page", "said"),
    [
        ({"pool": "oven", "pool_slots": 5}, "pools", "1 task asks for more slots than its pool has"),
        ({"pool": "oven", "map_count": 5}, "pools", "Tasks can wait for 1 pool at peak"),
        ({"queue": "far"}, "pools", "No pool blocks a task, but 1 task can never run"),
        ({"pool": "gone"}, "routing", "No queue lacks a worker, but 1 task can never run"),
        ({"pool": "gone"}, "backfills", "The plan includes 1 backfill, in which 1 task can never run"),
        ({"uses": [{"name": "db", "connections": 41}]}, "dependencies", "1 task needs more than a dependency allows"),
        ({"uses": ["api"]}, "dependencies", "The budget of 1 shared dependency is not known"),
        ({"uses": [{"name": "db", "connections": 9}]}, "dependencies", "A catch-up can overload 1 shared dependency"),
        ({"uses": ["api"]}, "dags", "1 DAG. The plan does not say enough to judge 1 task"),
    ],
)
def test_a_page_leads_with_its_own_fault(web, fields, page, said):
    plan = stored(document(dag("d", task("t", **fields)), backfills=[{"dag_id": "d", "runs": 1}], **SOUND))
    assert heading(web.get(links.page(page, plan))) == said


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("d/heavy", "pool oven"),
        ("d/after", "upstream, pool oven"),
        ("d/picky", "workers on queue default"),
        ("d/greedy", "connections of db"),
    ],
)
def test_a_blocked_chain_marks_what_blocks_it(web, api, key, limit):
    tasks = [
        task("heavy", pool="oven", pool_slots=5),
        task("after", "heavy"),
        task("picky", requires=["gpu"]),
        task("greedy", uses=[{"name": "db", "connections": 41}]),
    ]
    plan = stored(document(dag("d", *tasks), workers=[{"name": "w", "provides": []}], **SOUND))
    assert web.get(links.page("task", plan, key=key)).context["binding"].limit == limit
    chain = api.get(f"/api/v1/plans/{plan.pk}/verdicts/{key}/").json()["chain"]
    assert [link["limit"] for link in chain if link["blocks"]] == [limit]


@pytest.mark.parametrize("gap", ["The last sync failed", "A source was read only in part"])
def test_nothing_is_cleared_when_something_was_not_read(web, api, gap):
    plan = stored(document(dag("d", task("t", uses=["db"])), **SOUND))
    cleared = [page for page, said in headings(web, plan).items() if ALL_CLEAR.search(said)]
    assert len(cleared) == 6
    if "sync" in gap:
        models.Connection.objects.create(plan=plan, url="http://127.0.0.1", error="It did not answer.")
    else:
        unread = ["The DAG e could not be read."]
        plan.sources.create(kind="Airflow", name="", read_at=timezone.now(), notes=unread, left_unread=unread)
    said = headings(web, plan)
    assert all(f"{gap}, so it is not known whether" in said[page] for page in cleared)
    assert (gap in web.get("/").text, "badge good" in web.get("/").text) == (True, False)
    assert api.get(f"/api/v1/plans/{plan.pk}/").json()["status"] == "incomplete"


def test_every_page_says_which_version_was_assumed(web):
    plan = stored(document(dag("d", task("t"))))
    assert [page for page in PAGES if "3.4 is assumed" not in web.get(links.page(page, plan)).text] == []
