"""Seeded random plans with branches, order between runs, assets and teams. A pool is either ample or a fault."""

from itertools import pairwise
from random import Random

from planner.plan.schema import NO_TEAM

TEAMS = ("sales", "risk")
ASSETS = ("orders", "rates", "stock")
# Tasks do not fail here, so these are the rules that success can meet.
TRIGGER_RULES = {
    "all_success": 6,
    "none_failed_min_one_success": 4,
    "none_failed": 2,
    "all_done": 2,
    "one_success": 2,
    "one_done": 1,
    "none_skipped": 1,
    "always": 0.5,
}
MOST_BRANCHES = 2  # Every mix of their choices is played.
MOST_ARMS = 3


def flow(version: str, seed: int) -> dict:
    random = Random(f"flow {seed}")
    dag_count = random.choice([1, 1, 2, 2, 3])
    sizes = [3, 4, 5] if dag_count == 1 else [1, 2, 3]
    dags = [_dag(f"dag{index}", random.choice(sizes), random) for index in range(dag_count)]
    plan = {
        "airflow": {"version": version, "parallelism": 64},
        "pools": [{"name": "ample", "slots": 64}, {"name": "closed", "slots": 0}],
        "workers": [{"name": "ample", "concurrency": 1000}],
        "dags": dags,
    }
    _add_branches(dags, version, random)
    _add_assets(dags, random)
    if random.random() < 0.4 and version.startswith("3.4"):
        _add_teams(plan, random)
    return plan


def _dag(dag_id: str, size: int, random: Random) -> dict:
    tasks = [_task(index, random) for index in range(size)]
    if random.random() < 0.3:
        for task in random.sample(tasks, min(size, 2)):
            task[random.choice(["depends_on_past", "depends_on_past", "wait_for_downstream"])] = True
    return {"dag_id": dag_id, "schedule": "@daily", "catchup": False, "max_active_runs": 2, "tasks": tasks}


def _task(index: int, random: Random) -> dict:
    parents = random.sample(range(index), min(index, random.choice([0, 1, 1, 1, 1, 2, 2, 2, 3])))
    rule = "all_success"
    if len(parents) > 1 or random.random() < 0.3:
        rule = random.choices(list(TRIGGER_RULES), list(TRIGGER_RULES.values()))[0]
    # A fault at the very start would leave little to compare.
    faults = 1.5 if parents else 0.4
    return {
        "task_id": f"t{index}",
        "upstream": [f"t{parent}" for parent in sorted(parents)],
        "trigger_rule": rule,
        "pool": random.choices(["default_pool", "ample", "closed", "absent"], [5, 5, faults, faults])[0],
        "map_count": random.choice([1, 1, 1, 1, 1, 2]),
        "empty": random.random() < 0.1,
    }


def _add_branches(dags: list[dict], version: str, random: Random) -> None:
    candidates = []
    for dag in dags:
        for task in dag["tasks"]:
            children = [other for other in dag["tasks"] if task["task_id"] in other["upstream"]]
            if 0 < len(children) <= MOST_ARMS and random.random() < 0.2 + 0.25 * len(children):
                candidates.append((dag, task, children))
    for dag, task, children in candidates[:MOST_BRANCHES]:
        kinds = ["short_circuit", "short_circuit_children"] + ["choose"] * (2 * len(children) - 1)
        task.update(branch=random.choice(kinds), map_count=1, empty=False)
        if task["branch"] == "choose" and version.startswith("2."):
            # There, whether the branch skips a mapped arm depends on what it is mapped over. A plan does not say.
            for child in children:
                child["map_count"] = 1
        if random.random() < 0.5:
            _add_join_behind_a_fault(dag["tasks"], children, random)


def _add_join_behind_a_fault(tasks: list[dict], arms: list[dict], random: Random) -> None:
    """The case that matters most, which chance alone seldom makes."""
    random.choice(arms).update(pool="absent", empty=False)
    rule = random.choice(["none_failed_min_one_success", "none_failed", "all_done", "one_success", "all_success"])
    upstream = [arm["task_id"] for arm in arms]
    tasks.append(_task(len(tasks), random) | {"upstream": upstream, "trigger_rule": rule, "pool": "ample"})


def _add_assets(dags: list[dict], random: Random) -> None:
    """A DAG updates nothing that it or an earlier DAG is started by, as such runs would never stop."""
    free = list(ASSETS)
    for dag, following in pairwise(dags):
        for asset in free:
            for task in random.sample(dag["tasks"], min(len(dag["tasks"]), random.choice([0, 1, 1, 1, 2]))):
                task["outlets"] = [*task.get("outlets", []), asset]
                task["empty"] = False
        needed = random.sample(ASSETS, random.choice([1, 2, 2, 3]))
        following.update(schedule="Asset", assets=_condition(needed, random))
        free = [asset for asset in free if asset not in needed]


def _condition(assets: list[str], random: Random) -> str:
    if len(assets) == 3:
        return random.choice(["{} & ({} | {})", "{} | ({} & {})", "{} & {} & {}"]).format(*assets)
    return random.choice([" & ", " | "]).join(assets)


def _add_teams(plan: dict, random: Random) -> None:
    plan["airflow"]["teams"] = [{"name": team} for team in TEAMS]
    plan["pools"] += [{"name": f"of_{team}", "slots": 64, "team_name": team} for team in TEAMS]
    for dag in plan["dags"]:
        dag["team_name"] = random.choices([*TEAMS, NO_TEAM], [3, 2, 1])[0]
        if "assets" in dag:
            dag["producer_teams"] = random.sample(TEAMS, random.choice([0, 0, 1]))
        for task in dag["tasks"]:
            # Airflow moves a team's tasks out of the default pool as it parses them.
            if task["pool"] == "default_pool":
                task["pool"] = random.choices(["of_sales", "of_risk", "ample"], [4, 1, 2])[0]
