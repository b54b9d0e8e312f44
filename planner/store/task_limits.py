"""One task's chain of limits, without loading the rest of its plan."""

from planner.limits.build import build
from planner.limits.ceiling import Link, chain
from planner.plan.parts import SETTINGS, join
from planner.plan.read import validate
from planner.store import models


def chain_of(task: models.Task) -> list[Link]:
    plan = task.plan
    needed = {
        "pool": models.Pool.objects.filter(plan=plan, key=task.pool),
        "worker": models.WorkerGroup.objects.filter(plan=plan),
        "dag": models.Dag.objects.filter(plan=plan, key=task.dag_id),
        "backfill": models.Backfill.objects.filter(plan=plan, key=task.dag_id),
    }
    parts = {SETTINGS: plan.settings, ("task", task.key): task.data | {"upstream": []}}
    for kind, found in needed.items():
        parts.update({(kind, key): data for key, data in found.values_list("key", "data")})
    deployment = build(validate(join(parts)))
    return chain(deployment.tasks[0], deployment)
