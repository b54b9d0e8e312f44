"""Plays whole deployments through Airflow's scheduler, once for each mix of branch choices. Knows nothing of Slotwise.

Runs in Airflow's environment: `python -m ...flow_driver PLANS ANSWERS`, both with one JSON object a line.
"""

import sys
from collections import Counter
from datetime import timedelta
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

from airflow.utils.session import create_session

from .driver import answer_all
from .flow_dags import Deployment
from .scheduler import RUNS_FROM, Scheduler, trigger

ENDED = ("success", "skipped", "upstream_failed")


class Outcome(NamedTuple):
    peaks: Counter  # Of the tasks that were admitted.
    unended: set[str]  # In a run that started, once nothing more happens.
    runs: Counter  # That started, by DAG.


def observe(plan, database):
    database.restore(database.blank)
    stage = Stage(plan, database)
    admitted_with, left_waiting = {}, set()
    played = []
    for choices in _every_mix_of_choices(plan):
        # The choice of a branch that does not run makes no difference.
        if any(made.items() <= choices.items() for made in played):
            continue
        outcome = stage.play(choices)
        played.append({name: choice for name, choice in choices.items() if name in outcome.peaks})
        left_waiting |= outcome.unended
        for name in outcome.peaks:
            admitted_with.setdefault(name, choices)
    peaks = {}
    for name, choices in admitted_with.items():
        if _awaits_past(stage.tasks[name]) and not stage.tasks[name]["empty"]:
            outcome = stage.play(choices, held=name)
            if _every_run_reached(name, stage, outcome):
                peaks[name] = outcome.peaks[name]
    return {"admitted": sorted(admitted_with), "left_waiting": sorted(left_waiting), "peaks": peaks}


def _awaits_past(task):
    return "depends_on_past" in task or "wait_for_downstream" in task


def _every_run_reached(name, stage, outcome):
    """Otherwise its peak tells of what holds up the runs, and not of its own limit."""
    dag_id = name.partition("/")[0]
    parents = {f"{dag_id}/{parent}" for parent in stage.tasks[name]["upstream"]}
    return outcome.runs[dag_id] == stage.days and parents.isdisjoint(outcome.unended)


def _every_mix_of_choices(plan):
    """A branch takes one or more of its children, or none if it has only one. A short circuit goes on or does not."""
    options = {}
    for dag in plan["dags"]:
        for task in dag["tasks"]:
            name = f"{dag['dag_id']}/{task['task_id']}"
            if task.get("branch") == "choose":
                children = [other["task_id"] for other in dag["tasks"] if task["task_id"] in other["upstream"]]
                options[name] = _choices_among(children)
            elif "branch" in task:
                options[name] = [True, False]
    return [dict(zip(options, mix, strict=True)) for mix in product(*options.values())]


def _choices_among(children):
    sizes = (1, 0) if len(children) == 1 else range(1, len(children) + 1)
    return [arms for size in sizes for arms in combinations(children, size)]


class Stage:
    """One deployment, put back to its start for each play."""

    def __init__(self, plan, database):
        self.database = database
        self.deployment = Deployment(plan)
        self.scheduler = Scheduler(plan["airflow"]["parallelism"])
        self.scheduler.activate_assets()
        self.tasks = {f"{dag['dag_id']}/{task['task_id']}": task for dag in plan["dags"] for task in dag["tasks"]}
        self.by_the_clock = [dag["dag_id"] for dag in plan["dags"] if "assets" not in dag]
        produced = {asset for task in self.tasks.values() for asset in task.get("outlets", [])}
        self.from_outside = sorted(self.deployment.awaited_assets - produced)
        self.days = 2 if any(map(_awaits_past, self.tasks.values())) else 1
        self._start_day(0)
        self.start = database.snapshot()

    def _start_day(self, day):
        with create_session() as session:
            for dag_id in self.by_the_clock:
                trigger(self.deployment.stored[dag_id], RUNS_FROM + timedelta(day), session)
        for asset in self.from_outside:
            self.deployment.update_from_outside(asset)

    def play(self, choices, held=None):
        """Every admitted task succeeds at once, except that the held one never ends."""
        self.database.restore(self.start)
        peaks = Counter()
        for day in range(self.days):
            if day:
                self._start_day(day)
            self._settle(choices, held, peaks)
        rows = self._instances()
        unended = {name for name, _, state in rows if state not in ENDED}
        runs = {(name.partition("/")[0], run_id) for name, run_id, _ in rows}
        return Outcome(peaks, unended, Counter(dag_id for dag_id, _ in runs))

    def _settle(self, choices, held, peaks):
        before = None
        while True:
            self.scheduler.loop()
            self.scheduler.executor.release({task["task_id"] for task in self.tasks.values()})
            rows = self._instances()
            # An empty task is never queued: the scheduler sends it straight to success.
            admitted = [name for name, _, state in rows if state == self._state_once_admitted(name)]
            peaks |= Counter(admitted)
            now = rows, self.database.connection.execute("SELECT id, state FROM dag_run ORDER BY id").fetchall()
            if now == before:
                return
            before = now
            self.deployment.end_queued(choices, held)

    def _state_once_admitted(self, name):
        return "success" if self.tasks[name]["empty"] else "queued"

    def _instances(self):
        return self.database.connection.execute(
            "SELECT dag_id || '/' || task_id, run_id, ti.state"
            " FROM task_instance ti JOIN dag_run USING (dag_id, run_id)"
            " WHERE dag_run.state != 'queued' ORDER BY 1, 2, 3"
        ).fetchall()


if __name__ == "__main__":
    answer_all(observe, *map(Path, sys.argv[1:]))
