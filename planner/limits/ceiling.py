"""The chain of limits on one task, and the most instances of it that they let run at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf

from planner.limits.kinds import DEPENDS_ON_PAST, GlobalLimit, Pool
from planner.limits.limit import Claim, Limit
from planner.limits.model import Deployment, TaskNode
from planner.limits.workers import Route
from planner.wording import count, listing, shown


@dataclass(slots=True)
class Ceiling:
    """How many instances of a task one limit lets run at once."""

    level: str
    limit: str
    allows: float
    arithmetic: str
    known: bool = True
    blocks: bool = False


def chain(task: TaskNode) -> dict[Limit, Ceiling]:
    """From its pool outwards. Of limits that allow the same number, the first is said to bind."""
    runs = {task.dag.runs: _of_runs(task)}
    if task.lane is None:
        return runs
    own: dict[Limit, Ceiling] = {}
    shared: dict[Limit, Ceiling] = {}
    for claim in task.admission_claims:
        if isinstance(claim.limit, GlobalLimit):
            shared[claim.limit] = _of_global_limit(claim, claim.limit)
        else:
            own[claim.limit] = _of_claim(claim, task)
    shared[task.lane.route] = _of_workers(task.lane.route, task.lane.worker_claim.weight)
    return own | runs | shared


def binding(ceilings: Iterable[Ceiling]) -> Ceiling:
    return min(ceilings, key=lambda ceiling: (not ceiling.blocks, ceiling.allows))


def binding_ceilings(deployment: Deployment) -> Iterator[Ceiling]:
    """Of every task, in order. Tasks whose limits have the same sizes share one."""
    known: dict[tuple[object, ...], Ceiling] = {}
    for dag in deployment.dags:
        of_dag = dag.max_active_runs, dag.backfill_runs, _sizes(dag.claims)
        for task in dag.tasks:
            key = of_dag, task.lane, task.width, task.own_claims and _sizes(task.own_claims)
            ceiling = known.get(key)
            if ceiling is None:
                ceiling = known[key] = binding(chain(task).values())
            yield ceiling


def _sizes(claims: tuple[Claim, ...]) -> tuple[object, ...]:
    return tuple((str(claim.limit), claim.limit.capacity, claim.weight) for claim in claims)


def _of_claim(claim: Claim, task: TaskNode) -> Ceiling:
    limit = claim.limit
    ceiling = Ceiling(limit.kind.level, str(limit), claim.fits, "", limit.is_known)
    if limit.is_missing:
        ceiling.arithmetic = limit.kind.if_missing
    elif not limit.is_known:
        ceiling.arithmetic = "its size is not known"
    elif limit.capacity == inf:
        ceiling.arithmetic = "unlimited"
    elif limit.kind is DEPENDS_ON_PAST:
        ceiling.arithmetic = f"one run at a time × {count(task.width, 'instance')}"
    elif limit.per_run:
        runs = task.dag.run_cap
        ceiling.level = "Run"
        # With no runs allowed it is the run cap that binds, not this limit.
        ceiling.allows = claim.fits * runs if runs else inf
        ceiling.arithmetic = f"{claim.fits:,} in each run × {count(runs, 'run')}"
    elif limit.kind.counts_slots:
        ceiling.arithmetic = f"{count(limit.capacity, 'slot')} ÷ {claim.weight:,} for each instance"
    else:
        ceiling.arithmetic = f"{claim.fits:,} over all runs"
    if isinstance(limit, Pool) and limit.policies:
        ceiling.arithmetic += ", when its schedule makes it largest"
    return ceiling


def _of_global_limit(claim: Claim, limit: GlobalLimit) -> Ceiling:
    return Ceiling(limit.kind.level, str(limit), claim.fits, limit.arithmetic, limit.is_known)


def _of_runs(task: TaskNode) -> Ceiling:
    dag = task.dag
    level, name, runs = "DAG", str(dag.runs), count(dag.max_active_runs, "run")
    if dag.backfill_runs:
        level, name = "DAG and backfill", f"{name} with backfill"
        runs = f"({runs} + {dag.backfill_runs:,} of the backfill)"
    elif dag.backfill and not dag.backfill.has_own_cap:
        runs += ", shared with the backfill"
    return Ceiling(level, name, dag.run_cap * task.width, f"{runs} × {count(task.width, 'instance')}")


def _of_workers(route: Route, weight: int) -> Ceiling:
    level = route.kind.level
    if not route.needs_worker:
        return Ceiling(level, route.executor, inf, f"it goes to {route.dispatch.value}", route.is_known)
    each = f" ÷ {weight:,}" if weight > 1 else ""
    terms = [
        f"{shown(group.name)} ({group.concurrency:,}{each} × {count(group.max_replicas, 'replica')})"
        for group in route.groups
    ]
    arithmetic = listing(terms, most=6) or "no listed group reads it"
    if not route.complete:
        arithmetic += "; there may be others"
    return Ceiling(level, f"workers on {route}", route.fits(weight), arithmetic, route.is_known)
