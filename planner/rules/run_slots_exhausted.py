"""A task that never ends keeps its run open, until the DAG can start no more runs."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_first
from planner.wording import count, shown, span, verb

RULE = "run-slots-exhausted"
NAMED_DAGS = 3


def check(context: Context) -> Iterator[Finding]:
    dags_by_cause: dict[Finding, list[DagNode]] = defaultdict(list)
    for dag, cause in _causes_of_open_runs(context).items():
        if _runs_pile_up(dag) and context.tasks_that_can_run(dag):
            dags_by_cause[cause].append(dag)
    for cause, dags in dags_by_cause.items():
        dags.sort(key=lambda dag: (_seconds_until_full(dag), dag.dag_id))
        yield _finding(cause, dags, context)


def _causes_of_open_runs(context: Context) -> dict[DagNode, Finding]:
    """Each DAG gets its first cause, which is the most severe because errors come first among the faults."""
    stranding = context.stranding
    causes: dict[DagNode, Finding] = {}
    for fault in context.faults:
        if fault.fate is not Fate.NEVER_ENDS:
            continue
        for task in fault.tasks:
            if task.dag not in causes and stranding.is_reached(task) and fault.fate_of(task) is Fate.NEVER_ENDS:
                causes[task.dag] = fault
    for waiter, faults in stranding.waiting.items():
        if waiter.dag.paused == faults[0].paused and stranding.fates[waiter] is Fate.NEVER_ENDS:
            causes.setdefault(waiter.dag, faults[0])
    return causes


def _runs_pile_up(dag: DagNode) -> bool:
    if dag.timeout:
        return False
    return dag.arrivals.origin is not Origin.ONCE or dag.max_active_runs == 1


def _seconds_until_full(dag: DagNode) -> float:
    cadence = dag.arrivals.cadence
    if cadence is None:
        return inf
    return cadence.mean_gap * dag.max_active_runs


def _when_it_stops(dag: DagNode) -> str:
    stops = f"{shown(dag.dag_id)} stops after {count(dag.max_active_runs, 'run')} (max_active_runs)"
    seconds = _seconds_until_full(dag)
    if seconds == inf:
        return f"{stops}, however they are triggered."
    return f"{stops}, about {span(seconds)} after the first one starts."


def _finding(cause: Finding, dags: list[DagNode], context: Context) -> Finding:
    sentences = [_when_it_stops(dag) for dag in dags[:NAMED_DAGS]]
    others = len(dags) - NAMED_DAGS
    if others > 0:
        sentences.append(f"{count(others, 'more DAG')} {verb(others, 'stops', 'stop')} too.")
    tasks = []
    for dag in dags:
        tasks += context.tasks_that_can_run(dag)
    first = dags[0].dag_id
    return Finding(
        rule=RULE,
        severity=cause.severity,
        verdict="at-risk",
        resource=cause.resource,
        cause=cause,
        tasks=tasks,
        message=" ".join(sentences),
        consequence=f"A task that never ends ({cause.rule}: {cause.subject}) keeps its run open. "
        "Once the DAG is at max_active_runs, no new run starts, so its healthy tasks stop too.",
        fixes=[
            fix_first(cause.tasks, cause),
            Fix(f"Set a dagrun_timeout on {shown(first)}, so that stuck runs end.", PlanPart.DAG, first),
        ],
    )
