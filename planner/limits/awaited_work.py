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
        graph = {task: self._comes_after(task) for task in self.work_for(awaited) | awaited.keys()}
        order = TopologicalSorter(graph)
        with suppress(CycleError):  # It still gives every task that no circle holds up.
            order.prepare()
        self._lanes: dict[TaskNode, frozenset[Lane]] = {}
        distinct: dict[frozenset[Lane], frozenset[Lane]] = {}  # Equal sets are kept once, to save memory.
        while ready := order.get_ready():
            for task in ready:
                lanes = self._lanes_of_all(graph.get(task, []))
                if task.lane:
                    lanes |= {task.lane}
                self._lanes[task] = distinct.setdefault(lanes, lanes)
            order.done(*ready)
        held_up = {task: earlier for task, earlier in graph.items() if task not in self._lanes}
        self.circles = circles_in(held_up)

    def _comes_after(self, task: TaskNode) -> list[TaskNode]:
        return [*awaited_parents(task), *self.awaited.get(task, ())]

    def _lanes_of_all(self, tasks: list[TaskNode]) -> frozenset[Lane]:
        lanes: set[Lane] = set()
        for task in tasks:
            lanes.update(self._lanes.get(task, ()))
        return frozenset(lanes)

    def lanes(self, waiter: TaskNode) -> frozenset[Lane]:
        return self._lanes_of_all(self.awaited[waiter])

    def work_for(self, waiters: Iterable[TaskNode]) -> set[TaskNode]:
        """Every task that has to end before these waiters can."""
        found: set[TaskNode] = set()
        for waiter in waiters:
            found.update(self.awaited[waiter])
        unvisited = list(found)
        while unvisited:
            for earlier in self._comes_after(unvisited.pop()):
                if earlier not in found:
                    found.add(earlier)
                    unvisited.append(earlier)
        return found
