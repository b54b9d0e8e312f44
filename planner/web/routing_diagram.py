"""The layout of the picture of queues and the worker groups that read them."""

from dataclasses import dataclass
from typing import Any

from planner.store import models

MOST_BOXES = 24
ROW, TOP, BOX_HEIGHT = 56, 28, 44


@dataclass
class Box:
    row: Any
    y: int

    @property
    def middle(self) -> int:
        return self.y + BOX_HEIGHT // 2


@dataclass
class Diagram:
    queues: list[Box]
    groups: list[Box]
    lines: list[tuple[int, int]]
    height: int
    cut: bool


def draw(plan: models.Plan) -> Diagram:
    """Queues with no worker come first, and groups follow the order of their queues to spare crossings."""
    found = list(
        models.QueueUse.objects.filter(plan=plan).order_by("status_order", "-task_count", "key")[: MOST_BOXES + 1]
    )
    queues = found[:MOST_BOXES]
    reading = list(dict.fromkeys(name for queue in queues for name in queue.groups))[: MOST_BOXES + 1]
    every = models.WorkerGroup.objects.filter(plan=plan)
    groups = sorted(every.filter(key__in=reading), key=lambda group: reading.index(group.key))
    groups += every.exclude(key__in=reading).order_by("key")[: MOST_BOXES + 1]
    first_served = sum(queue.status in ("unserved", "unknown") for queue in queues)
    first_group = max(0, min(first_served, len(queues) - len(groups)))
    left = [Box(queue, TOP + ROW * index) for index, queue in enumerate(queues)]
    right = {g.key: Box(g, TOP + ROW * index) for index, g in enumerate(groups[:MOST_BOXES], first_group)}
    lines = [(box.middle, right[name].middle) for box in left for name in box.row.groups if name in right]
    height = max((box.y + ROW for box in [*left, *right.values()]), default=0)
    return Diagram(left, list(right.values()), lines, height, max(len(found), len(groups)) > MOST_BOXES)
