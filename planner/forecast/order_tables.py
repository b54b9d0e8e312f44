"""The order of tasks as the kernel's tables: edges, branches, and what tasks need of the run before."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from planner.forecast.indexes import Indexes
from planner.forecast.kernel import world
from planner.forecast.kernel.records import Table, from_rows
from planner.limits.model import Deployment, Past, TaskNode


def add_edges(rows: Table[world.Task], task_ids: Mapping[TaskNode, int], indexes: Indexes) -> None:
    parent_ids, child_ids = [], []
    for task, index in task_ids.items():
        for parent in dict.fromkeys(task.parents):
            parent_ids.append(task_ids[parent])
            child_ids.append(index)
    parents, children = np.array(parent_ids, int), np.array(child_ids, int)
    first, _ = indexes.add(children[np.argsort(parents, kind="stable")].tolist())
    child_counts = np.bincount(parents, minlength=len(rows))
    rows["parents"] = np.bincount(children, minlength=len(rows))
    rows["children_to"] = first + child_counts.cumsum()
    rows["children_from"] = rows["children_to"] - child_counts
    is_work = np.array([not task.is_teardown for task in task_ids], bool)
    has_work_after_it = np.bincount(parents, is_work[children], minlength=len(rows)) > 0
    rows["decides_run"] = is_work & ~has_work_after_it


def add_past(rows: Table[world.Task], task_ids: Mapping[TaskNode, int], indexes: Indexes) -> None:
    waiters: dict[int, list[int]] = defaultdict(list)
    for task, index in task_ids.items():
        if task.awaits_past is Past.NOTHING:
            continue
        row = rows[index]
        row.depends_on_past = True
        waiters[index].append(index)
        if task.awaits_past is Past.ITS_CHILDREN_TOO:
            row.waits_for_downstream = True
            for child in indexes[row.children_from : row.children_to]:
                waiters[child].append(index)
    for index, own in waiters.items():
        rows[index].past_waiters_from, rows[index].past_waiters_to = indexes.add(own)


def add_arms(rows: Table[world.Task], task_ids: Mapping[TaskNode, int], deployment: Deployment) -> Table[world.Arm]:
    """The arms of a choice lie end to end, so no two are taken together unless their rates add up to more than 1."""
    arms: list[dict[str, float]] = []
    for dag in deployment.dags:
        for branch in dag.branches:
            row, start = rows[task_ids[branch.task]], 0.0
            row.arms_from = len(arms)
            for arm in branch.arms:
                arms.append({"task": task_ids[arm.task], "start": start, "rate": arm.rate})
                if branch.chooses:
                    start += arm.rate
            row.arms_to = len(arms)
    return from_rows(world.Arm, arms)
