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
    blocked_upstream,
    closed_limit,
    dependency_overload,
    exceeds_budget,
    exceeds_pool,
    exceeds_worker,
    futile_retry,
    heavy_task_starvation,
    held_by_stuck_task,
    hidden_by_stuck_task,
    logs_lost,
    missing_pool,
    missing_requirement,
    no_triggerer,
    no_worker,
    overloaded,
    queued_timeout,
    rate_limit_overload,
    retry_mismatch,
    run_slots_exhausted,
    scheduler_crowding,
    stranded_capacity,
    unknown_executor,
    unknown_input,
    visibility_timeout,
    wait_deadlock,
)
from planner.rules.assumed_durations import spare_tasks
from planner.rules.context import Context
from planner.rules.finding import SEVERITIES, VERDICTS, Finding, Verdict
from planner.rules.waivers import apply_waivers

# These block a task outright. The others then see which tasks are left.
FAULT_RULES = (
    unknown_executor,
    missing_pool,
    exceeds_pool,
    no_worker,
    exceeds_worker,
    no_triggerer,
    missing_requirement,
    exceeds_budget,
    closed_limit,
)
FOLLOWING_RULES = (
    blocked_upstream,
    run_slots_exhausted,
    held_by_stuck_task,
    hidden_by_stuck_task,
    wait_deadlock,
    heavy_task_starvation,
    queued_timeout,
    visibility_timeout,
    overloaded,
    dependency_overload,
    rate_limit_overload,
    backfill_crowding,
    scheduler_crowding,
    futile_retry,
    retry_mismatch,
    logs_lost,
    stranded_capacity,
    unknown_input,
)
RULES = {module.RULE: module for module in FAULT_RULES + FOLLOWING_RULES}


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
        deciding: dict[TaskNode, Finding] = {}
        for finding in sorted(self.findings, key=lambda f: (VERDICTS.index(f.verdict), bool(f.waiver)))[::-1]:
            if finding.verdict != "ok":
                deciding.update(dict.fromkeys(finding.tasks, finding))
        return deciding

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
    def _unwaived(self) -> dict[TaskNode, Verdict]:
        gravest_last = sorted(self.findings, key=lambda finding: -VERDICTS.index(finding.verdict))
        return {task: f.verdict for f in gravest_last if f.verdict != "ok" and not f.waiver for task in f.tasks}

    def counted_as(self, task: TaskNode) -> str:
        finding = self.deciding.get(task)
        if task.dag.paused or finding is None:
            return "paused" if task.dag.paused else "ok"
        return self._unwaived.get(task, "waived") if finding.waiver else finding.verdict

    def tally(self) -> dict[str, int]:
        """Tasks by verdict. Those of paused DAGs, and those whose findings are all waived, are counted apart."""
        tally: Counter[str] = Counter(self.counted_as(task) for task in self.deciding if not task.dag.paused)
        paused = sum(len(dag.tasks) for dag in self.deployment.dags if dag.paused)
        tally["ok"] = len(self.deployment.tasks) - paused - tally.total()
        return {verdict: tally[verdict] for verdict in VERDICTS} | {"waived": tally["waived"], "paused": paused}


def review(plan: Plan) -> Review:
    context = Context(build(plan))
    context.faults = [finding for rule in FAULT_RULES for finding in rule.check(context)]
    findings = context.faults + [finding for rule in FOLLOWING_RULES for finding in rule.check(context)]
    spare_tasks(findings, context)
    context.deployment.notes += apply_waivers(findings, plan.waivers, RULES, datetime.now(UTC).date())
    for finding in findings:
        if finding.paused or finding.waiver:
            finding.severity = "info"
    rank = {rule: index for index, rule in enumerate(RULES)}

    def cause_then_effects(finding: Finding) -> tuple[int, int, str, int]:
        root = finding.cause or finding
        return SEVERITIES.index(finding.severity), rank[root.rule], root.identity, rank[finding.rule]

    return Review(
        plan, context.deployment, sorted(findings, key=cause_then_effects), context.load, context.dependencies
    )
