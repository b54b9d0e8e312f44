"""History teaches how often branches take each arm, and how often loops go round."""

import json

import pytest

from tests.helpers import dag, document, task
from tests.layers.attempts import DAY, attempt, command, history, values
from tests.stand_in import loops

JOIN = {"empty": True, "trigger_rule": "none_failed_min_one_success"}
NIGHTLY = document(
    dag(
        "d",
        task("pick", branch="choose"),
        task("quick", "pick"),
        task("never", "pick", duration="1h"),
        task("begin_slow", "pick", empty=True),
        task("slow", "begin_slow"),
        task("nothing", "pick", empty=True),
        task("join", "quick", "never", "slow", "nothing", **JOIN),
        task("gate", "join", branch="short_circuit"),
        task("after", "gate", empty=True),
        task("close", "after"),
        schedule="@hourly",
    ),
    name="prod",
)
RATES = {"d/quick": 0.5, "d/never": 0, "d/begin_slow": 0.25, "d/nothing": 0.25, "d/after": 0.25}


def run(number, *task_ids, **states):
    """The higher its number, the later the run."""
    states = dict.fromkeys(task_ids, "success") | states
    began = DAY - 1000 * number
    return [attempt(f"d/{name}", number, began - 10 * step, states[name]) for step, name in enumerate(states)]


FOUR_RUNS = [
    *run(1, "pick", "quick", "gate", never="skipped", close="skipped"),
    *run(2, "pick", "slow", "gate", "close"),
    *run(3, "pick", "gate"),
    *run(4, "pick", "quick", "gate"),
]


def rates(tmp_path, plan, *attempts):
    return values(command(tmp_path, "import", plan, history(*attempts)), "branch_rate")


@pytest.mark.parametrize("history_first", [True, False])
def test_rates_are_learnt_whichever_comes_first(site, history_first):
    files = [("plan.json", json.dumps(NIGHTLY)), ("history.csv", history(*FOUR_RUNS))]
    for name, content in reversed(files) if history_first else files:
        site.upload(name, content)
    assert values(site.export(), "branch_rate") == RATES


def test_rates_make_no_revision_and_an_export_does_not_freeze_them(site):
    site.replace_with(NIGHTLY)
    revisions = len(site.revisions())
    site.upload("monday.csv", history(*FOUR_RUNS))
    site.replace_with(site.export())
    site.upload("tuesday.csv", history(*run(5, "pick", "never", "gate")))
    assert site.get("tasks/d/never")["branch_rate"] == 0.2
    assert len(site.revisions()) == revisions


def test_a_task_that_an_edit_makes_a_branch_gets_its_rates(site):
    site.replace_with(document(dag("d", task("pick"), task("quick", "pick"), task("never", "pick")), name="prod"))
    site.upload("history.csv", history(*run(1, "pick", "quick")))
    site.type("tasks/d/pick", branch="choose")
    site.type("tasks/d/pick", retries=1)
    assert values(site.export(), "branch_rate") == {"d/quick": 1, "d/never": 0}


def test_runs_that_have_not_got_past_the_branch_are_left_out(tmp_path):
    unfinished = [*run(5, pick="running"), *run(6, pick="failed")]
    assert rates(tmp_path, NIGHTLY, *FOUR_RUNS, *unfinished) == RATES


def test_an_arm_that_is_stuck_was_taken_and_a_run_cut_short_says_nothing(tmp_path):
    plan = document(dag("d", task("pick", branch="choose"), task("a", "pick"), task("b", "pick")))
    attempts = [*run(1, "pick", "a"), *run(2, "pick", b="scheduled"), *run(3, "pick")]
    assert rates(tmp_path, plan, *attempts) == {"d/a": 0.5, "d/b": 0.5}


def test_a_child_that_lacks_another_parent_was_not_skipped(tmp_path):
    plan = document(dag("d", task("gate", branch="short_circuit"), task("other"), task("go", "gate", "other")))
    attempts = [*run(1, "gate", "other", "go"), *run(2, "gate", other="failed"), *run(3, "gate", other="running")]
    assert rates(tmp_path, plan, *attempts, *run(4, "gate", "other")) == {"d/go": 0.5}


def test_a_forecast_leaves_out_an_arm_that_is_never_taken(tmp_path):
    (tmp_path / "history.csv").write_text(history(*FOUR_RUNS))
    options = ["--history", str(tmp_path / "history.csv"), "--days", "1", "--replications", "2", "--format", "json"]
    (result,) = command(tmp_path, "forecast", NIGHTLY, options=options)["dags"]
    assert 0 < result["max_s"] < 120


def test_iterations_are_those_of_finished_runs(site, tmp_path):
    rows = []
    for number, states in enumerate([["success"] * 2, ["success"] * 5, ["running"]]):
        region = f"{number + 1:032x}"
        for index, state in enumerate(states, 1):
            for name in ("d/step", "d/gate"):
                rows.append(attempt(name, number, DAY - 1000 * number - 30 * index, state, region=region, index=index))
    rows = [row.replace(",-1,1,", ",,1,") for row in rows]  # Airflow 3.4's table has no map_index.
    plan = document(dag("d", task("step", max_iterations=50), task("gate", "step", max_iterations=50)), name="prod")
    site.upload("history.csv", history(*rows))
    site.replace_with(plan)
    for learnt in (site.export(), command(tmp_path, "import", plan, history(*rows))):
        assert values(learnt, "iterations") == {"d/step": 3.5, "d/gate": 3.5}
        assert values(learnt, "duration")["d/step"] in (5, "5s")


def test_a_mapped_task_has_iterations_only_in_a_loop(tmp_path):
    iterations = values(command(tmp_path, "import", loops()["task_instance.csv"]), "iterations")
    assert (iterations["fanned/body.fan"], iterations["looped/body.step"]) == (2, 3)
    assert "fanned/plain" not in iterations
