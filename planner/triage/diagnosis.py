"""From one attempt's evidence to the one boundary at which it waits."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from planner.limits.limit import Status
from planner.plan.schema import Plan
from planner.triage import waiting
from planner.triage.evidence import Evidence
from planner.triage.situation import Situation
from planner.triage.verdict import (
    SCHEDULER_CHECK,
    Diagnosis,
    Report,
    Subscription,
    before_clearing,
    pod_command,
    states_command,
)
from planner.triage.waiting import ADMISSION_FAULTS, ROUTING_FAULTS, unknown
from planner.wording import listing, near_match, shown

MOST_SUBSCRIPTIONS = 100
# For each sign that a start failed: what went wrong, and the correction.
START_FAILURES = {
    "no-node": (
        "The cluster has no room for its pod",
        "Lower the pod's requests, or add a node or quota that fits it.",
    ),
    "image": ("Its container's image cannot be pulled", "Correct the image's name or tag, or the pull secret."),
    "container": (
        "Its container failed to start or was killed",
        "Fix what the container's events name: a mount, a secret or its memory.",
    ),
    "code": (
        "The worker does not have the DAG's code",
        "Give that worker the same DAG files or bundle as the scheduler.",
    ),
    "provider": (
        "The worker lacks a package or provider",
        "Install it in that worker's image, or use a queue whose workers have it.",
    ),
    "environment": (
        "The worker lacks a connection, a variable or a valid token",
        "Give that worker the same secrets and settings as the others.",
    ),
    "broker": ("The scheduler could not hand it to the broker", "Restore the scheduler's connection to the broker."),
    "lost": ("Its worker died or lost it", "Find out why that worker stopped: its memory, an eviction or a restart."),
}


def diagnose(plan: Plan, evidence: Evidence) -> Report:
    situation = Situation(plan, evidence)
    diagnosis, lane, kept = _boundary(situation), situation.task.lane, situation.reading.kept_text()
    groups = situation.deployment.groups[:MOST_SUBSCRIPTIONS]
    return Report(
        **vars(diagnosis),
        attempt=evidence.title,
        ruled_out=[text for boundary, text in _ruled_out(situation) if boundary != diagnosis.boundary],
        before_clearing=before_clearing(evidence, in_container=lane is not None and lane.route.makes_containers),
        subscriptions=[Subscription(group.name, group.queues) for group in groups],
        lines=situation.reading.lines,
        evidence=replace(evidence, messages=kept["messages"], events=kept["events"]),
    )


def _boundary(situation: Situation) -> Diagnosis:
    evidence = situation.evidence
    if contradiction := next(_contradictions(situation), None):
        diagnosis = unknown(
            contradiction,
            "Read this attempt's state again, and check that the plan is up to date.",
            states_command(evidence),
        )
        diagnosis.summary = "The evidence contradicts itself"
        return diagnosis
    if evidence.state not in ("success", "running", "scheduled", "none") and (failure := _failed_to_start(situation)):
        return failure
    if evidence.has_started or (situation.task.lane is None and evidence.state is None):
        return _ran(situation)
    # A paused DAG or a dead scheduler does not hold back what is already with the executor.
    state = _state(evidence)
    if state not in ("queued", "failed") and (stopped := _nothing_is_scheduled(situation)):
        return stopped
    if not (situation.is_in_plan or evidence.pool or evidence.queue or situation.signals):
        near = near_match(evidence.task, situation.nodes.keys() - {evidence.task})
        return unknown(
            f"The plan has no task {evidence.task}." + (f" Did you mean {near}?" if near else ""),
            "Check its name, or state its pool and queue.",
            states_command(evidence),
        )
    if state in ("none", "upstream_failed", "skipped") or situation.task.lane is None:
        diagnosis = waiting.not_yet_scheduled(situation)
        if diagnosis.boundary == "not-enough-evidence":
            diagnosis.because += [f"Once it is scheduled: {fault.message}" for fault in situation.faults.values()]
        return diagnosis
    if state == "scheduled":
        diagnosis = waiting.in_scheduled(situation)
        if diagnosis.boundary not in ("never-fits", "no-route"):
            diagnosis.because += [f"Once it is admitted: {fault.message}" for fault in situation.faults.values()]
        return diagnosis
    if state in ("queued", "failed", "up_for_retry"):
        diagnosis = waiting.in_queued(situation)
        if diagnosis.boundary == "not-enough-evidence":
            diagnosis.because += [f"Once it starts: {fault.message}" for fault in situation.faults.values()]
            return _scheduler_down(situation) or diagnosis
        return diagnosis
    if fault := next(iter(situation.faults.values()), None):
        return waiting.from_finding(situation, fault)
    return unknown(
        "Its state is not known, and the plan shows no fault in it.",
        "Read its state: scheduled waits for a limit, queued for a worker.",
        states_command(evidence),
    )


def _state(evidence: Evidence) -> str | None:
    if evidence.state:
        return evidence.state
    if evidence.queued_at:
        return "queued"
    return "scheduled" if evidence.scheduled_at else None


def _contradictions(situation: Situation) -> Iterator[str]:
    evidence, signals = situation.evidence, situation.signals
    started, queued = evidence.started_at, evidence.queued_at
    if evidence.state in ("scheduled", "queued") and started and queued and started > queued and not evidence.ended_at:
        yield f"It is {evidence.state}, yet it started after it was queued. It may be running."
    if evidence.state == "queued" and "running" in signals:
        yield f"It is queued, yet a worker reports that it ran: {signals['running']}"
    if started and evidence.ended_at and evidence.ended_at < started and evidence.state in ("success", "failed"):
        yield "It ended before it started."
    fault = next(
        (situation.faults[rule] for rule in ("missing-pool", "exceeds-pool") if rule in situation.faults), None
    )
    if evidence.state == "queued" and fault:
        yield f"Airflow admitted it, yet by the plan it cannot be: {fault.message}"
    if evidence.pool_exists is False and evidence.pool_total is not None:
        yield "Its pool is said not to exist, and also to have a size."
    if evidence.scheduler_healthy and "scheduler-down" in signals:
        yield "The scheduler is said to be healthy, and also not to be running."


def _failed_to_start(situation: Situation) -> Diagnosis | None:
    lane = situation.task.lane
    for kind, (summary, correction) in START_FAILURES.items():
        if kind in situation.signals:
            command = pod_command(situation.evidence) if lane and lane.route.makes_pods else ""
            return Diagnosis("start-failed", summary, [situation.signals[kind]], correction, command)
    finding = situation.faults.get("missing-requirement")
    if finding and situation.evidence.state in ("failed", "up_for_retry"):
        return Diagnosis("start-failed", "Its workers lack what it requires", [finding.message], finding.fixes[0].text)
    return None


def _ran(situation: Situation) -> Diagnosis:
    evidence = situation.evidence
    if situation.task.lane is None:
        return Diagnosis("ran", "It is an empty task, which has no log", ["It needs no slot or worker."], "Do nothing.")
    if evidence.state in ("running", "deferred", "up_for_reschedule") and (held_up := waiting.at_work(situation)):
        return held_up
    if evidence.state == "awaiting_input":
        because = ["It holds no pool slot or worker meanwhile, but it counts toward its task's caps."]
        return Diagnosis("ran", "It did start, and waits for a person's input", because, "Answer it in Airflow.")
    where = f" on {evidence.hostname}" if evidence.hostname else ""
    when = f" at {evidence.started_at:%Y-%m-%d %H:%M:%S} UTC" if evidence.started_at else ""
    because = [f"It started{where}{when}, and its state is {evidence.state or 'not stated'}."]
    if evidence.log in ("unreachable", "empty") or "log-fetch" in situation.signals:
        because += [
            situation.signals.get("log-fetch", f"Its log is {evidence.log}."),
            "An empty log panel proves nothing about execution.",
        ]
        step = (
            "Leave the task alone, and fix log access: remote logging, or port 8793 and the same secret_key "
            "on that worker."
        )
        return Diagnosis("ran", "It did run; only its log cannot be fetched", because, step)
    return Diagnosis("ran", "It did start, so it is not waiting for capacity", because, "Read its log.")


def _scheduler_down(situation: Situation) -> Diagnosis | None:
    if situation.evidence.scheduler_healthy is False or "scheduler-down" in situation.signals:
        because = [situation.signals.get("scheduler-down", "Airflow reports no recent heartbeat from a scheduler.")]
        step = "Bring the scheduler back. It takes up waiting tasks by itself, so clear nothing."
        return Diagnosis("scheduler-down", "The scheduler is down", because, step, SCHEDULER_CHECK)
    return None


def _nothing_is_scheduled(situation: Situation) -> Diagnosis | None:
    dag = situation.task.dag
    if not dag.paused:
        return _scheduler_down(situation)
    because = [
        f"{shown(dag.dag_id)} is paused{'' if situation.evidence.dag_paused else ', by the plan'}, so nothing in it "
        "is scheduled or queued."
    ]
    because += [f"Once it is unpaused: {fault.message}" for fault in situation.faults.values()]
    command = shlex.join(["airflow", "dags", "unpause", "--", dag.dag_id])
    return Diagnosis(
        "dag-paused", "Its DAG is paused", because, "Find out why it was paused, then unpause it.", command
    )


def _ruled_out(situation: Situation) -> Iterator[tuple[str, str]]:
    """Only what the evidence shows. What is merely not mentioned is not ruled out."""
    evidence, lane = situation.evidence, situation.task.lane
    if evidence.scheduler_healthy:
        yield "scheduler-down", "The scheduler is alive."
    if evidence.dag_paused is False:
        yield "dag-paused", "The DAG is not paused."
    if lane is None:
        return
    if evidence.state == "queued" or evidence.has_started:
        yield "", "Pools and concurrency limits: it was admitted past them."
    elif evidence.state == "scheduled":
        yield "", "Workers: it has not been sent to one yet."
        if roomy := [str(own.limit) for own in situation.occupancies if own.is_known and not own.is_full]:
            yield "", f"There is room in {listing(roomy, most=5)}."
    is_known = situation.is_in_plan or (evidence.pool and evidence.queue)
    if (
        is_known
        and lane.pool.status is Status.KNOWN
        and situation.faults.keys().isdisjoint((*ADMISSION_FAULTS, *waiting.WAIT_FAULTS, "blocked-upstream"))
    ):
        yield "never-fits", f"It fits {lane.pool}."
    if is_known and lane.route.groups and situation.faults.keys().isdisjoint(ROUTING_FAULTS):
        yield (
            "no-route",
            f"By the plan, {listing([shown(group.name) for group in lane.route.groups])} reads {lane.route}.",
        )
