"""Pairing heaps of instances, in Airflow's order of admission. A heap is known by the index of its top."""

from planner.forecast.kernel import step
from planner.forecast.kernel.records import NONE, Table
from planner.forecast.kernel.world import Instance
from planner.limits.scheduler import admission_order

_order = step(admission_order)


@step
def goes_first(one: Instance, other: Instance) -> bool:
    own = _order(one.priority, one.logical_date, one.map_index)
    theirs = _order(other.priority, other.logical_date, other.map_index)
    if own[0] != theirs[0]:
        return own[0] < theirs[0]
    if own[1] != theirs[1]:
        return own[1] < theirs[1]
    if own[2] != theirs[2]:
        return own[2] < theirs[2]
    return one.seed < other.seed


@step
def meld(instances: Table[Instance], one: int, other: int) -> int:
    if one == NONE or other == NONE:
        return max(one, other)
    if goes_first(instances[other], instances[one]):
        one, other = other, one
    instances[other].next = instances[one].child
    instances[one].child = other
    return one


@step
def without_top(instances: Table[Instance], top: int) -> int:
    child = instances[top].child
    instances[top].child = NONE
    pairs = NONE
    while child != NONE:
        second = instances[child].next
        rest = NONE if second == NONE else instances[second].next
        pair = meld(instances, child, second)
        instances[pair].next = pairs
        child, pairs = rest, pair
    heap = NONE
    while pairs != NONE:
        following = instances[pairs].next
        heap, pairs = meld(instances, heap, pairs), following
    return heap
