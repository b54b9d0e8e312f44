"""Verdicts that depend on something that the plan does not say."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from planner.limits.arrivals import Origin
from planner.limits.awaited_dates import Found
from planner.limits.limit import Limit
from planner.limits.load import route_of
from planner.limits.model import Deployment, Lane, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, split_paused, who
from planner.wording import count, listing, shown

RULE = "unknown-input"


@dataclass(frozen=True, eq=False)
class Gap:
    """Something that the plan does not say. All the pools or queues that it hides make one finding."""

    subject: str
    message: str  # With a place for the names.
    fixes: list[Fix]


def _mark_complete(things: str) -> Fix:
    text = f"If the plan already lists all {things}, remove {things} from partial, or write `{things}: []` for none."
    return Fix(text, PlanPart.SETTINGS)


POOLS = Gap(
    "pools",
    "The plan may not list every pool, and it does not list {}.",
    [Fix("Add the pools; `airflow pools list` shows them.", PlanPart.POOL, new={}), _mark_complete("pools")],
)
WORKERS = Gap(
    "workers",
    "The plan may not list every worker, and none that it lists can take the tasks on {}.",
    [
        Fix("Add the workers and their queues; `celery inspect active_queues` shows them.", PlanPart.WORKER, new={}),
        Fix("Fill in the queues of any worker group whose queues are null.", new={}),
        _mark_complete("workers"),
    ],
)
PROVIDES = Gap(
    "provides",
    "The plan does not say what is installed on {}.",
    [Fix("Set `provides` on every worker group that reads these tasks' queues.", new={})],
)
DEPENDENCIES = Gap(
    "dependencies",
    "The plan has no dependency named {}.",
    [Fix("Add the dependency.", PlanPart.DEPENDENCY, new={})],
)
WAITS_FOR = Gap(
    "waits_for",
    "The plan does not have {}, but it may not have every DAG and task.",
    [Fix("Add it, fix any DAG file that does not load, or correct the name.", new={})],
)
DATE_GAPS = {
    Found.BY_A_FUNCTION: Gap(
        "execution_date_fn",
        "A function picks the run of {} to wait for, and Slotwise cannot tell whether that run exists.",
        [Fix("If the function takes a fixed time off the date, use execution_delta in its place.", PlanPart.TASK)],
    ),
    Found.NO_TIMETABLE: Gap(
        "logical dates",
        "A wait for {} needs a run with a certain logical date, but no known schedule sets the dates on both sides.",
        [Fix("Check that both runs get matching logical dates, or have one DAG trigger the other.", PlanPart.TASK)],
    ),
    Found.NO_PHASE: Gap(
        "phase",
        "A wait for {} needs a run with a certain logical date, but the plan does not say when an interval fires.",
        [Fix("Set phase on the DAG whose schedule is an interval.", PlanPart.DAG)],
    ),
}
VERSION = Gap(
    "version",
    "The plan has no Airflow version. A {} of 0 means unlimited in Airflow 2, but Airflow 3 does not start with it.",
    [Fix("Set the Airflow version.", PlanPart.SETTINGS)],
)
EXECUTORS = Gap(
    "executors",
    "Slotwise does not know how {} finds a worker.",
    [Fix("If it extends one of Airflow's executors, list that one in its place.", PlanPart.SETTINGS)],
)
TEAMS = Gap(
    "teams",
    "The plan does not say which team owns {}, and that decides which pools and executors it gets.",
    [Fix("Set team_name on the DAG: the team of its bundle, or (none).", new={})],
)
TIMETABLES = Gap(
    "timetables",
    "Slotwise does not understand the timetable of {}, so it cannot tell when runs start or how many overlap.",
    [Fix("Set the DAG's schedule to the nearest cron expression or interval.", new={})],
)


def _not_modelled(feature: str) -> Gap:
    in_message = shown(feature).replace("{", "{{").replace("}", "}}")
    return Gap(
        f"not modelled: {feature}",
        f"Slotwise does not model {in_message}, which is used in {{}}.",
        [Fix("Check for yourself that it lets the tasks start, and then waive this finding.")],
    )


def check(context: Context) -> Iterator[Finding]:
    for gap, name_for_task in _tasks_in_doubt(context).items():
        for tasks in split_paused(name_for_task):
            names = sorted({name_for_task[task] for task in tasks})
            yield _finding(gap, tasks, names, context)


def _tasks_in_doubt(context: Context) -> dict[Gap, dict[TaskNode, str]]:
    """For each gap, the tasks that it affects, with the name that is not known for each."""
    blocked = context.stranding.fates
    in_doubt: dict[Gap, dict[TaskNode, str]] = defaultdict(dict)
    for lane in context.deployment.lanes:
        for gap, name in _gaps_of_lane(lane, context.deployment.parallelism):
            in_doubt[gap].update({task: name for task in lane.tasks if task not in blocked})
    for task in context.deployment.tasks:
        if (task.requires or task.uses or task.wait or task.triggers) and task.lane and task not in blocked:
            for gap, name in _gaps_of_task(task, context):
                in_doubt[gap][task] = name
    for gap, tasks in _gaps_of_dags(context.deployment):
        in_doubt[gap].update({task: task.dag.dag_id for task in tasks if task not in blocked})
    return in_doubt


def _gaps_of_dags(deployment: Deployment) -> Iterator[tuple[Gap, list[TaskNode]]]:
    """Gaps whose findings name DAGs."""
    users_of_feature: dict[str, list[TaskNode]] = defaultdict(list)
    for dag in deployment.dags:
        if dag.arrivals.origin is Origin.UNKNOWN:
            yield TIMETABLES, dag.tasks
        if dag.team is None:
            yield TEAMS, [task for task in dag.tasks if _depends_on_team(task, deployment)]
        for feature in dag.not_modelled:
            users_of_feature[feature] += dag.tasks
    for task in deployment.not_modelled:
        for feature in task.not_modelled:
            users_of_feature[feature].append(task)
    for feature, tasks in users_of_feature.items():
        yield _not_modelled(feature), tasks


def _depends_on_team(task: TaskNode, deployment: Deployment) -> bool:
    if task.lane is None:
        return False
    return task.lane.pool.team is not None or task in deployment.executor_depends_on_team


def _gaps_of_lane(lane: Lane, parallelism: Limit) -> Iterator[tuple[Gap, str]]:
    route = lane.route
    if not parallelism.is_known:
        yield VERSION, parallelism.resource
    if not lane.pool.is_known:
        yield POOLS, lane.pool.resource
    if not route.complete and not route.listed_workers_fit(lane.worker_claim.weight):
        yield WORKERS, route.queue
    if not route.is_understood:
        yield EXECUTORS, route.executor


def _gaps_of_task(task: TaskNode, context: Context) -> Iterator[tuple[Gap, str]]:
    if task.requires:
        for group in route_of(task).groups:
            if group.provides is None:
                yield PROVIDES, group.name
    for use in task.uses:
        if not use.budget.is_known:
            yield DEPENDENCIES, use.budget.resource
    if task.wait and task.wait.missing:
        yield WAITS_FOR, task.wait.missing[0]
    elif task.triggers and context.deployment.triggered[task] is None:
        yield WAITS_FOR, task.triggers
    elif task.wait and context.awaited_dates.of(task).found in DATE_GAPS:
        yield DATE_GAPS[context.awaited_dates.of(task).found], task.wait.dag_id


def _finding(gap: Gap, tasks: list[TaskNode], names: list[str], context: Context) -> Finding:
    finding = Finding(
        rule=RULE,
        severity="warning",
        verdict="unknown",
        resource=names[0] if len(names) == 1 else gap.subject,
        subject=gap.subject,
        tasks=tasks,
        message=gap.message.format(listing([shown(name) for name in names], most=8)),
        consequence="Slotwise cannot tell whether these tasks can run, so it marks them unknown.",
        fixes=list(gap.fixes),
    )
    # Whatever would be stranded if the answer were bad is in doubt as well.
    downstream = list(context.stranded_behind([finding]))
    finding.tasks = tasks + downstream
    if downstream:
        finding.message += f" This affects {who(tasks)}, and {count(len(downstream), 'more task')} downstream."
    else:
        finding.message += f" This affects {who(tasks)}."
    return finding
