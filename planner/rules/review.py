"""Run every rule over a plan, and give each task its verdict."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from planner.limits.build import build
from planner.limits.ceiling import binding_ceilings
from planner.limits.dependencies import DependencyUsage
from planner.limits.load import Load
from planner.limits.model import Deployment, TaskNode
from planner.plan.schema import Plan
from planner.rules import (
    backfill_crowding,
    blocked_arm,
    blocked_upstream,
    certain_deadlock,
    closed_limit,
    dependency_overload,
    drift,
    exceeds_budget,
    exceeds_pool,
    exceeds_worker,
    futile_retry,
    heavy_task_starvation,
    held_by_stuck_task,
    hidden_by_stuck_task,
    hopeless_wait,
    import_error,
    logs_lost,
    missing_pool,
    missing_requirement,
    never_triggered,
    no_triggerer,
    no_worker,
    overloaded,
    queued_timeout,
    rate_limit_overload,
    retry_mismatch,
    run_slots_exhausted,
    scheduler_crowding,
    stranded_capacity,
    times_out,
    triggerer_overload,
    unknown_executor,
    unknown_input,
    visibility_timeout,
    wait_circles,
    wait_deadlock,
    wrong_team,
)
from planner.rules.assumed_durations import drop_assumed_verdicts
from planner.rules.context import Context
from planner.rules.finding import SEVERITIES, VERDICTS, Finding, Verdict
from planner.rules.waivers import apply_waivers

# These block a task outright. The others then see which tasks are left.
FAULT_RULES = (
    unknown_executor,
    missing_pool,
    wrong_team,
    exceeds_pool,
    no_worker,
    exceeds_worker,
    no_triggerer,
    missing_requirement,
    exceeds_budget,
    closed_limit,
    hopeless_wait,
)
FOLLOWING_RULES = (
    import_error,
    never_triggered,
    blocked_upstream,
    blocked_arm,
    run_slots_exhausted,
    held_by_stuck_task,
    hidden_by_stuck_task,
    wait_deadlock,
    times_out,
    heavy_task_starvation,
    queued_timeout,
    visibility_timeout,
    overloaded,
    triggerer_overload,
    dependency_overload,
    rate_limit_overload,
    backfill_crowding,
    scheduler_crowding,
    futile_retry,
    retry_mismatch,
    logs_lost,
    stranded_capacity,
    drift,
    unknown_input,
)
RULES = {module.RULE: module for module in FAULT_RULES + FOLLOWING_RULES}
RULE_ORDER = {rule: index for index, rule in enumerate(RULES)}


class TaskVerdict(NamedTuple):
    task: str
    verdict: Verdict
    max_concurrent: int
    binding_limit: str


@dataclass
class Review:
    plan: Plan  # For what changes it or names it. What it means is in the deployment.
    deployment: Deployment
    findings: list[Finding]
    load: Load
    dependencies: list[DependencyUsage]

    @cached_property
    def deciding(self) -> dict[TaskNode, Finding]:
        """For each flagged task, the finding that sets its verdict."""
        return _most_severe(self.findings)

    @cached_property
    def verdicts(self) -> list[TaskVerdict]:
        verdicts = []
        for task, ceiling in zip(self.deployment.tasks, binding_ceilings(self.deployment), strict=True):
            finding = self.deciding.get(task)
            if finding and finding.verdict == "blocked":
                verdicts.append(TaskVerdict(task.name, "blocked", 0, finding.subject))
            else:
                verdict = finding.verdict if finding else "ok"
                verdicts.append(TaskVerdict(task.name, verdict, int(ceiling.allows), ceiling.limit))
        return verdicts

    @cached_property
    def _deciding_unwaived(self) -> dict[TaskNode, Finding]:
        return _most_severe([finding for finding in self.findings if not finding.waiver])

    def counted_as(self, task: TaskNode) -> str:
        """Its verdict once waived findings are left out, or `paused` or `waived`."""
        if task.dag.paused:
            return "paused"
        finding = self.deciding.get(task)
        if finding is None:
            return "ok"
        if finding.waiver:
            finding = self._deciding_unwaived.get(task)
        if finding is None:
            return "waived"
        return finding.verdict

    def tally(self) -> dict[str, int]:
        """Tasks by verdict. Those of paused DAGs, and those whose findings are all waived, are counted apart."""
        tally: Counter[str] = Counter(self.counted_as(task) for task in self.deciding if not task.dag.paused)
        paused = sum(len(dag.tasks) for dag in self.deployment.dags if dag.paused)
        tally["ok"] = len(self.deployment.tasks) - paused - tally.total()
        return {verdict: tally[verdict] for verdict in VERDICTS} | {"waived": tally["waived"], "paused": paused}


def _most_severe(findings: list[Finding]) -> dict[TaskNode, Finding]:
    """For each flagged task, its finding with the worst verdict. Of those, the first that is not waived."""
    worst_first = sorted(findings, key=lambda finding: (VERDICTS.index(finding.verdict), bool(finding.waiver)))
    by_task: dict[TaskNode, Finding] = {}
    for finding in reversed(worst_first):
        if finding.verdict != "ok":
            by_task.update(dict.fromkeys(finding.tasks, finding))
    return by_task


def find_faults(context: Context) -> list[Finding]:
    faults: list[Finding] = []
    for rule in FAULT_RULES:
        faults += rule.check(context)
    return drift.believe_what_ran(faults)


def _with_unstarted_dags(context: Context, faults: list[Finding]) -> Context:
    """A DAG that never starts strands what waits for it, which may be the only producer of another asset."""
    starts = never_triggered.Starts(context.deployment, only_certain=True)
    while True:
        starts.stop_blocked(context.stranding)
        if not starts.spread():
            return context
        context = context.with_faults([*faults, *drift.believe_what_ran(list(never_triggered.blocked_dags(starts)))])


def _with_faults_between_dags(context: Context) -> Context:
    """These faults depend on which tasks the others leave able to run."""
    faults = context.faults
    context = _with_unstarted_dags(context, faults)
    if not context.deployment.awaited:
        return context
    # Circles come last, since a task that fails in another deadlock can break one.
    for find in (certain_deadlock.check, wait_circles.certain_circles):
        deadlocks = drift.believe_what_ran(list(find(context)))
        if deadlocks:
            faults = [*faults, *deadlocks]
            context = _with_unstarted_dags(context.with_faults(faults), faults)
    return context


def review(plan: Plan) -> Review:
    context = Context(build(plan))
    context.faults = find_faults(context)
    context = _with_faults_between_dags(context)
    findings = list(context.faults)
    for rule in FOLLOWING_RULES:
        findings += rule.check(context)
    drop_assumed_verdicts(findings, context)
    context.add_stranded_tasks([fault for fault in context.faults if fault.waits_in_vain and not fault.fate])
    context.deployment.notes += apply_waivers(findings, plan.waivers, RULES, datetime.now(UTC).date())
    for finding in findings:
        if finding.is_set_aside:
            finding.severity = "info"
    findings.sort(key=_cause_then_effects)
    return Review(plan, context.deployment, findings, context.load, context.dependencies)


def _cause_then_effects(finding: Finding) -> tuple[int, int, str, int]:
    root = finding.cause or finding
    return SEVERITIES.index(finding.severity), RULE_ORDER[root.rule], root.identity, RULE_ORDER[finding.rule]
