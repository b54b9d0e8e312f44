"""Asks Airflow how many instances of each task it admits at once. Knows nothing of Slotwise.

Runs in Airflow's environment: `python -m ...driver PLANS ANSWERS`, both with one JSON object a line.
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
    peaks = {}
    for dag in plan["dags"]:
        database.restore(database.blank)
        install(dag, plan)
        tasks = {task["task_id"]: task for task in dag["tasks"]}
        found = _observe_dag(tasks, plan["airflow"]["parallelism"], database)
        peaks |= {f"{dag['dag_id']}/{name}": found.get(name, 0) for name in tasks}
    return peaks


def _observe_dag(tasks, parallelism, database):
    """The peak of each task that is ever admitted. Upstream tasks come first."""
    try:
        scheduler = Scheduler(parallelism)
    except ValueError as error:
        if "parallelism" not in str(error):
            raise
        return {}
    start, peaks = database.snapshot(), {}
    for name, task in tasks.items():
        for states, bystanders in _scenarios(task, tasks, runnable=list(peaks)):
            database.restore(start)
            database.set_states(states)
            scheduler.executor.release(tasks)
            peak, refused = _trial(task, bystanders, scheduler, database)
            if peak:
                peaks[name] = peak
            if peak or refused:
                break
    return peaks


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

    Returns its peak, and whether it was left waiting with no rival, which no other scenario can mend.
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
            return peak, False
        if instances == before:
            # In 3.1 a full run can hide the DAG's other runs, so the peak may come only as that run empties.
            if not database.end_one_in_a_full_run(name):
                return peak, {task_id for task_id, state in instances if state == "scheduled"} == {name}
            scheduler.executor.release([name], most=1)
            before = None
            continue
        others = {task_id for task_id, state in instances if state == "queued"} - {name}
        database.set_states(dict.fromkeys(others, bystanders))
        scheduler.executor.release(others)
        before = instances


def main(plans, answers):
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
    main(*map(Path, sys.argv[1:]))
