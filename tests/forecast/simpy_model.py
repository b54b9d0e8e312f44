"""An independent model in SimPy of pools, workers and task order, for comparing answers and speed."""

import random
from collections import defaultdict
from math import log

import simpy

from planner.limits.ticks import ticks_between


def simulate(plan, start, days, seed):
    """The waits for each pool and queue. Every task takes one slot, and each worker group reads one queue."""
    env, rng, waits = simpy.Environment(), random.Random(seed), defaultdict(list)
    pools = {pool.name: simpy.PriorityResource(env, pool.slots) for pool in plan.pools}
    queues = {group.queues[0]: simpy.Resource(env, group.concurrency * group.replicas) for group in plan.workers}

    def attempt(task, upstream, due, done):
        if upstream:
            yield env.all_of(upstream)
        ready = env.now
        with pools[task.pool].request((-task.priority_weight, due, rng.random())) as slot:
            yield slot
            admitted = env.now
            with queues[task.queue].request() as worker:
                yield worker
                waits["scheduled", task.pool].append(admitted - ready)
                waits["queued", task.queue].append(env.now - admitted)
                yield env.timeout(rng.lognormvariate(log(task.duration.median), task.duration.sigma))
            # As in Airflow's loop, the tasks that this one frees compete for its slot with those already waiting.
            done.succeed()
            yield env.timeout(0.001)

    def runs(dag):
        for due in ticks_between(dag.schedule, "UTC", start, start + days * 86400).tolist():
            yield env.timeout(due - start - env.now)
            done = {task.task_id: env.event() for task in dag.tasks}
            for task in dag.tasks:
                env.process(attempt(task, [done[name] for name in task.upstream], due, done[task.task_id]))

    for dag in plan.dags:
        env.process(runs(dag))
    env.run()
    return waits


def workload(dags, tasks, pools, slots, workers, seed=1):
    """A plan that both models can run in full. Each DAG runs every six hours."""
    rng = random.Random(seed)

    def task(index):
        median = rng.choice([30, 60, 120, 300])
        return {
            "task_id": f"t{index}",
            "upstream": sorted({f"t{rng.randrange(max(0, index - 5), index)}" for _ in range(2)}) if index else [],
            "pool": f"pool_{rng.randrange(pools)}",
            "queue": f"queue_{rng.randrange(4)}",
            "priority_weight": rng.randint(1, 5),
            "weight_rule": "absolute",
            "duration": {"median": median, "p95": 2 * median},
        }

    return {
        "airflow": {"parallelism": 10_000, "max_active_tasks_per_dag": 100, "task_queued_timeout": "1d"},
        "pools": [{"name": f"pool_{n}", "slots": slots} for n in range(pools)],
        "workers": [{"name": f"w{n}", "queues": [f"queue_{n}"], "concurrency": workers} for n in range(4)],
        "dags": [
            {
                "dag_id": f"dag_{n}",
                "schedule": f"{rng.randrange(60)} {rng.randrange(6)}-23/6 * * *",
                "tasks": [task(index) for index in range(tasks)],
            }
            for n in range(dags)
        ],
    }
