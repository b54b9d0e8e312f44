"""Asks Airflow how many instances of each task it admits at once. Knows nothing of Slotwise.

Runs in Airflow's environment: `python -m ...driver PLANS ANSWERS`, both with one JSON object a line.

A parent that can run is made to fail or skip only to meet its child's own trigger rule, never to take a stuck task
out of the way. A task that Airflow admits only in that second way counts as never admitted, and is listed as
`by_definition`.
"""

import gc
import json
import logging
import sys
from itertools import product
from pathlib import Path

from .scheduler import Database, Scheduler, install

ENDINGS = ("success", "failed", "skipped")
# A task in this state has not ended, yet holds nothing that another task needs.
SLOW = "deferred"


def observe(plan, database):
    peaks, by_definition = {}, []
    for dag in plan["dags"]:
        database.restore(database.blank)
        install(dag, plan)
        tasks = {task["task_id"]: task for task in dag["tasks"]}
        found, discounted = _observe_dag(tasks, plan["airflow"]["parallelism"], database)
        peaks |= {f"{dag['dag_id']}/{name}": found.get(name, 0) for name in tasks}
        by_definition += [f"{dag['dag_id']}/{name}" for name in discounted]
    return {"peaks": peaks, "by_definition": by_definition}


def _observe_dag(tasks, parallelism, database):
    """The peak of each task that is ever admitted, and the tasks whose admissions do not count."""
    try:
        scheduler = Scheduler(parallelism)
    except ValueError as error:
        if "parallelism" not in str(error):
            raise
        return {}, []
    bench, peaks, discounted = Bench(tasks, scheduler, database), {}, []
    for name, task in tasks.items():  # Upstream tasks come first.
        peak, counts = _measure(task, list(peaks), bench)
        if counts:
            peaks[name] = peak
        elif peak:
            discounted.append(name)
    return peaks, discounted


class Bench:
    """One DAG's runs, put back to their start for each question."""

    def __init__(self, tasks, scheduler, database):
        self.tasks, self.scheduler, self.database = tasks, scheduler, database
        self.start = database.snapshot()

    def reset(self, states):
        self.database.restore(self.start)
        self.database.set_states(states)
        self.scheduler.executor.release(self.tasks)

    def trial(self, task, states, bystanders):
        self.reset(states)
        return _trial(task, bystanders, self.scheduler, self.database)

    def fates(self, names, runnable):
        """What Airflow makes of these tasks when all that can run succeed."""
        self.reset(dict.fromkeys(runnable, "success"))
        before = None
        while (instances := self.database.instances()) != before:
            before = instances
            self.scheduler.loop()
        ended = {name: state for name, state in instances if state in (*ENDINGS, "upstream_failed")}
        return {name: ended.get(name, SLOW) for name in names}


def _measure(task, runnable, bench):
    """The task's peak, and whether it was admitted in a way that counts."""
    discounted, met_by_success = 0, False
    for states, bystanders in _scenarios(task, bench.tasks, runnable):
        peak, scheduled = bench.trial(task, states, bystanders)
        if {"failed", "skipped"}.isdisjoint(states.values()):
            met_by_success |= task["task_id"] in scheduled
        elif peak and (met_by_success or not _meets_own_rule(task, states, bystanders, bench)):
            discounted = peak
            continue
        # No other scenario can help a task that was left waiting with no rival.
        if peak or scheduled == {task["task_id"]}:
            return peak or discounted, peak > 0
    return discounted, False


def _meets_own_rule(task, states, bystanders, bench):
    """Whether the task is still admitted when its parents that cannot run are held to their usual fates."""
    blocked = [parent for parent in task["upstream"] if parent not in states]
    return not blocked or bench.trial(task, states | bench.fates(blocked, list(states)), bystanders)[0] > 0


def _scenarios(task, tasks, runnable):
    """States for the tasks known to run, and the state for any other that gets admitted.

    Parents end in every way. The rest succeed, or else are slow: what follows them could get in the way.
    """
    parents = [parent for parent in task["upstream"] if parent in runnable]
    for bystanders, choices in (("success", ENDINGS), (SLOW, (*ENDINGS, SLOW))):
        # Most rules are met when all parents end alike, so those ways go first.
        for states in sorted(product(choices, repeat=len(parents)), key=lambda states: len(set(states))):
            chosen = dict(zip(parents, states, strict=True))
            over = _ancestors([parent for parent in parents if chosen[parent] != SLOW], tasks)
            yield {name: "success" if name in over else bystanders for name in runnable} | chosen, bystanders


def _ancestors(names, tasks):
    parents = {parent for name in names for parent in tasks[name]["upstream"]}
    return parents and parents | _ancestors(parents, tasks)


def _trial(task, bystanders, scheduler, database):
    """Loop until nothing changes. The task keeps the slots that it is given, and others give theirs back.

    Returns its peak, and the tasks that were left in `scheduled` if it had to wait.
    """
    name, before, peak = task["task_id"], None, 0
    while True:
        scheduler.loop()
        instances = database.instances()
        states = [state for task_id, state in instances if task_id == name]
        # An empty task is never queued: count the instances that one loop sends straight to success.
        admitted = states.count("success" if task["empty"] else "queued")
        peak = max(peak, admitted)
        if admitted == len(states) or (admitted and task["empty"]):
            return peak, set()
        if instances == before:
            # In 3.1 a full run can hide the DAG's other runs, so the peak may come only as that run empties.
            if not database.end_one_in_a_full_run(name):
                return peak, {task_id for task_id, state in instances if state == "scheduled"}
            scheduler.executor.release([name], most=1)
            before = None
            continue
        others = {task_id for task_id, state in instances if state == "queued"} - {name}
        database.set_states(dict.fromkeys(others, bystanders))
        scheduler.executor.release(others)
        before = instances


def answer_all(observe, plans, answers):
    database = Database()
    logging.disable(logging.WARNING)
    # It reports each failed run as an error. Other errors still show.
    logging.getLogger("airflow.models.dagrun").setLevel(logging.CRITICAL)
    # Collections would otherwise walk all of Airflow's modules again and again.
    gc.freeze()
    with answers.open("w", buffering=1) as output:
        for line in plans.read_text().splitlines():
            print(json.dumps(observe(json.loads(line), database)), file=output)


if __name__ == "__main__":
    answer_all(observe, *map(Path, sys.argv[1:]))
