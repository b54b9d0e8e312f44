"""The sentences that lead the pages about one kind of limit. A page never says that all is well while a task is not."""

from collections.abc import Iterable
from dataclasses import dataclass

from planner.limits.kinds import Pool
from planner.limits.limit import Status
from planner.limits.model import TaskNode
from planner.limits.workers import Route
from planner.rules import backfill_crowding, exceeds_budget, wrong_team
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
    findings = [finding for finding in review.findings if isinstance(finding.limit, Pool)]
    missing = sum(pool.is_missing for pool in pools)
    if missing:
        return Headline(f"Tasks use {count(missing, 'pool')} that {verb(missing, 'does', 'do')} not exist", "blocked")
    shut_out = _tasks_with("blocked", _findings_of(wrong_team.RULE, review))
    if shut_out:
        return Headline(
            f"{count(len(shut_out), 'task')} {verb(len(shut_out), 'uses', 'use')} another team's pool", "blocked"
        )
    blocked = _tasks_with("blocked", findings)
    if blocked:
        ask = verb(len(blocked), "asks for more slots than its", "ask for more slots than their")
        return Headline(f"{count(len(blocked), 'task')} {ask} pool has", "blocked")
    unknown = sum(pool.status is Status.UNKNOWN for pool in pools)
    if unknown:
        return Headline(f"The size of {count(unknown, 'pool')} is not known", "unknown")
    at_risk = _tasks_with("at-risk", findings)
    if at_risk:
        return Headline(f"{count(len(at_risk), 'task')} can be held up by a pool", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane]
    if not users:
        return Headline("No task uses a pool", "none", "a task uses a pool")
    return _unless_flagged("every pool covers its peak demand", "No pool blocks a task", users, review)


def _of_routing(review: Review) -> Headline:
    routes = review.deployment.routes
    findings = [finding for finding in review.findings if isinstance(finding.limit, Route)]
    unserved = sum(route.is_unserved for route in routes)
    if unserved:
        return Headline(f"{count(unserved, 'queue')} {verb(unserved, 'has', 'have')} no worker", "blocked")
    blocked = _tasks_with("blocked", findings)
    if blocked:
        have = verb(len(blocked), "has no worker that can run it", "have no worker that can run them")
        return Headline(f"{count(len(blocked), 'task')} {have}", "blocked")
    unknown = sum(_has_unknown_workers(route) for route in routes)
    if unknown:
        return Headline(f"The workers of {count(unknown, 'queue')} are not known", "unknown")
    at_risk = _tasks_with("at-risk", findings)
    if at_risk:
        return Headline(f"{count(len(at_risk), 'task')} may not get a free or suitable worker", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane]
    claim = "no task needs a worker"
    if any(route.groups for route in routes):
        claim = "every queue has a worker"
    return _unless_flagged(claim, "No queue lacks a worker", users, review)


def _has_unknown_workers(route: Route) -> bool:
    return not route.groups and (route.needs_worker or not route.is_understood)


def _of_dependencies(review: Review) -> Headline:
    stated = review.deployment.budgets
    blocked = _tasks_with("blocked", _findings_of(exceeds_budget.RULE, review))
    if blocked:
        need = verb(len(blocked), "needs", "need")
        return Headline(f"{count(len(blocked), 'task')} {need} more than a dependency allows", "blocked")
    over = sum(use.is_overloaded or use.outruns_bucket for use in review.dependencies)
    if over:
        return Headline(f"{over:,} of {_dependencies(len(stated))} can be overloaded", "at-risk")
    users = [task for task in review.deployment.tasks if task.lane and task.uses]
    used = {use.budget for task in users for use in task.uses}
    limited = {budget for budget in stated if budget.max_connections is not None or budget.rate_limit}
    unlimited = len(used - limited)
    if unlimited:
        return Headline(f"The budget of {_dependencies(unlimited)} is not known", "unknown")
    if not stated:
        return Headline("There are no shared dependencies yet", "none")
    claim = "the limits keep every dependency within its budget"
    return _unless_flagged(claim, "No dependency blocks a task", users, review)


def _dependencies(number: int) -> str:
    return count(number, "shared dependency", "shared dependencies")


def _of_backfills(review: Review) -> Headline:
    backfilled = [dag for dag in review.deployment.dags if dag.backfill]
    opening = f"The plan includes {count(len(backfilled), 'backfill')}"
    tasks = []
    for dag in backfilled:
        tasks += dag.tasks
    flagged = _worst_of(tasks, review)
    if flagged:
        return Headline(f"{opening}, in which {flagged.text}", flagged.status)
    crowded = _tasks_with("at-risk", _findings_of(backfill_crowding.RULE, review))
    if crowded:
        return Headline(f"{opening}, which can hold up {count(len(crowded), 'scheduled task')}", "at-risk")
    return Headline(opening, "none")


def _findings_of(rule: str, review: Review) -> list[Finding]:
    return [finding for finding in review.findings if finding.rule == rule]


def _tasks_with(verdict: Verdict, findings: Iterable[Finding]) -> set[TaskNode]:
    tasks: set[TaskNode] = set()
    for finding in findings:
        if finding.verdict == verdict:
            tasks.update(finding.tasks)
    return tasks


def _worst_of(tasks: list[TaskNode], review: Review) -> Headline | None:
    """Waived and paused tasks count too, since these pages list them like any other."""
    flagged = [task for task in tasks if task in review.deciding]
    blocked = [task for task in flagged if review.deciding[task].verdict == "blocked"]
    if blocked:
        return Headline(f"{count(len(blocked), 'task')} can never run", "blocked")
    unknown = [task for task in flagged if review.deciding[task].verdict == "unknown"]
    if unknown:
        return Headline(f"{count(len(unknown), 'task')} cannot be judged", "unknown")
    if flagged:
        return Headline(f"{count(len(flagged), 'task')} {verb(len(flagged), 'is', 'are')} at risk", "at-risk")
    return None


def _unless_flagged(claim: str, cleared: str, users: list[TaskNode], review: Review) -> Headline:
    """For a page that has no fault of its own to report. A blocked task adds no demand, so the claim would mislead."""
    flagged = _worst_of(users, review)
    if flagged:
        return Headline(f"{cleared}, but {flagged.text}", flagged.status, claim)
    return Headline(claim[0].upper() + claim[1:], "ok", claim)
