"""The layout of the picture of queues and the worker groups that read them."""

from dataclasses import dataclass

from planner.store import models

MOST_BOXES = 24
# In the units of the SVG.
ROW_HEIGHT = 56
TOP = 28
BOX_HEIGHT = 44


@dataclass
class Box:
    row: models.QueueUse | models.WorkerGroup
    y: int

    @property
    def middle(self) -> int:
        return self.y + BOX_HEIGHT // 2


@dataclass
class Diagram:
    queues: list[Box]
    groups: list[Box]
    lines: list[tuple[int, int]]  # The y of each line at its queue, and at its group.
    height: int
    cut: bool  # There are more queues or groups than are drawn.


def draw(plan: models.Plan) -> Diagram:
    """Queues with no worker come first. One row more than fits is fetched, to tell whether any are left out."""
    found = list(
        models.QueueUse.objects.filter(plan=plan).order_by("status_order", "-task_count", "key")[: MOST_BOXES + 1]
    )
    queues = found[:MOST_BOXES]
    groups = _groups_in_order(plan, queues)
    # Where there is room, the groups begin level with the first queue that has a worker.
    first_served = sum(queue.status in ("unserved", "unknown") for queue in queues)
    first_group = max(0, min(first_served, len(queues) - len(groups)))
    queue_boxes = [Box(queue, TOP + ROW_HEIGHT * row) for row, queue in enumerate(queues)]
    group_boxes = {}
    for row, group in enumerate(groups[:MOST_BOXES], first_group):
        group_boxes[group.key] = Box(group, TOP + ROW_HEIGHT * row)
    lines = []
    for queue, box in zip(queues, queue_boxes, strict=True):
        lines += [(box.middle, group_boxes[name].middle) for name in queue.groups if name in group_boxes]
    boxes = [*queue_boxes, *group_boxes.values()]
    return Diagram(
        queues=queue_boxes,
        groups=list(group_boxes.values()),
        lines=lines,
        height=max((box.y + ROW_HEIGHT for box in boxes), default=0),
        cut=len(found) > MOST_BOXES or len(groups) > MOST_BOXES,
    )


def _groups_in_order(plan: models.Plan, queues: list[models.QueueUse]) -> list[models.WorkerGroup]:
    """In the order of the queues that they read, so that few lines cross. The other groups follow."""
    names = list(dict.fromkeys(name for queue in queues for name in queue.groups))[: MOST_BOXES + 1]
    all_groups = models.WorkerGroup.objects.filter(plan=plan)
    readers = sorted(all_groups.filter(key__in=names), key=lambda group: names.index(group.key))
    others = all_groups.exclude(key__in=names).order_by("key")[: MOST_BOXES + 1]
    return [*readers, *others]
