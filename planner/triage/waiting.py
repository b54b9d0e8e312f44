"""Boundaries for an attempt that has not started."""

from planner.limits.load import lane_of
from planner.limits.model import Dispatch, Limit
from planner.rules.finding import Finding
from planner.triage.evidence import Neighbour
from planner.triage.situation import Occupancy, Situation
from planner.triage.verdict import CELERY, Diagnosis, pod_command, states_command
from planner.wording import count, listing, shown, span

ADMISSION_FAULTS = ("unknown-executor", "missing-pool", "exceeds-pool", "closed-limit")
ROUTING_FAULTS = ("no-worker", "exceeds-worker")
FIXES_FROM_LOGS = {
    "missing-pool": "Create the pool, or correct the task's pool.",
    "exceeds-pool": "Lower its pool_slots, or raise the pool.",
    "unknown-executor": "Configure the executor that it names.",
}
LIMIT_SIGNALS = ("pool", "max_active_tasks", "max_active_tis_per_dag", "max_active_tis_per_dagrun", "max_active_runs")
KEEPS_ITS_VALUES = (
    " A waiting task instance keeps the pool, slots and queue that it was made with, so a change to "
    "those needs a clear."
)


def from_finding(situation: Situation, finding: Finding) -> Diagnosis:
    root = finding.cause or finding
    is_routing = root.rule in (*ROUTING_FAULTS, "missing-requirement", "no-triggerer")
    summary = "It has no route to a worker" if is_routing else "It can never fit"
    logged = [line for kind, line in situation.signals.items() if kind in (root.rule, "requeued")]
    return Diagnosis(
        "no-route" if is_routing else "never-fits",
        f"It waits on an upstream task. {summary.replace('It ', 'That task ')}" if finding.cause else summary,
        [*dict.fromkeys([finding.message, root.message]), root.consequence, *logged],
        root.fixes[0].text + KEEPS_ITS_VALUES * (root.fixes[0].kind == "task"),
    )


def in_scheduled(situation: Situation) -> Diagnosis:
    signals, task = situation.signals, situation.task
    if rule := next((rule for rule in ADMISSION_FAULTS if rule in situation.faults), None):
        return from_finding(situation, situation.faults[rule])
    if rule := next((rule for rule in FIXES_FROM_LOGS if rule in signals), None):
        return Diagnosis("never-fits", "It can never fit", [signals[rule]], FIXES_FROM_LOGS[rule] + KEEPS_ITS_VALUES)
    for occupancy in situation.occupancies:
        if occupancy.used + situation.weight(occupancy.limit, task.spec.pool_slots) > occupancy.limit.capacity:
            return _full(situation, occupancy)
    has_room = {occupancy.limit.kind for occupancy in situation.occupancies if occupancy.is_known}
    if kind := next(
        (kind for kind in (*LIMIT_SIGNALS, "parallelism") if kind in signals and kind not in has_room), None
    ):
        limit = next(
            (o.limit for o in situation.occupancies if o.limit.kind == kind),
            Limit(kind, task.spec.pool if kind == "pool" else kind, 0),
        )
        return _full(situation, Occupancy(limit, limit.capacity, [], [], False))
    if "requeued" in signals and (routing := _no_route(situation)):
        return routing
    unseen = [str(o.limit) for o in situation.occupancies if not o.is_known]
    if unseen or lane_of(task).pool.status == "unknown":
        why = f"A task in scheduled waits for a limit, and nothing shows how full {listing(unseen or ['its pool'])} is."
        return unknown(why, "Look at how many slots its pool has, and who holds them.", "airflow pools list")
    why = "Every limit has room, so the scheduler has not got to it."
    return unknown(
        why,
        "Check that a scheduler is alive, then paste its log lines for this task.",
        "airflow jobs check --job-type SchedulerJob --allow-multiple --limit 100",
    )


def unknown(why: str, next_step: str, command: str) -> Diagnosis:
    return Diagnosis(
        "not-enough-evidence", "There is not enough evidence yet", [why], next_step, command, more_workers_help=None
    )


def _names(others: list[Neighbour]) -> str:
    return listing(list(dict.fromkeys(f"{other.dag_id}/{other.task_id} ({other.state})" for other in others)), most=5)


def _full(situation: Situation, occupancy: Occupancy) -> Diagnosis:
    limit = occupancy.limit
    is_executor = limit.kind == situation.deployment.parallelism.kind
    because = [situation.signals[limit.kind]] if limit.kind in situation.signals else []
    if occupancy.is_known or occupancy.holders:
        needs = situation.weight(limit, situation.task.spec.pool_slots)
        because.insert(
            0,
            f"{occupancy.used:,.0f} of the {count(limit.capacity, 'slot')} of {limit.title} are taken, and it "
            f"needs {needs:,}.",
        )
    if (start := situation.likely_start(occupancy)) is not None:
        because.append(f"They are held by {_names(occupancy.holders)}.")
        because.append(
            f"It is number {len(occupancy.ahead) + 1:,} in line, and likely to start "
            f"{'in about ' + span(start) if start >= 1 else 'at any moment'}."
        )
    summary = f"The executor is full ({limit})" if is_executor else f"It waits for {limit.title}, which is full"
    diagnosis = Diagnosis(
        "capacity-full" if is_executor else "limit-full",
        summary,
        because,
        f"Let it wait. If this wait is too long too often, raise {limit}.",
    )
    for holder in occupancy.holders[:200]:
        faults = situation.findings_of(situation.node_of(holder)) if holder.state == "queued" else {}
        if stuck := next((faults[rule] for rule in ROUTING_FAULTS if rule in faults), None):
            diagnosis.because.append(stuck.message)
            diagnosis.next_step = f"Mend the task that holds it, and leave the limit alone. {stuck.fixes[0].text}"
            return diagnosis
    sharing = {situation.task, *map(situation.node_of, occupancy.holders)}
    for usage in situation.review.dependencies:
        budget, bucket = usage.spec.max_concurrency, usage.spec.rate_limit
        is_spent = (budget is not None and usage.connections >= budget) or (
            bucket and usage.processes >= usage.safe_instances
        )
        if is_spent and not sharing.isdisjoint(usage.uses):
            diagnosis.protects = usage.spec.name
            diagnosis.next_step = (
                f"Let it wait, and do not raise {limit}: it keeps {shown(usage.spec.name)} within its budget."
            )
    return diagnosis


def _no_route(situation: Situation) -> Diagnosis | None:
    return next(
        (from_finding(situation, situation.faults[rule]) for rule in ROUTING_FAULTS if rule in situation.faults), None
    )


def in_queued(situation: Situation) -> Diagnosis:
    route, evidence = lane_of(situation.task).route, situation.evidence
    if route.dispatch is Dispatch.CONTAINER:
        why = (
            f"{route.executor} makes a container for each task, so queues and workers play no part. Nothing shows "
            "whether this one was created or started."
        )
        command = pod_command(evidence) if "Kubernetes" in route.executor else ""
        return unknown(why, "Look at the container's creation and start-up events, and paste them.", command)
    if diagnosis := _no_route(situation):
        return diagnosis
    if not route.needs_worker:
        return unknown(
            f"{route.executor} should start it at once.",
            "Paste the scheduler's log lines for this task.",
            states_command(evidence),
        )
    if not route.groups:
        why = f"It is not known which workers read {route}."
        return unknown(
            why,
            "See which queues the live workers read, and import the output.",
            f"{CELERY} inspect active_queues --json",
        )
    queues = {other.queue for other in situation.deployment.routes if set(other.groups) & set(route.groups)}
    running = [other for other in evidence.others if other.state == "running" and other.queue in queues]
    ahead = [
        o
        for o in evidence.others
        if o.state == "queued"
        and o.queue == route.queue
        and o.since
        and o.since < (evidence.queued_at or situation.now)
    ]
    workers = Occupancy(Limit("workers", route.queue, route.slots), len(running), running, ahead, True)
    names = listing([shown(group.name) for group in route.groups])
    if len(running) >= route.slots:
        because = [f"{names} can run {count(route.slots, 'task')}, and they are running {_names(running)}."]
        because.append(
            f"It is number {len(ahead) + 1:,} in line, and likely to start in about "
            f"{span(situation.likely_start(workers) or 0)}."
        )
        step = f"Add a worker that reads {route}. One that reads other queues would not help."
        return Diagnosis(
            "capacity-full",
            f"The workers on {route} are full",
            because,
            step,
            more_workers_help=route.queue == situation.deployment.plan.airflow.default_queue,
        )
    age = (situation.now - (evidence.queued_at or situation.now)).total_seconds()
    if (
        evidence.queued_at
        and age < route.startup
        and len(running) >= sum(g.min_replicas * g.concurrency for g in route.groups)
    ):
        because = [
            f"{names} scales up on demand, which takes {span(route.startup)}. It has been queued for {span(age)}."
        ]
        return Diagnosis("capacity-full", f"A worker for {route} is probably starting", because, "Let it wait.")
    room = (
        f"only {len(running):,} of their {count(route.slots, 'slot')} are in use"
        if evidence.others_complete
        else "nothing shows how busy they are"
    )
    return unknown(
        f"The plan says that {names} reads {route}, and {room}.",
        "Check that those workers are up and still read that queue.",
        f"{CELERY} inspect active_queues --json",
    )


def not_yet_scheduled(situation: Situation) -> Diagnosis:
    evidence, dag = situation.evidence, situation.task.dag
    for rule in ("blocked-upstream", "unknown-executor", "closed-limit"):
        if rule in situation.faults:
            return from_finding(situation, situation.faults[rule])
    if evidence.run_state == "queued" and evidence.scheduler_healthy is not False:
        because = [
            f"Its run is still queued. {shown(dag.spec.dag_id)} may have {count(dag.max_active_runs, 'run')} open, "
            "and a backfill has its own cap."
        ]
        return Diagnosis(
            "limit-full",
            "Its run waits for max_active_runs",
            because,
            "Find the oldest open run of this DAG, and triage what keeps it open.",
        )
    return unknown(
        "It has not been scheduled, so it waits on upstream tasks or on earlier runs.",
        "Find the upstream task that has not ended, and triage that.",
        states_command(evidence),
    )
