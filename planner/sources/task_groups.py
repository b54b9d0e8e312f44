"""The task groups of a serialized DAG: who is in each, and how often each is repeated."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

from planner.plan.parts import Data
from planner.sources.loose import mapping, sequence

DEEPEST = 50


@dataclass(frozen=True)
class Repeats:
    """What the groups around a task do to it."""

    is_mapped: bool = False
    width: int = 1  # 0 if it depends on another task's output.
    iterations: int | None = None  # The most, if it is in a loop.


@dataclass
class TaskGroups:
    members: dict[str, list[str]] = field(default_factory=dict)  # Those of the groups inside it too.
    repeats: dict[str, Repeats] = field(default_factory=dict)


def read_groups(dag: Data) -> TaskGroups:
    groups = TaskGroups()
    _read_group(mapping(dag, "task_group") or mapping(dag, "_task_group"), Repeats(), groups, 0)
    return groups


def _read_group(group: Data, outer: Repeats, groups: TaskGroups, depth: int) -> list[str]:
    repeats = _repeats_in(group, outer)
    members = []
    for name, child in mapping(group, "children").items():
        kind, content = (*sequence(child), None, None)[:2]
        if kind == "operator":
            groups.repeats[name] = repeats
            members.append(name)
        elif depth < DEEPEST:
            groups.members[name] = _read_group(mapping(content), repeats, groups, depth + 1)
            members += groups.members[name]
    return members


def _repeats_in(group: Data, outer: Repeats) -> Repeats:
    is_mapped, width, iterations = outer.is_mapped, outer.width, outer.iterations
    if "expand_input" in group:
        is_mapped = True
        width *= fixed_width(group["expand_input"])
    most = mapping(group, "loop").get("max_iterations")
    if isinstance(most, int):
        iterations = most * (iterations or 1)
    return Repeats(is_mapped, width, iterations)


def fixed_width(expand_input: Any) -> int:
    """How many instances an expansion makes, or 0 if that depends on another task's output."""
    value = mapping(expand_input).get("value")
    if mapping(expand_input).get("type") == "list-of-dicts" or isinstance(value, list):
        return _length(value)
    by_argument = mapping(value, "__var")
    return prod(map(_length, by_argument.values())) if by_argument else 0


def _length(encoded: Any) -> int:
    if mapping(encoded).get("__type") in ("tuple", "dict", "set"):
        encoded = encoded.get("__var")
    elif isinstance(encoded, dict):
        return 0
    return len(encoded) if isinstance(encoded, list | dict) else 0
