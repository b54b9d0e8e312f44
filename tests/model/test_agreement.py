"""The rules, the forecast and triage are asked about the same random deployments, and must give one answer."""

import os
from datetime import UTC, datetime
from math import inf
from random import Random

import pytest

from planner.plan.assets import assets_in
from planner.plan.read import validate
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from tests.helpers import dag, document, task
from tests.model.deployments import EXECUTORS, START, Trace, deployment, linked_deployment, moment, state_at

SEEDS = range(int(os.environ.get("AGREEMENT_SEEDS", 2 * len(EXECUTORS))))
TIMES = ("scheduled_at", "queued_at", "started_at", "ended_at")
QUIET = 8  # Seconds without a change of state, so that no instance is between two states.


@pytest.mark.parametrize("seed", SEEDS)
def test_on_which_tasks_can_never_run(seed):
    trace = Trace(deployment(seed, with_faults=True))
    for verdict in trace.review.verdicts:
        attempts, node = trace.of(verdict.task), trace.tasks[verdict.task]
        succeeded = [attempt for attempt in attempts if attempt["state"] == "success"]
        is_blocked = verdict.verdict == "blocked"
        if attempts and verdict.verdict != "at-risk":  # One that is at risk may or may not get its turn.
            assert is_blocked == (not succeeded), verdict
        if not attempts or not node.lane:
            continue
        first = min(attempts, key=lambda attempt: (attempt["started_at"] is None, attempt["queued_at"] is None))
        state = "scheduled" if first["queued_at"] is None else "queued"
        if node.defers and first["started_at"]:
            state = "deferred"
        evidence = {"dag_id": first["dag_id"], "task_id": first["task_id"], "run_id": "r", "state": state}
        report = diagnose(trace.plan, identified(evidence))
        meets_it_later = any(line.startswith("Once it is admitted") for line in report.because)
        assert is_blocked == (report.boundary in ("never-fits", "no-route") or meets_it_later), (verdict, report)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_how_many_instances_run_at_once(seed):
    plan = deployment(seed, with_faults=False)
    # Alone and with work to spare, a task reaches its ceiling.
    busy = plan.dags[0]
    busy.tasks = busy.tasks[:1]
    busy.schedule, busy.triggered_at = None, [datetime.fromtimestamp(START, UTC)] * 9
    plan.dags, plan.backfills = [busy], []
    trace = Trace(plan)
    (verdict,) = trace.review.verdicts
    now = START + 100
    states = [state_at(attempt, now) for attempt in trace.attempts]
    assert sum(state is not None and state[0] == "running" for state in states) == verdict.max_concurrent
    waiting = [own for own, state in zip(trace.attempts, states, strict=True) if state and state[0] != "running"]
    queued = [own for own in waiting if state_at(own, now)[0] == "queued"]
    if queued:
        assert verdict.binding_limit.startswith("workers on")
        assert verdict.binding_limit in trace.triage(queued[0], now).summary
    elif waiting:
        assert trace.triage(waiting[0], now).boundary in ("limit-full", "capacity-full")


@pytest.mark.parametrize("seed", SEEDS)
def test_on_why_an_attempt_waits_and_when_it_starts(seed):
    trace = Trace(deployment(seed, with_faults=False))
    changes = [attempt[key] for attempt in trace.attempts for key in TIMES]
    questions = []
    for attempt in trace.attempts:
        for begin, end in (("scheduled_at", "queued_at"), ("queued_at", "started_at")):
            now = attempt[begin] + 3 * QUIET
            if attempt[end] > now and all(abs(change - now) > QUIET for change in changes) and _is_settled(trace, now):
                questions.append((attempt, now))
    for attempt, now in Random(seed).sample(questions, min(len(questions), 2)):
        report = trace.triage(attempt, now)
        assert report.boundary in ("limit-full", "capacity-full")
        assert report.starts_in_s == pytest.approx(attempt["started_at"] - now, abs=30), (attempt, now - START)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_waits_triggers_and_assets(seed):
    trace = Trace(linked_deployment(seed))
    for verdict in trace.review.verdicts:
        attempts, node = trace.of(verdict.task), trace.tasks[verdict.task]
        succeeded = [attempt for attempt in attempts if attempt["state"] == "success"]
        if verdict.verdict == "blocked":
            # The rules take a task with workers to start. If it fails in `queued`, what is behind it may go on.
            follows_it = trace.review.deciding[node].rule == "blocked-upstream"
            assert not succeeded or (follows_it and _a_task_with_workers_failed_in_queued(trace)), verdict
            if not node.dag.paused:
                _check_triage_of_blocked_task(trace, node, attempts)
        elif verdict.verdict == "ok" and not _has_no_run_while_paused(node.dag, trace.review.deployment):
            assert succeeded, verdict


def _a_task_with_workers_failed_in_queued(trace):
    never_started = [attempt for attempt in trace.attempts if attempt["started_at"] is None]
    failed = [trace.tasks[attempt["task"]] for attempt in never_started if attempt["state"] == "failed"]
    return any(task.lane and not task.lane.route.is_unserved for task in failed)


def _has_no_run_while_paused(dag, model):
    """A DAG that only a paused one triggers is not at fault. Nor is one that it starts in turn."""
    starters = [task for task, triggered in model.triggered.items() if triggered is dag]
    if dag.arrivals.assets:
        starters += [task for asset in assets_in(dag.arrivals.assets) for task in model.producers[asset]]
    return dag.paused or any(_has_no_run_while_paused(task.dag, model) for task in starters)


def _check_triage_of_blocked_task(trace, node, attempts):
    state = "none"
    if attempts:
        state = state_at(attempts[0] | {"ended_at": None}, inf)[0]
    if state == "running" and node.frees_slots:
        state = "deferred" if node.defers else "up_for_reschedule"
    evidence = {"dag_id": node.dag.dag_id, "task_id": node.task_id, "run_id": "r", "state": state}
    report = diagnose(trace.plan, identified(evidence))
    faults = [finding for finding in trace.review.findings if finding.verdict == "blocked" and node in finding.tasks]
    assert any(fault.message in line for fault in faults for line in report.because), (node.name, state, report)
    assert "Let it wait" not in report.next_step


def _is_settled(trace, now):
    """Evidence shows neither runs that wait to start nor those of a backfill that are done, so there are none."""
    runs = {}
    for attempt in trace.attempts:
        runs.setdefault(attempt["run_id"], []).append(attempt)
    for run_id, attempts in runs.items():
        due = START + trace.tables.runs[int(run_id.rpartition("__")[2])].due
        if run_id.startswith("backfill"):
            if max(attempt["ended_at"] for attempt in attempts) < now:
                return False
        elif due < now < min(attempt["scheduled_at"] for attempt in attempts):
            return False
    return True


def test_behind_a_backfill_triage_gives_the_forecasts_wait():
    plan = validate(
        document(
            dag("sales", task("load", pool="warehouse", duration="10m"), schedule="0 12 * * *"),
            dag("report", task("build", pool="warehouse", duration="5m"), schedule="3 0 * * *"),
            pools={"warehouse": 2},
            version="3.1",
            backfills=[{"dag_id": "sales", "runs": 18, "max_active_runs": 6}],
        )
    )
    trace = Trace(plan)
    (attempt,) = trace.of("report/build")
    report = trace.triage(attempt, START + 200)
    assert (report.place_in_line, report.starts_in_s) == (
        17,
        pytest.approx(attempt["started_at"] - START - 200, abs=30),
    )
    assert "likely to start in about 1h27m" in " ".join(report.because)


def test_an_edge_worker_is_full_by_pool_slots():
    plan = document(
        dag("d", task("heavy", pool_slots=2, map_count=5, duration="10m")),
        workers=[{"name": "edge", "concurrency": 4}],
        executors=["EdgeExecutor"],
    )
    running = {"dag_id": "d", "task_id": "heavy", "state": "running", "since": moment(START - 60)}
    evidence = {"dag_id": "d", "task_id": "heavy", "run_id": "r", "state": "queued", "observed_at": moment(START)}
    report = diagnose(validate(plan), identified(evidence | {"others": [running] * 2, "others_complete": True}))
    assert (report.boundary, report.place_in_line, report.starts_in_s) == ("capacity-full", 1, 540)
