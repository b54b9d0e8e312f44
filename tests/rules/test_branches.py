"""Faults on the arms of branches and short circuits."""

import random
from itertools import product

import pytest

from planner.limits.order import ExactOrder
from planner.plan.trigger_rules import TRIGGER_RULES, Decision, Ending
from tests.helpers import dag, flagged, reviewed, task, verdicts

DEAD = {"pool": "retired"}
JOIN = {"trigger_rule": "none_failed_min_one_success"}


def blocked(*tasks):
    found = verdicts(reviewed(dag("d", *tasks)))
    return {name.removeprefix("d/") for name, verdict in found.items() if verdict == "blocked"}


def with_dead_arm(**fields):
    return dag(
        "d",
        task("choose", branch="choose"),
        task("new", "choose"),
        task("old", "choose", **DEAD),
        task("tidy", "old"),
        task("join", "new", "tidy", **JOIN),
        task("report", "join"),
        **fields,
    )


def test_a_dead_arm_is_blocked_and_what_follows_the_join_is_at_risk():
    result = reviewed(with_dead_arm(dagrun_timeout="1h"))
    assert verdicts(result) == {
        "d/choose": "ok",
        "d/new": "ok",
        "d/old": "blocked",
        "d/tidy": "blocked",
        "d/join": "at-risk",
        "d/report": "at-risk",
    }
    assert flagged(result, "blocked-arm") == ["d/join", "d/report"]


@pytest.mark.parametrize("rule", ["none_failed", "all_done", "none_failed_min_one_success", "one_success"])
def test_the_join_is_blocked_if_every_arm_is(rule):
    arms = [task(name, "choose", **DEAD) for name in "ab"]
    assert blocked(task("choose", branch="choose"), *arms, task("j", "a", "b", trigger_rule=rule)) == {"a", "b", "j"}


def test_a_branch_can_go_straight_to_the_join():
    assert blocked(task("c", branch="choose"), task("a", "c", **DEAD), task("j", "c", "a", **JOIN)) == {"a"}


@pytest.mark.parametrize(("kind", "expected"), [("short_circuit", {"a", "b"}), ("short_circuit_children", {"a"})])
def test_a_short_circuit_skips_all_but_teardowns_or_just_its_children(kind, expected):
    after = task("b", "a", trigger_rule="all_done")
    teardown = task("down", "b", trigger_rule="all_done_setup_success")
    assert blocked(task("s", branch=kind), task("a", "s", **DEAD), after, teardown) == expected


@pytest.mark.parametrize(("target", "verdict"), [("d", "at-risk"), ("d/report", "at-risk"), ("d/tidy", "blocked")])
def test_a_wait_is_blocked_only_if_no_arm_can_satisfy_it(target, verdict):
    result = reviewed(with_dead_arm(), dag("e", task("t", sensor="reschedule", waits_for=target)))
    assert verdicts(result)["e/t"] == verdict


def random_tasks(chance):
    tasks = []
    for index in range(chance.randint(4, 8)):
        parents = chance.sample([earlier["task_id"] for earlier in tasks], min(index, chance.choice([1, 1, 2, 3])))
        rule = chance.choice(["all_success", "all_success", "none_failed", "all_done", JOIN["trigger_rule"]])
        tasks.append(task(f"t{index}", *parents, trigger_rule=rule))
        if chance.random() < 0.25:
            tasks[-1] |= DEAD
        elif index < 4 and chance.random() < 0.5:
            tasks[-1]["branch"] = chance.choice(["choose", "short_circuit", "short_circuit_children"])
    return tasks


def skips_open_to(branch, tasks):
    """Each set of tasks that it might skip, by Airflow's rules."""

    def after(names):
        found = set(names)
        for other in tasks:
            if found.intersection(other["upstream"]):
                found.add(other["task_id"])
        return found

    children = {other["task_id"] for other in tasks if branch["task_id"] in other["upstream"]}
    if branch["branch"] == "short_circuit":
        return [set(), after(children)]
    if branch["branch"] == "short_circuit_children" or len(children) < 2:
        return [set(), children]
    return [set()] + [children - after([child]) for child in sorted(children)]


def tasks_that_run(tasks, skips):
    endings, skipped = {}, set()
    for spec in tasks:
        name, parents = spec["task_id"], spec["upstream"]
        seen = Ending.NONE
        for parent in parents:
            seen |= endings.get(parent, Ending.NONE)
        decision = TRIGGER_RULES[spec["trigger_rule"]].decide(seen, all(parent in endings for parent in parents))
        if name in skipped or (parents and decision is Decision.SKIP):
            endings[name] = Ending.SKIPPED
        elif (not parents or decision is Decision.RUN) and "pool" not in spec:
            endings[name] = Ending.SUCCESS
            skipped |= skips.get(name, set())
    return {name for name, ending in endings.items() if ending is Ending.SUCCESS}


def test_no_task_that_some_choices_let_run_is_called_blocked():
    chance = random.Random(5)
    for _ in range(300):
        tasks = random_tasks(chance)
        options = {spec["task_id"]: skips_open_to(spec, tasks) for spec in tasks if "branch" in spec}
        can_run = set()
        for skips in product(*options.values()):
            can_run |= tasks_that_run(tasks, dict(zip(options, skips, strict=True)))
        assert not can_run & blocked(*tasks), tasks


def incremental_or_full(full_rate=None, short="2s"):
    heavy = {"pool": "wh", "pool_slots": 4, "duration": "10m"}
    return dag(
        "d",
        task("choose", branch="choose", duration=1),
        task("incremental", "choose", pool="wh", duration=short),
        task("full", "choose", branch_rate=full_rate, **heavy),
        task("join", "incremental", "full", empty=True, **JOIN),
        task("month_end", "join", branch="short_circuit", duration=1),
        task("close", "month_end", **heavy),
        schedule="*/5 * * * *",
        max_active_runs=1,
    )


@pytest.mark.parametrize(
    ("full_rate", "short", "is_overloaded"),
    [(None, "2s", False), (0.4, "2s", False), (0.6, "2s", True), (None, "6m", True), (0.3, "4m", True)],
)
def test_average_load_goes_by_the_rates_of_the_arms(full_rate, short, is_overloaded):
    result = reviewed(incremental_or_full(full_rate, short), pools={"wh": 8})
    assert bool(flagged(result, "overloaded")) == is_overloaded


def peak(*tasks):
    load = reviewed(dag("d", *tasks, max_active_tasks=1000)).load
    return load.demand(load.tasks)


def test_each_of_many_branches_adds_only_its_heaviest_arm():
    tasks = []
    for n in range(30):
        tasks += [task(f"c{n}", branch="choose"), task(f"a{n}", f"c{n}", map_count=2), task(f"b{n}", f"c{n}")]
        tasks.append(task(f"j{n}", f"a{n}", f"b{n}", **JOIN))
    assert peak(*tasks) == 60


@pytest.mark.parametrize(("rate", "expected"), [(0.5, 5), (0.9, 7)])
def test_arms_are_added_up_only_if_their_rates_say_that_several_are_taken(rate, expected):
    arms = [task("a", "c", map_count=2, branch_rate=rate), task("b", "c", map_count=5, branch_rate=rate)]
    assert peak(task("c", branch="choose"), *arms) == expected


def test_the_peak_is_never_below_that_of_any_one_way_through():
    chance = random.Random(3)
    for _ in range(150):
        tasks = [spec | {"pool": "default_pool", "map_count": chance.randint(1, 9)} for spec in random_tasks(chance)]
        plain = [{key: spec[key] for key in ("task_id", "upstream", "trigger_rule")} for spec in tasks]
        options = {s["task_id"]: skips_open_to(s, tasks)[1:] for s in tasks if s.get("branch") == "choose"}
        load = reviewed(dag("d", *tasks, max_active_tasks=1000)).load
        order = ExactOrder(load.tasks)
        for skips in product(*options.values()):
            names = tasks_that_run(plain, dict(zip(options, skips, strict=True)))
            widths = {node: node.width for node in load.tasks if node.task_id in names}
            assert load.demand(load.tasks) >= sum(node.width for node in order.heaviest_overlap(widths)), tasks


def test_a_join_that_every_choice_leads_to_is_blocked_although_a_short_circuit_could_skip_it():
    """The short circuit skips `last` too, and when it is itself skipped it skips nothing."""
    assert blocked(
        task("choose", branch="choose"),
        task("check", "choose", branch="short_circuit"),
        task("join", "choose", "check", trigger_rule="all_done", **DEAD),
        task("last", "join", trigger_rule="none_failed"),
    ) == {"join", "last"}
