"""The choices that a DAG's branches and short circuits can make."""

from dataclasses import dataclass
from itertools import combinations, product

from planner.limits.model import Branch, TaskNode


@dataclass(eq=False)
class Switch:
    """Tasks that a branch skips together, or not at all."""

    branch: TaskNode
    tasks: list[TaskNode]


Case = dict[Switch, bool]  # Whether the tasks of each are taken. A switch that is left out may go either way.


def switches_of(branch: Branch) -> list[Switch]:
    """Those of its arms come first."""
    if not branch.chooses:
        return [Switch(branch.task, [arm.task for arm in branch.arms])]
    children = [arm.task for arm in branch.arms] + branch.skippable_joins
    return [Switch(branch.task, [child]) for child in children]


def every_mix(switches: dict[Branch, list[Switch]]) -> list[Case]:
    """Each sets every switch. There can be 2 ** n of them for n switches."""
    mixes = []
    for choices in product(*(_choices(branch, of_branch) for branch, of_branch in switches.items())):
        mix: Case = {}
        for choice in choices:
            mix |= choice
        mixes.append(mix)
    return mixes


def _with_descendants(first: TaskNode) -> set[TaskNode]:
    found = {first}
    for task in first.dag.tasks:
        if not found.isdisjoint(task.parents):
            found.add(task)
    return found


def _choices(branch: Branch, switches: list[Switch]) -> list[Case]:
    if not branch.chooses:
        return [dict.fromkeys(switches, True), dict.fromkeys(switches, False)]
    # Airflow also takes every child that follows a chosen one.
    leads_to = {switch: _with_descendants(switch.tasks[0]) for switch in switches}
    children = sum(branch.task in task.parents for task in branch.task.dag.tasks)
    # A child without a switch is a join that every choice leads to. Choosing it skips all the others.
    may_skip_all = children == 1 or children > len(switches)
    choices: list[Case] = []
    for size in range(0 if may_skip_all else 1, len(switches) + 1):
        for chosen in combinations(switches, size):
            choice = {switch: any(switch.tasks[0] in leads_to[other] for other in chosen) for switch in switches}
            if choice not in choices:
                choices.append(choice)
    return choices
