"""Boundaries for an attempt that has not started."""

from planner.limits.dependencies import DependencyUsage
from planner.limits.limit import Limit, State
from planner.limits.load import lane_of
from planner.limits.model import Past, TaskNode
from planner.rules.finding import Finding
from planner.triage.held_up import awaiting_other_work, behind_other_pods, deadlock, triggerers_are_full
from planner.triage.outlook import add_outlook
from planner.triage.situation import Occupancy, Other, Situation
from planner.triage.verdict import CELERY, SCHEDULER_CHECK, Diagnosis, pod_command, states_command
from planner.wording import count, listing, shown, span

ADMISSION_FAULTS = ("unknown-executor", "missing-pool", "exceeds-pool", "wrong-team", "closed-limit")
WAIT_FAULTS = ("hopeless-wait", "wait-deadlock", "never-triggered")
ROUTING_FAULTS = ("no-worker", "exceeds-worker")
FIXES_FROM_LOGS = {
    "missing-pool": "Create the pool, or correct the task's pool.",
    "exceeds-pool": "Lower its pool_slots, or raise the pool.",
    "unknown-executor": "Configure the executor that it names.",
}
# The scheduler's messages that say that a limit is full. Each goes by the name of its kind of limit.
LIMIT_SIGNALS = (
    "pool",
    "max_active_tasks",
    "max_active_tis_per_dag",
    "max_active_tis_per_dagrun",
    "max_active_runs",
    "parallelism",
)
KEEPS_ITS_VALUES = (
    " A waiting task instance keeps the pool, slots and queue that it was made with, so a change to "
    "those needs a clear."
)


def unknown(why: str, next_step: str, command: str) -> Diagnosis:
    return Diagnosis(
        "not-enough-evidence", "There is not enough evidence yet", [why], next_step, command, more_workers_help=None
    )


def from_finding(situation: Situation, finding: Finding) -> Diagnosis:
    root = finding.cause or finding
    is_routing = root.rule in (*ROUTING_FAULTS, "missing-requirement", "no-triggerer")
    subject = "It waits on an upstream task. That task" if finding.cause else "It"
    logged = [line for kind, line in situation.signals.items() if kind in (root.rule, "requeued")]
    because = [*dict.fromkeys([finding.message, root.message]), root.consequence, *logged]
    next_step = root.fixes[0].text
    if root.fixes[0].kind == "task":
        next_step += KEEPS_ITS_VALUES
    if root.rule in WAIT_FAULTS:
        return Diagnosis("never-fits", f"{subject} is stuck in a wait that never ends", because, next_step)
    if is_routing:
        return Diagnosis("no-route", f"{subject} has no route to a worker", because, next_step)
    return Diagnosis("never-fits", f"{subject} can never fit", because, next_step)


def _first_fault(faults: dict[str, Finding], rules: tuple[str, ...]) -> Finding | None:
    return next((faults[rule] for rule in rules if rule in faults), None)


def in_scheduled(situation: Situation) -> Diagnosis:
    signals = situation.signals
    if fault := _first_fault(situation.faults, ADMISSION_FAULTS):
        return from_finding(situation, fault)
    for rule, fix in FIXES_FROM_LOGS.items():
        if rule in signals:
            return Diagnosis("never-fits", "It can never fit", [signals[rule]], fix + KEEPS_ITS_VALUES)
    for occupancy in situation.occupancies:
        if occupancy.is_full:
            return deadlock(situation, occupancy) or _limit_is_full(situation, occupancy)
    fault = situation.faults.get("wait-deadlock")
    if fault and not all(occupancy.is_known for occupancy in situation.occupancies):
        return from_finding(situation, fault)
    seen_to_have_room = {occupancy.limit.kind.name for occupancy in situation.occupancies if occupancy.is_known}
    for kind in LIMIT_SIGNALS:
        if kind in signals and kind not in seen_to_have_room:
            return _logged_as_full(situation, kind)
    fault = _first_fault(situation.faults, ROUTING_FAULTS)
    if fault and "requeued" in signals:
        return from_finding(situation, fault)
    unseen = [str(occupancy.limit) for occupancy in situation.occupancies if not occupancy.is_known]
    if unseen or not lane_of(situation.task).pool.is_known:
        why = f"A task in scheduled waits for a limit, and nothing shows how full {listing(unseen or ['its pool'])} is."
        return unknown(why, "Look at how many slots its pool has, and who holds them.", "airflow pools list")
    return unknown(
        "Every limit has room, so the scheduler has not got to it.",
        "Check that a scheduler is alive, then paste its log lines for this task.",
        SCHEDULER_CHECK,
    )


def _names(others: list[Other]) -> str:
    return listing(list(dict.fromkeys(f"{other.seen.task} ({other.seen.state})" for other in others)), most=5)


def _limit_is_full(situation: Situation, occupancy: Occupancy) -> Diagnosis:
    limit, size = occupancy.limit, min(occupancy.limit.capacity, occupancy.size_now)
    because = [
        f"{occupancy.used:,.0f} of the {count(size, 'slot')} of {limit.title} are taken, and it "
        f"needs {occupancy.claim.weight:,}."
    ]
    if size < limit.capacity:
        because.append("It is resized on a schedule, and is not at its largest now.")
    if limit.kind.name in situation.signals:
        because.append(situation.signals[limit.kind.name])
    if occupancy.holders:
        because.append(f"They are held by {_names(occupancy.holders)}.")
    fault = situation.faults.get("wait-deadlock")
    if fault and not occupancy.holders:
        return from_finding(situation, fault)
    diagnosis = _waits_for(situation, limit, because, occupancy.holders)
    add_outlook(diagnosis, situation, occupancy, State.SCHEDULED)
    return diagnosis


def _logged_as_full(situation: Situation, kind: str) -> Diagnosis:
    limits = [situation.task.dag.runs, *(claim.limit for claim in situation.task.admission_claims)]
    because = [situation.signals[kind]]
    for limit in limits:
        if limit.kind.name == kind:
            return _waits_for(situation, limit, because, [])
    # The plan does not know that the task has this cap.
    return Diagnosis("limit-full", f"It waits for {kind}, which is full", because, _let_it_wait(kind))


def _let_it_wait(limit: Limit | str) -> str:
    return f"Let it wait. If this wait is too long too often, raise {limit}."


def _waits_for(situation: Situation, limit: Limit, because: list[str], holders: list[Other]) -> Diagnosis:
    if limit is situation.deployment.parallelism:
        diagnosis = Diagnosis("capacity-full", f"The executor is full ({limit})", because, _let_it_wait(limit))
    else:
        diagnosis = Diagnosis("limit-full", f"It waits for {limit.title}, which is full", because, _let_it_wait(limit))
    for holder in holders:
        stuck = _why_it_is_stuck(situation, holder)
        if stuck:
            diagnosis.because.append(stuck.message.replace(holder.task.name, holder.seen.task))
            diagnosis.next_step = (
                f"Leave the limit alone: the fault is in the task that holds it. {stuck.fixes[0].text}"
            )
            return diagnosis
    sharing = {situation.task, *(holder.planned for holder in holders)}
    for usage in situation.review.dependencies:
        if _is_spent(usage) and not sharing.isdisjoint(usage.uses):
            diagnosis.protects = usage.budget.resource
            diagnosis.next_step = (
                f"Let it wait, and do not raise {limit}: it keeps {shown(usage.budget.resource)} within its budget."
            )
    return diagnosis


def _why_it_is_stuck(situation: Situation, holder: Other) -> Finding | None:
    if holder.state is State.QUEUED:
        return _first_fault(situation.faults_of(holder.task), ROUTING_FAULTS)
    return _first_fault(situation.faults_of(holder.planned), (*WAIT_FAULTS, "no-triggerer"))


def _is_spent(usage: DependencyUsage) -> bool:
    if usage.connections >= usage.budget.capacity:
        return True
    return usage.budget.rate_limit is not None and usage.processes >= usage.safe_instances


def in_queued(situation: Situation) -> Diagnosis:
    route, evidence = lane_of(situation.task).route, situation.evidence
    if route.makes_pods and (behind := behind_other_pods(situation)):
        return behind
    if route.makes_containers:
        why = (
            f"{route.executor} makes a container for each task, so queues and workers play no part. Nothing shows "
            "whether this one was created or started."
        )
        command = pod_command(evidence) if route.makes_pods else ""
        return unknown(why, "Look at the container's creation and start-up events, and paste them.", command)
    if fault := _first_fault(situation.faults, ROUTING_FAULTS):
        return from_finding(situation, fault)
    if not route.needs_worker:
        return unknown(
            f"{route.executor} should start it at once.",
            "Paste the scheduler's log lines for this task.",
            states_command(evidence),
        )
    if not route.groups:
        return unknown(
            f"It is not known which workers read {route}.",
            "See which queues the live workers read, and import the output.",
            f"{CELERY} inspect active_queues --json",
        )
    return _with_known_workers(situation)


def _with_known_workers(situation: Situation) -> Diagnosis:
    route, workers, evidence = lane_of(situation.task).route, situation.workers, situation.evidence
    names = listing([shown(group.name) for group in route.groups])
    if workers.is_full and (stuck := deadlock(situation, workers)):
        return stuck
    if (fault := situation.faults.get("wait-deadlock")) and not workers.is_known:
        return from_finding(situation, fault)
    if workers.is_full:
        because = [
            f"{workers.used:,.0f} of the {count(route.slots, 'slot')} of {names} are taken, and it needs "
            f"{workers.claim.weight:,}. They are running {_names(workers.holders)}.",
        ]
        step = f"Add a worker that reads {route}. One that reads other queues would not help."
        summary = f"The workers on {route} are full"
        diagnosis = Diagnosis("capacity-full", summary, because, step, more_workers_help=route.is_default)
        add_outlook(diagnosis, situation, workers, State.QUEUED)
        return diagnosis
    always_up = sum(group.min_replicas * group.concurrency for group in route.groups)
    if evidence.queued_at and workers.used + workers.claim.weight > always_up:
        age = (situation.now - evidence.queued_at).total_seconds()
        if age < route.startup:
            why = f"{names} scales up on demand, which takes {span(route.startup)}. It has been queued for {span(age)}."
            return Diagnosis("capacity-full", f"A worker for {route} is probably starting", [why], "Let it wait.")
    room = "nothing shows how busy they are"
    if workers.is_known:
        room = f"only {workers.used:,.0f} of their {count(route.slots, 'slot')} are in use"
    return unknown(
        f"The plan says that {names} reads {route}, and {room}.",
        "Check that those workers are up and still read that queue.",
        f"{CELERY} inspect active_queues --json",
    )


def not_yet_scheduled(situation: Situation) -> Diagnosis:
    evidence, dag = situation.evidence, situation.task.dag
    if fault := _first_fault(situation.faults, ("blocked-upstream", "unknown-executor", "closed-limit", *WAIT_FAULTS)):
        return from_finding(situation, fault)
    if evidence.run_state == "queued" and evidence.scheduler_healthy is not False:
        why = f"Its run is still queued. {shown(dag.dag_id)} may have {count(dag.max_active_runs, 'run')} open."
        if dag.backfill_runs:
            why += f" Its backfill may have {dag.backfill_runs:,} more."
        step = "Find the oldest open run of this DAG, and triage what keeps it open."
        return Diagnosis("limit-full", "Its run waits for max_active_runs", [why], step)
    if evidence.state == "skipped" and (branch := _branch_that_can_skip(situation.task)):
        why = f"It was skipped, so it waits for nothing. {branch.name} can skip it."
        return unknown(why, f"Read the log of {branch.name}, which says what it chose.", states_command(evidence))
    if situation.task.awaits_past is not Past.NOTHING:
        return unknown(
            "It has not been scheduled. It has depends_on_past, so besides its upstream tasks it waits until it has "
            "succeeded in the run before.",
            "Look at this task in the run before. If it failed there, no later run starts it until that is fixed.",
            states_command(evidence),
        )
    return unknown(
        "It has not been scheduled, so it waits on upstream tasks or on earlier runs.",
        "Find the upstream task that has not ended, and triage that.",
        states_command(evidence),
    )


def _branch_that_can_skip(task: TaskNode) -> TaskNode | None:
    for branch in task.dag.branches:
        if any(arm.task is task for arm in branch.arms):
            return branch.task
    return None


def at_work(situation: Situation) -> Diagnosis | None:
    """For an attempt that has started and not ended, and that waits for something other than its own work."""
    task = situation.task
    if fault := _first_fault(situation.faults, ("no-triggerer", *WAIT_FAULTS)):
        if fault.rule != "no-triggerer" or situation.evidence.state == "deferred":
            return from_finding(situation, fault)
    if situation.evidence.state == "deferred" and (full := triggerers_are_full(situation)):
        return full
    if task.wait and (fault := situation.faults.get("blocked-upstream")):
        return from_finding(situation, fault)
    return awaiting_other_work(situation)
