"""Seeded random plans. Limits are small, so that each of them often binds and a run stays cheap."""

from random import Random
from typing import get_args

from planner.plan.schema import TriggerRule


def deployment(version: str, seed: int) -> dict:
    random = Random(seed)
    dags = [_dag(f"dag{index}", version, random) for index in range(random.choice([1] * 9 + [2]))]
    pools = ["small", "large", *["default_pool"] * (random.random() < 0.3)]
    # Airflow 2's backfills run outside its scheduler.
    backfilled = [dag for dag in dags if random.random() < 0.25 and not version.startswith("2.")]
    return {
        "airflow": {"version": version, "parallelism": _limit(random, 1, 2, 3, 5, 32, 32, 32, 32)},
        "pools": [{"name": name, "slots": _limit(random, -1, -1, 1, 2, 3, 4, 6, 9, 12)} for name in pools],
        # No worker is run, so the plan has more of them than can ever bind.
        "workers": [{"name": "ample", "concurrency": 1000}],
        "dags": dags,
        "backfills": [
            {"dag_id": dag["dag_id"], "runs": random.randint(1, 3), "max_active_runs": _limit(random, 1, 1, 2)}
            for dag in backfilled
        ],
    }


def _limit(random: Random, *sizes: int) -> int:
    return 0 if random.random() < 0.04 else random.choice(sizes)


def _dag(dag_id: str, version: str, random: Random) -> dict:
    count = random.choice([1, 2, 2, 3, 3, 4, 5])
    # Airflow breaks ties arbitrarily. No two sums of these weights are equal, so results repeat.
    weights = random.sample([2**index for index in range(count)], count)
    weight_rule = random.choice(["downstream", "upstream", "absolute"])
    return {
        "dag_id": dag_id,
        "schedule": "@daily",
        "max_active_runs": _limit(random, 1, 1, 2, 2, 3),
        "max_active_tasks": _limit(random, 1, 2, 3, 4, 16),
        "tasks": [
            _task(index, version, random) | {"priority_weight": weight, "weight_rule": weight_rule}
            for index, weight in enumerate(weights)
        ],
    }


def _task(index: int, version: str, random: Random) -> dict:
    rules = [rule for rule in get_args(TriggerRule) if rule != "all_done_min_one_success" or version >= "3.1"]
    parents = random.sample(range(index), min(index, random.choice([0, 1, 1, 1, 2, 2, 3])))
    task = {
        "task_id": f"t{index}",
        "upstream": [f"t{parent}" for parent in sorted(parents)],
        "trigger_rule": random.choice(rules + ["all_success"] * 3),
        "pool": random.choices(["default_pool", "small", "large", "absent"], [9, 5, 5, 1])[0],
        "pool_slots": random.choice([1, 1, 1, 1, 1, 2, 2, 3, 5]),
        "map_count": random.choice([1, 1, 1, 2, 3, 4]),
        "empty": random.random() < 0.12,
    }
    for cap in ("max_active_tis_per_dag", "max_active_tis_per_dagrun"):
        if random.random() < 0.25:
            task[cap] = _limit(random, 1, 2, 3)
    return task
