"""Whether a sync would take away so much that a person should look first."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from planner.plan.parts import Ref
from planner.wording import count

# Fewer tasks than this can go with one ordinary DAG.
MANY_TASKS = 50


@dataclass
class MassRemoval:
    dags: int
    of_dags: int
    tasks: int
    of_tasks: int

    @property
    def size(self) -> int:
        return self.dags + self.tasks

    @property
    def what_goes(self) -> str:
        return (
            f"{self.dags:,} of the plan's {count(self.of_dags, 'DAG')} "
            f"and {self.tasks:,} of its {count(self.of_tasks, 'task')}"
        )

    def __str__(self) -> str:
        return (
            f"This sync would remove {self.what_goes}. "
            "Airflow may be part-way through a deploy, or hiding them from this user."
        )


def mass_removal(old: Collection[Ref], new: Collection[Ref], is_first_sync: bool) -> MassRemoval | None:
    """A first sync is expected to replace a sketch, so it counts only if the plan would shrink by as much."""
    had, has = (Counter(kind for kind, _ in refs) for refs in (old, new))
    gone = Counter(ref[0] for ref in old if ref not in new)
    lost = had - has if is_first_sync else gone
    if 2 * lost["dag"] > had["dag"] or (2 * lost["task"] > had["task"] and lost["task"] >= MANY_TASKS):
        return MassRemoval(gone["dag"], had["dag"], gone["task"], had["task"])
    return None
