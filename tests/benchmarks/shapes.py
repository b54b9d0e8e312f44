"""Generated plans of a given size, in shapes that stress different parts of the code."""

import random

POOLS = [f"pool_{n}" for n in range(20)]
QUEUES = ["default", "etl", "ml", "reports"]
ZONES = ["UTC", "UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"]


def _task(rng, index, upstream, flagged=False):
    return {
        "task_id": f"task_{index}",
        "upstream": [f"task_{parent}" for parent in upstream],
        "pool": rng.choice(POOLS),
        "pool_slots": rng.choice([1, 1, 1, 2]) + 500 * flagged,
        "queue": rng.choice(QUEUES) + "_old" * (flagged and index % 2),
        "priority_weight": rng.randint(1, 5),
        "weight_rule": "downstream",
        "duration": rng.randint(5, 600),
    }


def _dags(rng, tasks, each, parents, flagged=False):
    return [
        {
            "dag_id": f"dag_{number}",
            "owner": f"team_{number % 12}",
            "schedule": f"{rng.randrange(60)} {rng.randrange(24)} * * *",
            "tasks": [_task(rng, index, parents(index), flagged) for index in range(min(each, tasks))],
        }
        for number in range(max(1, tasks // each))
    ]


def _mix(rng, dags):
    """Sensors that wait for earlier DAGs, mapped tasks, time zones, and a tenth of the tasks with no duration."""
    for number, dag in enumerate(dags):
        dag["timezone"] = rng.choice(ZONES)
        if rng.random() < 0.2:
            dag["schedule"] = f"{rng.randrange(60)} * * * *"
        for index, task in enumerate(dag["tasks"]):
            kind = rng.random()
            if number and not index and kind < 0.5:
                task["sensor"] = rng.choice(["poke", "reschedule", "deferred"])
                task["waits_for"] = f"dag_{rng.randrange(number)}"
            elif kind < 0.03:
                task["sensor"] = rng.choice(["poke", "reschedule", "deferred"])
            elif kind < 0.13:
                task["map_count"] = rng.randint(2, 30)
            task["retries"] = rng.randrange(3)
            if rng.random() < 0.1:
                del task["duration"]
    return dags


def generate(shape, tasks, seed=1):
    rng = random.Random(seed)

    def recent(reach):
        return lambda index: sorted({rng.randrange(max(0, index - reach), index) for _ in range(2)}) if index else []

    dags = {
        "typical": lambda: _dags(rng, tasks, 20, recent(6)),
        "mixed": lambda: _mix(rng, _dags(rng, tasks, 20, recent(6))),
        "one-huge-dag": lambda: _dags(rng, tasks, tasks, recent(500)),
        "long-chain": lambda: _dags(rng, tasks, tasks, recent(1)),
        "tiny-dags": lambda: _dags(rng, tasks, 2, recent(1)),
        "all-flagged": lambda: _dags(rng, tasks, 20, recent(6), flagged=True),
    }[shape]()
    if shape != "all-flagged":
        dags[-1]["tasks"][-1]["pool"] = "no_such_pool"
    workers = [{"name": queue, "queues": [queue], "concurrency": 32, "replicas": 20} for queue in QUEUES]
    if shape == "mixed":
        for worker, neighbour in zip(workers, QUEUES[1:], strict=False):
            worker["queues"].append(neighbour)
    return {
        "name": f"{shape}-{tasks}",
        "airflow": {"version": "3.1", "parallelism": 512, "schedulers": 4},
        "pools": [{"name": name, "slots": 100} for name in POOLS],
        "workers": workers,
        "dags": dags,
    }


SHAPES = ["typical", "mixed", "one-huge-dag", "long-chain", "tiny-dags", "all-flagged"]


def healthy(dags, seed, version="3.4"):
    """Default-like settings, a pile-up at midnight, mixed weights, sensors and retries, and no real fault."""
    rng = random.Random(seed)

    def schedule():
        minute, hour = rng.randrange(0, 60, 5), rng.randrange(24)
        usual = [f"{minute} {hour} * * *"] * 14 + [f"{minute} * * * *", "@daily", f"{minute} {hour} * * 1", None]
        return rng.choice(usual)

    def task(number, index):
        median = rng.choice([10, 20, 45, 90, 180])
        fields = {
            "task_id": f"t{index}",
            "duration": {"median": median, "p95": 2 * median},
            "retries": rng.randrange(3),
        }
        fields["upstream"] = [f"t{rng.randrange(max(0, index - 2), index)}"] if index else []
        kind = rng.random()
        if kind < 0.15:
            return fields | {"pool": "warehouse", "pool_slots": rng.choice([1, 1, 2]), "uses": ["warehouse"]}
        if kind < 0.2:
            return fields | {"map_count": rng.randint(2, 8), "failures": [{"error": "*", "rate": 0.02}]}
        if kind < 0.5 and number and not index:
            mode = rng.choice(["poke", "reschedule", "deferred"])
            return fields | {"sensor": mode, "waits_for": f"dag_{rng.randrange(number)}", "pool": "sensors"}
        return fields

    return {
        "name": "healthy",
        "airflow": {"version": version},
        "pools": [{"name": "warehouse", "slots": 12}, {"name": "sensors", "slots": 16}],
        "workers": [{"name": "general", "replicas": 2}],
        "dependencies": [{"name": "warehouse", "max_concurrency": 12}],
        "dags": [
            {
                "dag_id": f"dag_{n}",
                "schedule": schedule(),
                "tasks": [task(n, index) for index in range(rng.randint(1, 9))],
            }
            for n in range(dags)
        ],
    }
