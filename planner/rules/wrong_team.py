"""A task uses a pool that belongs to another team."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.kinds import TEAM
from planner.limits.limit import Limit
from planner.limits.load import pool_of
from planner.limits.model import TaskNode
from planner.plan.schema import NO_TEAM
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_pool, split_faulty, who
from planner.wording import shown

RULE = "wrong-team"


def check(context: Context) -> Iterator[Finding]:
    if not context.deployment.has_teams:
        return
    shut_out: dict[Limit, list[TaskNode]] = defaultdict(list)
    for task in context.deployment.tasks:
        for claim in task.own_claims:
            if claim.limit.kind is TEAM:
                shut_out[claim.limit].append(task)
    for limit, all_tasks in shut_out.items():
        for tasks in split_faulty(all_tasks):
            yield _finding(limit, tasks)


def _finding(limit: Limit, tasks: list[TaskNode]) -> Finding:
    pool = pool_of(tasks[0])
    team = tasks[0].dag.team
    assert team
    assert pool.team
    user = "no team" if team == NO_TEAM else f"team {shown(team)}"
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        resource=pool.resource,
        subject=f"{pool}, used by {user}",
        limit=limit,
        tasks=tasks,
        message=f"{who(tasks, 'belongs', 'belong')} to {user}, but {pool} belongs to team {shown(pool.team)}.",
        consequence="Airflow lets only a team's own DAGs into its pools. The task stays in scheduled for ever.",
        fixes=[
            fix_pool("Change the pool to one of the DAG's own team, or to one with no team.", tasks),
            Fix(f"Remove the team from {pool}, so that every team can use it.", PlanPart.POOL, pool.resource),
        ],
    )
