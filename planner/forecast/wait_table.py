"""Which run each waiting task waits for: the one that is due nearest to its own, or one that it starts."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from planner.forecast.kernel.records import NONE, Column, Table, joined, table
from planner.forecast.kernel.states import RunKind
from planner.forecast.kernel.world import Run, Wait
from planner.forecast.run_table import MOST_RUNS, seed_of
from planner.limits.arrivals import Origin
from planner.limits.model import Deployment, TaskNode
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY

DEEPEST_TRIGGER_CHAIN = 10


class WaitTable:
    """`runs` are those that it was given, followed by those that waiting tasks start."""

    def __init__(self, deployment: Deployment, runs: Table[Run], task_ids: Mapping[TaskNode, int]) -> None:
        self.deployment = deployment
        self.task_ids = task_ids
        self.runs = runs
        self.dag_ids = {dag: index for index, dag in enumerate(deployment.dags)}
        self.waiters: dict[int, list[TaskNode]] = defaultdict(list)
        for waiter in deployment.awaited:
            self.waiters[self.dag_ids[waiter.dag]].append(waiter)
        self._blocks: list[Table[Wait]] = []
        self._wait_count = 0
        self._run_count = len(runs)
        if self.waiters:
            self._by_the_clock = _rows_by_dag(runs["dag"])
            self._add_all()
        self.rows = joined(Wait, self._blocks)
        self.by_awaited_run = np.argsort(self.rows["run"], kind="stable")
        awaited, every_run = self.rows["run"][self.by_awaited_run], np.arange(len(self.runs))
        self.runs["waiters_from"] = np.searchsorted(awaited, every_run, "left")
        self.runs["waiters_to"] = np.searchsorted(awaited, every_run, "right")

    def _add_all(self) -> None:
        """A run that a waiter starts may have waiters of its own, so this goes round by round."""
        first = 0
        for depth in range(DEEPEST_TRIGGER_CHAIN + 1):
            started: list[Table[Run]] = []
            for dag_id, rows in _rows_by_dag(self.runs["dag"][first:]).items():
                if dag_id in self.waiters:
                    started += self._add(self.waiters[dag_id], rows + first, depth < DEEPEST_TRIGGER_CHAIN)
            first = len(self.runs)
            self.runs = joined(Run, [self.runs, *started])

    def _add(self, waiters: list[TaskNode], rows: Column, may_start_runs: bool) -> list[Table[Run]]:
        """Give each of these runs a wait for each waiter. Returns the runs that the waiters start."""
        self._refuse_if_too_many(len(rows) * len(waiters))
        block = table(Wait, len(rows) * len(waiters))
        started = []
        for slot, waiter in enumerate(waiters):
            own = block[slot :: len(waiters)]
            work = self.deployment.awaited[waiter]
            target = work[0].dag
            if waiter.wait and not waiter.wait.is_for_whole_run:
                own["task"] = self.task_ids[work[0]]
            theirs = self._by_the_clock.get(self.dag_ids[target])
            if target is waiter.dag:
                own["run"] = rows
            elif theirs is not None:
                own["run"] = _nearest(self.runs, theirs, rows)
                own["is_over"] = own["run"] == NONE
            elif target.paused:
                continue  # The wait never ends.
            elif target.arrivals.origin is Origin.ANOTHER_TASK and may_start_runs:
                own["run"] = self._run_count + np.arange(len(rows))
                self._run_count += len(rows)
                self._refuse_if_too_many(0)
                started.append(_started_by(self.runs[rows], self.dag_ids[target], waiter))
            else:
                own["is_over"] = True
        self.runs["waits_from"][rows] = self._wait_count + np.arange(len(rows)) * len(waiters)
        self._blocks.append(block)
        self._wait_count += len(block)
        return started

    def _refuse_if_too_many(self, more_waits: int) -> None:
        if self._run_count > MOST_RUNS or self._wait_count + more_waits > 4 * MOST_RUNS:
            raise BadInput.because(f"Waiting tasks make this more than {MOST_RUNS:,} runs. Forecast fewer days.")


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


def _started_by(parents: Table[Run], dag_id: int, waiter: TaskNode) -> Table[Run]:
    seeds = (parents["seed"].astype(np.int64) + seed_of(waiter.name)) % 2**31
    return table(Run, len(parents), dag=dag_id, kind=RunKind.TRIGGERED, seed=seeds, due=parents["due"])
