"""What each task with `waits_for` depends on."""

from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from planner.limits.circles import circles_in
from planner.limits.model import Lane, TaskNode
from planner.limits.order import awaited_parents


class Needs:
    """For each waiting task, the lanes that the awaited work has to get through."""

    def __init__(self, awaited: dict[TaskNode, list[TaskNode]]) -> None:
        self.awaited = awaited
        graph = {task: self._before(task) for task in self.work_for(awaited) | awaited.keys()}
        order = TopologicalSorter(graph)
        with suppress(CycleError):  # It still gives every task that no circle holds up.
            order.prepare()
        self._lanes: dict[TaskNode, frozenset[Lane]] = {}
        shared: dict[frozenset[Lane], frozenset[Lane]] = {}
        while ready := order.get_ready():
            for task in ready:
                lanes = frozenset([task.lane] if task.lane else ()).union(*map(self._of, graph.get(task, ())))
                self._lanes[task] = shared.setdefault(lanes, lanes)
            order.done(*ready)
        self.circles = circles_in({task: before for task, before in graph.items() if task not in self._lanes})

    def _before(self, task: TaskNode) -> list[TaskNode]:
        return [*awaited_parents(task), *self.awaited.get(task, ())]

    def _of(self, task: TaskNode) -> frozenset[Lane]:
        return self._lanes.get(task, frozenset())

    def lanes(self, waiter: TaskNode) -> frozenset[Lane]:
        return frozenset[Lane]().union(*map(self._of, self.awaited[waiter]))

    def work_for(self, waiters: Iterable[TaskNode]) -> set[TaskNode]:
        found = {task for waiter in waiters for task in self.awaited[waiter]}
        unvisited = list(found)
        while unvisited:
            new = set(self._before(unvisited.pop())) - found
            found |= new
            unvisited += new
        return found
