"""Which run each waiting task waits for, and the runs that tasks trigger."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from planner.forecast.indexes import Indexes
from planner.forecast.kernel import world
from planner.forecast.kernel.records import NEVER, NONE, Column, Table, joined, table
from planner.forecast.kernel.states import RunKind
from planner.forecast.kernel.world import Run
from planner.forecast.run_table import MOST_RUNS, RunTable, seed_of
from planner.forecast.window import Window
from planner.limits.arrivals import Origin
from planner.limits.load import Load
from planner.limits.model import DagNode, TaskNode, Wait
from planner.limits.timetable import runs_between
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY

DEEPEST_TRIGGER_CHAIN = 10
SAME_DATE = 0.5  # Seconds.


class WaitTable:
    """`runs` are those that it was given, followed by those that tasks can trigger."""

    def __init__(
        self, load: Load, arrivals: RunTable, window: Window, task_ids: Mapping[TaskNode, int], indexes: Indexes
    ) -> None:
        self.load = load
        self.window = window
        self.runs = arrivals.rows
        self.dag_ids = {dag: index for index, dag in enumerate(load.deployment.dags)}
        self.wait_slots: dict[TaskNode, int] = {}
        self.trigger_slots: dict[TaskNode, int] = {}
        self.slots_of_dag: dict[DagNode, int] = defaultdict(int)
        self._tasks_of_dag: dict[DagNode, list[TaskNode]] = defaultdict(list)
        self._awaited_tasks: dict[TaskNode, tuple[int, int]] = {}
        for task in load.deployment.tasks:
            if task.wait or task.triggers:
                self._give_slots(task)
            if task.wait and not task.wait.is_for_whole_run:
                self._awaited_tasks[task] = indexes.add(task_ids[other] for other in task.wait.work)
        self._blocks: list[Table[world.Wait]] = []
        self._wait_count = 0
        self._run_count = len(self.runs)
        if self.slots_of_dag:
            self._by_the_clock = _rows_by_dag(self.runs["dag"][: arrivals.on_time])
            self._add_all()
        self.rows = joined(world.Wait, self._blocks)
        by_run = np.argsort(self.rows["run"], kind="stable")
        first, _ = indexes.add(by_run.tolist())
        awaited, every_run = self.rows["run"][by_run], np.arange(len(self.runs))
        self.runs["waiters_from"] = first + np.searchsorted(awaited, every_run, "left")
        self.runs["waiters_to"] = first + np.searchsorted(awaited, every_run, "right")

    def _give_slots(self, task: TaskNode) -> None:
        """A task that waits for the run that it triggers has the same slot for both."""
        self._tasks_of_dag[task.dag].append(task)
        if task.triggers:
            self.trigger_slots[task] = self.slots_of_dag[task.dag]
            self.slots_of_dag[task.dag] += slots_of(task)
        if task.wait and task.wait.starts_the_run:
            self.wait_slots[task] = self.trigger_slots[task]
        elif task.wait:
            self.wait_slots[task] = self.slots_of_dag[task.dag]
            self.slots_of_dag[task.dag] += slots_of(task)

    def fill_in(self, task: TaskNode, row: world.Task) -> None:
        row.wait_slot = self.wait_slots.get(task, NONE)
        row.trigger_slot = self.trigger_slots.get(task, NONE)
        row.slots = slots_of(task)
        row.wait_timeout = (task.wait and task.wait.timeout) or NEVER

    def _add_all(self) -> None:
        """A run that a task triggers may have such tasks of its own, so this goes round by round."""
        first, dags = 0, self.load.deployment.dags
        for depth in range(DEEPEST_TRIGGER_CHAIN + 1):
            triggered: list[Table[Run]] = []
            for dag_id, rows in _rows_by_dag(self.runs["dag"][first:]).items():
                if dags[dag_id] in self.slots_of_dag:
                    triggered += self._add(dags[dag_id], rows + first, depth < DEEPEST_TRIGGER_CHAIN)
            first = len(self.runs)
            self.runs = joined(Run, [self.runs, *triggered])

    def _add(self, dag: DagNode, rows: Column, may_trigger: bool) -> list[Table[Run]]:
        """Give each of these runs its waits. Returns the runs that its tasks can trigger."""
        slots = self.slots_of_dag[dag]
        self._refuse_if_too_many(len(rows) * slots)
        block = table(world.Wait, len(rows) * slots)
        triggered = []
        for task in self._tasks_of_dag[dag]:
            for index in range(slots_of(task)):
                if task.wait:
                    self._fill_waits(block[self.wait_slots[task] + index :: slots], task, task.wait, rows)
                if task.triggers:
                    own = block[self.trigger_slots[task] + index :: slots]
                    triggered += self._fill_triggers(own, task, f"{task.name}{index or ''}", rows, may_trigger)
        self.runs["waits_from"][rows] = self._wait_count + np.arange(len(rows)) * slots
        self._blocks.append(block)
        self._wait_count += len(block)
        return triggered

    def _fill_triggers(
        self, own: Table[world.Wait], task: TaskNode, name: str, rows: Column, may_trigger: bool
    ) -> list[Table[Run]]:
        target = self.load.deployment.triggered[task]
        if target is None or target.paused or not target.tasks:
            return []  # A wait for it is settled by `_fill_waits`.
        if not may_trigger:
            own["is_over"] = not self._waits_round_a_circle(task)
            return []
        own["run"] = self._run_count + np.arange(len(rows))
        self._run_count += len(rows)
        self._refuse_if_too_many(0)
        parents = self.runs[rows]
        seeds = (parents["seed"].astype(np.int64) + seed_of(name)) % 2**31
        return [table(Run, len(rows), dag=self.dag_ids[target], kind=RunKind.TRIGGERED, seed=seeds, due=parents["due"])]

    def _waits_round_a_circle(self, task: TaskNode) -> bool:
        """It triggers a run and waits, and so in the end does a task of that run for this DAG. No branch stops that."""
        unvisited, seen = [task], {task}
        while unvisited:
            waiter = unvisited.pop()
            if not waiter.wait or not waiter.wait.starts_the_run or waiter.wait.dag is None or waiter.dag.branches:
                continue
            if waiter.wait.dag is task.dag:
                return True
            unvisited += [other for other in waiter.wait.dag.tasks if other not in seen]
            seen.update(waiter.wait.dag.tasks)
        return False

    def _fill_waits(self, own: Table[world.Wait], task: TaskNode, wait: Wait, rows: Column) -> None:
        own["tasks_from"], own["tasks_to"] = self._awaited_tasks.get(task, (0, 0))
        own["needs_success"] = wait.if_it_fails != "proceed"
        own["outlasts_a_skip"] = wait.if_it_fails == "wait"
        own["outlasts_a_failure"] = wait.if_it_fails == "wait" and task in self.load.absent
        if wait.dag is None or wait.missing:
            # The rules say whether that is a fault, or only something that the plan does not show.
            own["is_over"] = task not in self.load.absent or (wait.starts_the_run and wait.dag is None)
        elif wait.dag.paused or wait.starts_the_run:
            return
        elif wait.dag is task.dag and not wait.delta:
            own["run"] = rows
        else:
            self._find_runs(own, wait, wait.dag, rows)

    def _find_runs(self, own: Table[world.Wait], wait: Wait, target: DagNode, rows: Column) -> None:
        theirs = self._by_the_clock.get(self.dag_ids[target], np.empty(0, int))
        own["run"] = _nearest(self.runs, theirs, rows)
        own["is_for_nearest_run"] = True
        end_date = target.arrivals.end_date
        has_ended = end_date is not None and end_date.timestamp() < self.window.start - DAY
        is_backfill = self.runs["kind"][rows] == RunKind.BACKFILL
        own["is_over"] = (own["run"] == NONE) & (is_backfill | (not has_ended))
        has_dates = self.runs["kind"][rows] == RunKind.SCHEDULED
        if wait.delta is None or wait.date_is_unknown or target.arrivals.origin is not Origin.TIMETABLE:
            return
        if not has_dates.any():
            return
        wanted = self.runs["logical_date"][rows[has_dates]] - wait.delta
        theirs = theirs[self.runs["kind"][theirs] == RunKind.SCHEDULED]
        found = _matching(self.runs["logical_date"][theirs], wanted)
        runs = np.append(theirs, NONE)[found]
        own["run"][has_dates] = runs
        own["is_for_nearest_run"][has_dates] = False
        # A run that the timetable has before the forecast counts as done. Any other never comes.
        own["is_over"][has_dates] = (runs == NONE) & self._timetable_has(target, wanted)

    def _timetable_has(self, dag: DagNode, logical_dates: Column) -> Column:
        assert dag.arrivals.cadence
        first, last = self.window.start + logical_dates.min(), self.window.start + logical_dates.max()
        longest_gap = 4 * dag.arrivals.cadence.mean_gap + 4 * DAY * dag.arrivals.has_data_intervals
        scheduled = runs_between(dag.arrivals, first - 1, last + longest_gap)
        return _matching(scheduled.logical_dates - self.window.start, logical_dates) != NONE

    def _refuse_if_too_many(self, more_waits: int) -> None:
        if self._run_count > MOST_RUNS or self._wait_count + more_waits > 4 * MOST_RUNS:
            raise BadInput.because(f"Waiting tasks make this more than {MOST_RUNS:,} runs. Forecast fewer days.")


def slots_of(task: TaskNode) -> int:
    return task.width if task.triggers else 1


def _matching(dates: Column, wanted: Column) -> Column:
    """The index of each wanted date among these sorted ones, or NONE."""
    at = np.searchsorted(dates, wanted - SAME_DATE)
    return np.where(abs(np.append(dates, NEVER)[at] - wanted) <= SAME_DATE, at, NONE)


def _rows_by_dag(dags: Column) -> dict[int, Column]:
    order = np.argsort(dags, kind="stable")
    ids, firsts = np.unique(dags[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, firsts[1:]), strict=False))


def _nearest(runs: Table[Run], theirs: Column, rows: Column) -> Column:
    """NONE for a backfill's run, and where the nearest run lies outside the forecast: those waits count as over."""
    theirs = theirs[runs["kind"][theirs] != RunKind.BACKFILL]
    if not len(theirs):
        return np.full(len(rows), NONE)
    due, wanted = runs["due"][theirs], runs["due"][rows]
    nearest = np.searchsorted((due[1:] + due[:-1]) / 2, wanted)
    reach = DAY / 2
    if len(due) > 1:
        reach = min(np.diff(due).max() / 2, reach)
    is_in_reach = abs(due[nearest] - wanted) <= reach + 1
    return np.where(is_in_reach & (runs["kind"][rows] != RunKind.BACKFILL), theirs[nearest], NONE)
