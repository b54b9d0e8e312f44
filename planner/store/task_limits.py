"""One task's chain of limits and its retries, without loading the rest of its plan."""

from planner.limits.build import build
from planner.limits.ceiling import Ceiling, chain
from planner.limits.retry_summary import RetrySummary, retry_summary
from planner.plan.parts import SETTINGS, join
from planner.plan.read import validate
from planner.rules.blocked_chain import blocked_chain
from planner.store import models


def limits_of(task: models.Task) -> tuple[list[Ceiling], RetrySummary]:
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
    (node,) = deployment.tasks
    if task.verdict == "blocked":
        ceilings = blocked_chain(node, deployment, task.binding_limit)
    else:
        ceilings = list(chain(node).values())
    return ceilings, retry_summary(node)
