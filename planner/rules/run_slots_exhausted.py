from collections import defaultdict
from collections.abc import Iterator
from math import inf

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode
from planner.rules.blocked_upstream import fix_the_cause
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix
from planner.wording import count, shown, span, verb

RULE = "run-slots-exhausted"
NAMED_DAGS = 3


def check(context: Context) -> Iterator[Finding]:
    stranding = context.stranding
    held_open: dict[Finding, dict[DagNode, None]] = defaultdict(dict)
    seen: set[DagNode] = set()
    for cause in context.faults:
        if cause.fate is Fate.NEVER_ENDS:
            for task in cause.tasks:
                # Each DAG is reported once, under its gravest cause: errors come first among the faults.
                if task.dag not in seen and stranding.is_reached(task) and _runs_pile_up(task.dag):
                    seen.add(task.dag)
                    held_open[cause][task.dag] = None
    for waiter, causes in stranding.waiting.items():
        if waiter.dag not in seen and waiter.dag.paused == causes[0].paused and _runs_pile_up(waiter.dag):
            seen.add(waiter.dag)
            held_open[causes[0]][waiter.dag] = None
    for cause, stuck in held_open.items():
        healthy = {dag: [task for task in dag.tasks if task not in stranding.fates] for dag in stuck}
        if dags := sorted((dag for dag in stuck if healthy[dag]), key=lambda d: (_time_left(d), d.dag_id)):
            first, others = dags[0].dag_id, len(dags) - NAMED_DAGS
            yield Finding(
                rule=RULE,
                severity=cause.severity,
                verdict="at-risk",
                resource=cause.resource,
                cause=cause,
                tasks=[task for dag in dags for task in healthy[dag]],
                message=" ".join(map(_when, dags[:NAMED_DAGS]))
                + (f" {count(others, 'more DAG')} {verb(others, 'stops', 'stop')} too." if others > 0 else ""),
                consequence=f"A task that never ends ({cause.rule}: {cause.subject}) keeps its run open. "
                "Once every run slot is held, the DAG's healthy tasks stop as well.",
                fixes=[
                    *fix_the_cause(cause),
                    Fix(f"Set a dagrun_timeout on {shown(first)}, so that stuck runs end.", "dag", first),
                ],
            )


def _runs_pile_up(dag: DagNode) -> bool:
    return not dag.timeout and (dag.arrivals.origin is not Origin.ONCE or dag.max_active_runs == 1)


def _time_left(dag: DagNode) -> float:
    ticks = dag.arrivals.cadence
    return ticks.mean_gap * dag.max_active_runs if ticks else inf


def _when(dag: DagNode) -> str:
    stops = f"{shown(dag.dag_id)} stops after {count(dag.max_active_runs, 'run')} (max_active_runs)"
    if (seconds := _time_left(dag)) == inf:
        return f"{stops}, however they are triggered."
    return f"{stops}, about {span(seconds)} after the first one starts."
