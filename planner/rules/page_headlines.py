"""The sentences that lead the pages about one kind of limit. A page never says that all is well while a task is not."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from planner.limits.kinds import Pool
from planner.limits.limit import Status
from planner.limits.model import TaskNode
from planner.limits.workers import Route
from planner.rules import backfill_crowding, exceeds_budget
from planner.rules.finding import Finding, Verdict
from planner.rules.headlines import Headline, of_reviews
from planner.rules.review import Review
from planner.wording import count, verb


@dataclass(frozen=True)
class Headlines:
    plan: Headline
    pools: Headline
    routing: Headline
    dependencies: Headline
    backfills: Headline


def every_headline(review: Review) -> Headlines:
    return Headlines(
        plan=of_reviews([review]),
        pools=_of_pools(review),
        routing=_of_routing(review),
        dependencies=_of_dependencies(review),
        backfills=_of_backfills(review),
    )


def _of_pools(review: Review) -> Headline:
    pools = review.deployment.pools.values()
    findings = [f for f in review.findings if isinstance(f.limit, Pool)]
    if missing := sum(pool.is_missing for pool in pools):
        return Headline(f"Tasks name {count(missing, 'pool')} that {verb(missing, 'does', 'do')} not exist", "blocked")
    if blocked := _tasks_with("blocked", findings):
        ask = verb(len(blocked), "asks for more slots than its", "ask for more slots than their")
        return Headline(f"{count(len(blocked), 'task')} {ask} pool has", "blocked")
    if unknown := sum(pool.status is Status.UNKNOWN for pool in pools):
        return Headline(f"The size of {count(unknown, 'pool')} is not known", "unknown")
    if at_risk := _tasks_with("at-risk", findings):
        return Headline(f"{_are(at_risk)} at risk of being held up by a pool", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane]
    if not users:
        return Headline("No task uses a pool", "none", "a task uses a pool")
    return _unless_flagged("every pool covers its peak demand", "No pool blocks a task", users, review)


def _of_routing(review: Review) -> Headline:
    routes = review.deployment.routes
    findings = [finding for finding in review.findings if isinstance(finding.limit, Route)]
    if unserved := sum(route.is_unserved for route in routes):
        return Headline(f"{count(unserved, 'queue')} {verb(unserved, 'has', 'have')} no worker", "blocked")
    if blocked := _tasks_with("blocked", findings):
        have = verb(len(blocked), "has no worker that can run it", "have no worker that can run them")
        return Headline(f"{count(len(blocked), 'task')} {have}", "blocked")
    if unknown := sum(_has_unknown_workers(route) for route in routes):
        return Headline(f"The workers of {count(unknown, 'queue')} are not known", "unknown")
    if at_risk := _tasks_with("at-risk", findings):
        return Headline(f"{_are(at_risk)} at risk for lack of a free or suitable worker", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane]
    claim = "every queue has a worker" if any(route.groups for route in routes) else "no task needs a worker"
    return _unless_flagged(claim, "No queue lacks a worker", users, review)


def _has_unknown_workers(route: Route) -> bool:
    return not route.groups and (route.needs_worker or not route.is_understood)


def _of_dependencies(review: Review) -> Headline:
    stated = review.deployment.budgets
    if blocked := _tasks_with("blocked", (f for f in review.findings if f.rule == exceeds_budget.RULE)):
        need = verb(len(blocked), "needs", "need")
        return Headline(f"{count(len(blocked), 'task')} {need} more than a dependency allows", "blocked")
    if over := sum(use.is_overloaded or use.outruns_bucket for use in review.dependencies):
        return Headline(f"{over:,} of {_dependencies(len(stated))} can be overloaded", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane and task.uses]
    used = {use.budget for task in users for use in task.uses}
    limited = {budget for budget in stated if budget.max_connections is not None or budget.rate_limit}
    if unlimited := len(used - limited):
        return Headline(f"The budget of {_dependencies(unlimited)} is not known", "unknown")
    if not stated:
        return Headline("There are no shared dependencies yet", "none")
    claim = "the limits keep every dependency within its budget"
    return _unless_flagged(claim, "No dependency blocks a task", users, review)


def _dependencies(number: int) -> str:
    return count(number, "shared dependency", "shared dependencies")


def _of_backfills(review: Review) -> Headline:
    backfilled = [dag for dag in review.deployment.dags if dag.backfill]
    counted = f"The plan counts on {count(len(backfilled), 'backfill')}"
    if flagged := _gravest([task for dag in backfilled for task in dag.tasks], review):
        return Headline(f"{counted}, in which {flagged.text}", flagged.status)
    if crowded := _tasks_with("at-risk", (f for f in review.findings if f.rule == backfill_crowding.RULE)):
        return Headline(f"{counted}, which can hold up {count(len(crowded), 'scheduled task')}", "at-risk")
    return Headline(counted, "none")


def _tasks_with(verdict: Verdict, findings: Iterable[Finding]) -> set[TaskNode]:
    return {task for finding in findings if finding.verdict == verdict for task in finding.tasks}


def _are(tasks: Collection[TaskNode]) -> str:
    return f"{count(len(tasks), 'task')} {verb(len(tasks), 'is', 'are')}"


def _gravest(tasks: list[TaskNode], review: Review) -> Headline | None:
    """Waived and paused tasks count too, since these pages list them like any other."""
    flagged = [task for task in tasks if task in review.deciding]
    if blocked := [task for task in flagged if review.deciding[task].verdict == "blocked"]:
        return Headline(f"{count(len(blocked), 'task')} can never run", "blocked")
    if unknown := [task for task in flagged if review.deciding[task].verdict == "unknown"]:
        return Headline(f"{count(len(unknown), 'task')} cannot be judged", "unknown")
    if flagged:
        return Headline(f"{_are(flagged)} at risk", "at-risk")
    return None


def _unless_flagged(claim: str, cleared: str, users: list[TaskNode], review: Review) -> Headline:
    """For a page that has no fault of its own to report. A blocked task adds no demand, so the claim would mislead."""
    if flagged := _gravest(users, review):
        return Headline(f"{cleared}, but {flagged.text}", flagged.status, claim)
    return Headline(claim[0].upper() + claim[1:], "ok", claim)
