"""Seeded random deployments with every executor, and what a forecast of one shows at a given moment."""

from datetime import UTC, datetime
from math import inf
from random import Random

from planner.forecast.simulation import Simulator
from planner.forecast.traces import first_replication
from planner.limits.priority import Priorities
from planner.limits.routing import DISPATCH
from planner.plan.read import validate
from planner.plan.trigger_rules import TRIGGER_RULES
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified

START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
ONLY_AIRFLOW_2 = ("CeleryKubernetesExecutor", "LocalKubernetesExecutor", "SequentialExecutor", "DebugExecutor")
# The two that have workers come up more often, since more can go wrong with them.
EXECUTORS = [[name] for name in DISPATCH] + [["CeleryExecutor", "EdgeExecutor", "KubernetesExecutor"]]
EXECUTORS += [["CeleryExecutor"], ["EdgeExecutor"]] * 4


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def deployment(seed, with_faults):
    """No two tasks have the same priority and no worker has a choice of queues, so little is left to chance."""
    random = Random(seed)
    executors = EXECUTORS[seed % len(EXECUTORS)]
    version = "2.11" if executors[0] in ONLY_AIRFLOW_2 else random.choice(["2.11", "3.1", "3.4"])
    weights = iter(random.sample(range(1, 100), 20))
    dags = []
    for number in range(random.randint(2, 3)):
        tasks = [_task(index, random, executors, with_faults) for index in range(random.randint(1, 4))]
        dags.append(
            {
                "dag_id": f"d{number}",
                "schedule": f"{7 * number} 0 * * *",
                "max_active_runs": 4,
                "max_active_tasks": random.choice([2, 3, 16] + [0] * (with_faults and random.random() < 0.2)),
                "tasks": [own | {"priority_weight": next(weights), "weight_rule": "absolute"} for own in tasks],
            }
        )
    workers = [
        {"name": f"{name} {queue}", "executor": name, "queues": [queue], "concurrency": random.choice([2, 3, 4, 6])}
        for name in ("CeleryExecutor", "EdgeExecutor")
        for queue in ("default", "etl")
    ]
    airflow = {
        "version": version,
        "executors": executors,
        "parallelism": random.choice([3, 5, 32]),
        "triggerers": int(not with_faults or random.random() < 0.6),
        "task_queued_timeout": "6h" if with_faults else "1d",
        "start_delay": 0,
        "scheduler_delay": 0.01,
    }
    backfills = [{"dag_id": "d0", "runs": random.randint(2, 6), "max_active_runs": 2}] * (random.random() < 0.5)
    pools = [{"name": name, "slots": random.randint(2, 5), "include_deferred": name == "b"} for name in "ab"]
    return validate({"airflow": airflow, "pools": pools, "workers": workers, "dags": dags, "backfills": backfills})


def _task(index, random, executors, with_faults):
    task = {
        "task_id": f"t{index}",
        "upstream": [f"t{parent}" for parent in random.sample(range(index), min(index, random.randint(0, 2)))],
        "pool": random.choice(["a", "a", "b", "default_pool"]),
        "pool_slots": random.choice([1, 1, 2]),
        "queue": random.choice([None, None, "etl"]),
        "executor": random.choice([None, *executors]),
        "map_count": random.choice([1, 2, 5]),
        "duration": random.randint(200, 1500),
        "max_active_tis_per_dag": random.choice([None] * 5 + [2]),
        "max_active_tis_per_dagrun": random.choice([None] * 5 + [1]),
    }
    if not with_faults:
        return task
    faults = [
        {"pool": "absent"},
        {"pool_slots": 7},
        {"pool": "default_pool", "pool_slots": 5},
        {"queue": "nobody"},
        {"queue": "kubernetes"},
        {"sensor": "deferred"},
        {"max_active_tis_per_dag": 0},
        {"empty": True},
    ]
    return task | {"trigger_rule": random.choice(list(TRIGGER_RULES))} | random.choice(faults + [{}] * 12)


def linked_deployment(seed):
    """Daily DAGs and those that they start, tied by waits, triggers and assets, with small pools and a few faults."""
    random = Random(seed)
    names = [f"d{number}" for number in range(random.randint(2, 5))]
    minutes = {name: random.choice([0, 0, 0, 30]) for name in names[: random.randint(1, len(names))]}
    dags = {name: {"dag_id": name, "tasks": _plain_tasks(random)} for name in names}
    for number, (name, dag) in enumerate(dags.items()):
        if name in minutes:
            dag["schedule"] = f"{minutes[name]} 1 * * *"
            dag["max_active_tasks"] = random.choice([1, 16, 16, 16])
            dag["paused"] = random.random() < 0.05
        else:
            _give_a_cause(dag, [dags[earlier] for earlier in names[:number]], random)
    for name in minutes:
        for task in dags[name]["tasks"]:
            if "triggers" not in task and random.random() < 0.3:
                other = random.choice(list(minutes))
                task |= _sensor(dags[other], 60 * (minutes[name] - minutes[other]), random)
    airflow = {
        "version": random.choice(["2.11", "3.1", "3.4"]),
        "parallelism": random.choice([1, 2, 32, 32, 32]),
        "start_delay": 1,
        "scheduler_delay": 0.5,
    }
    pools = [{"name": name, "slots": random.choice([1, 1, 2]), "include_deferred": name == "b"} for name in "ab"]
    workers = [{"name": "w", "queues": ["default"], "concurrency": random.choice([1, 16, 16, 16])}]
    return validate({"airflow": airflow, "pools": pools, "workers": workers, "dags": list(dags.values())})


def _plain_tasks(random):
    tasks = []
    for index in range(random.randint(1, 3)):
        task = {
            "task_id": f"t{index}",
            "upstream": [f"t{parent}" for parent in random.sample(range(index), min(index, random.randint(0, 2)))],
            "pool": random.choice(["a", "a", "b", "default_pool", "default_pool"]),
            "duration": random.randint(20, 90),
            "map_count": random.choice([1, 1, 1, 2]),
            "priority_weight": random.choice([1, 1, 5]),
            "trigger_rule": random.choice(["all_success"] * 4 + ["all_done"]),
        }
        tasks.append(task | random.choice([{"pool": "absent"}, {"queue": "nobody"}] + [{}] * 30))
    return tasks


def _give_a_cause(dag, earlier, random):
    tasks = [task for other in earlier for task in other["tasks"]]
    starter = random.choice(tasks)
    if "triggers" not in starter and random.random() < 0.6:
        starter["triggers"] = dag["dag_id"]
        if random.random() < 0.7:
            starter |= {"waits_for": dag["dag_id"], "sensor": random.choice(["poke", "poke", "deferred"])}
        return
    assets = []
    for number, producer in enumerate([starter, random.choice(tasks)]):
        assets.append(f"{dag['dag_id']}_{number}")
        producer.setdefault("outlets", []).append(assets[-1])
    dag["assets"] = random.choice([" & ", " | "]).join(assets)


def _sensor(awaited, right_delta, random):
    target = random.choice([awaited["dag_id"]] + [f"{awaited['dag_id']}/{t['task_id']}" for t in awaited["tasks"]] * 2)
    return {
        "waits_for": random.choice([target] * 20 + ["typo", f"{awaited['dag_id']}/typo"]),
        "execution_delta": random.choice([right_delta] * 8 + [right_delta + 600]),
        "sensor": random.choice(["poke", "poke", "reschedule", "deferred"]),
        "timeout": random.choice([None, None, "3h"]),
        "if_awaited_fails": random.choice(["fail", "wait", "proceed"]),
    }


class Trace:
    """The attempts of one simulated day."""

    def __init__(self, plan):
        self.plan = plan
        self.tables = Simulator(START, 0.99, 1, 1).tables(plan)
        self.review = self.tables.review
        self.tasks = {task.name: task for task in self.review.deployment.tasks}
        self.attempts = first_replication(self.tables, 1).to_dicts()
        for attempt in self.attempts:
            attempt["task"] = f"{attempt['dag_id']}/{attempt['task_id']}"

    def of(self, name):
        return [attempt for attempt in self.attempts if attempt["task"] == name]

    def triage(self, attempt, now):
        """Of this attempt, with all that Airflow could have told at that moment."""
        seen = self._as_seen(attempt, now)
        since = {"scheduled": "scheduled_at", "queued": "queued_at"}[seen["state"]]
        seen[since] = seen.pop("since")
        others = [self._as_seen(other, now) for other in self.attempts if other is not attempt]
        known = {"observed_at": moment(now), "others": [other for other in others if other], "others_complete": True}
        return diagnose(self.plan, identified(seen | known))

    def _as_seen(self, attempt, now):
        state = state_at(attempt, now)
        if state is None:
            return None
        run = self.tables.runs[int(attempt["run_id"].rpartition("__")[2])]
        return {
            **{name: attempt[name] for name in ("dag_id", "task_id", "run_id", "map_index")},
            "state": state[0],
            "since": moment(state[1]),
            "logical_date": None if run.logical_date == inf else moment(START + run.logical_date),
            "priority_weight": Priorities()[self.tasks[attempt["task"]]],
        }


def state_at(attempt, now):
    """The state and since when, or None if the attempt is not under way."""
    found = None
    for state, key in (("scheduled", "scheduled_at"), ("queued", "queued_at"), ("running", "started_at")):
        if attempt[key] is not None and attempt[key] <= now:
            found = state, attempt[key]
    has_ended = attempt["ended_at"] is not None and attempt["ended_at"] <= now
    return None if has_ended else found
