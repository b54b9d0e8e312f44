"""The groups of tasks that wait for each other."""

from collections import defaultdict
from collections.abc import Mapping

from planner.limits.model import TaskNode

Graph = Mapping[TaskNode, list[TaskNode]]


def circles_in(graph: Graph) -> list[list[TaskNode]]:
    """The strongly connected components that hold a cycle, by Kosaraju's method. Circles that touch are one."""
    waiting_for: dict[TaskNode, list[TaskNode]] = defaultdict(list)
    for task, awaited in graph.items():
        for other in awaited:
            waiting_for[other].append(task)
    circles = []
    placed: set[TaskNode] = set()
    for first in reversed(_in_order_of_finishing(graph)):
        if first in placed:
            continue
        placed.add(first)
        members = [first]
        for member in members:  # It grows as more are found.
            for waiter in waiting_for[member]:
                if waiter not in placed:
                    placed.add(waiter)
                    members.append(waiter)
        if len(members) > 1 or first in graph[first]:
            circles.append(sorted(members, key=lambda task: task.name))
    return sorted(circles, key=lambda circle: circle[0].name)


def _in_order_of_finishing(graph: Graph) -> list[TaskNode]:
    """A depth-first search with a stack of its own, since a chain of tasks can be longer than Python's."""
    finished = []
    seen: set[TaskNode] = set()
    for start in graph:
        if start in seen:
            continue
        seen.add(start)
        path = [(start, iter(graph[start]))]
        while path:
            task, awaited = path[-1]
            unseen = next((other for other in awaited if other in graph and other not in seen), None)
            if unseen is None:
                finished.append(task)
                path.pop()
            else:
                seen.add(unseen)
                path.append((unseen, iter(graph[unseen])))
    return finished
