"""The work that is already under way, as the kernel's table."""

from collections.abc import Mapping

from planner.forecast.kernel.records import Table, from_rows
from planner.forecast.kernel.states import SeenAs
from planner.forecast.kernel.world import Seen
from planner.forecast.window import OpenRun
from planner.limits.limit import State
from planner.limits.model import TaskNode
from planner.limits.scheduler import admission_order

SEEN_AS = {
    State.RUNNING: SeenAs.RUNNING,
    State.DEFERRED: SeenAs.DEFERRED,
    State.AWAITING_INPUT: SeenAs.DEFERRED,
    State.QUEUED: SeenAs.QUEUED,
    State.SCHEDULED: SeenAs.SCHEDULED,
}
Row = dict[str, float]


def seen_table(runs: list[OpenRun], task_ids: Mapping[TaskNode, int], start: float) -> Table[Seen]:
    by_name = {task.name: task for task in task_ids} if runs else {}
    rows = []
    for index, run in enumerate(runs):
        under_way = [by_name[instance.task] for instance in run.instances]
        for task in _done(under_way):
            rows.append(_row(index, task_ids[task], SeenAs.DONE))
        for instance, task in zip(run.instances, under_way, strict=True):
            row = _row(index, task_ids[task], SEEN_AS[instance.state])
            row["map_index"] = instance.map_index
            row["priority"] = instance.priority
            row["since"] = min(instance.since - start, 0)
            row["is_watched"] = instance.is_watched
            rows.append(row)

    def place(row: Row) -> tuple[float, ...]:
        """Instances that were queued in the same loop went onto their queue in the order of admission."""
        logical_date = runs[int(row["run"])].logical_date
        return row["seen_as"], row["since"], *admission_order(row["priority"], logical_date, int(row["map_index"]))

    return from_rows(Seen, sorted(rows, key=place))


def _row(run: int, task: int, seen_as: SeenAs) -> Row:
    return {
        "run": run,
        "task": task,
        "seen_as": seen_as,
        "map_index": 0,
        "priority": 0,
        "since": 0,
        "is_watched": False,
    }


def _done(under_way: list[TaskNode]) -> list[TaskNode]:
    unfinished, done = set(under_way), []
    for task in under_way[0].dag.tasks:
        if task in unfinished or not unfinished.isdisjoint(task.parents):
            unfinished.add(task)
        else:
            done.append(task)
    return done
