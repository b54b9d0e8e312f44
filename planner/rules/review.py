"""Run every rule over a plan, and give each task its verdict."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from planner.limits.build import build
from planner.limits.ceiling import ceilings
from planner.limits.load import Load
from planner.limits.model import Deployment, TaskNode
from planner.plan.schema import Plan
from planner.rules import (
    blocked_upstream,
    closed_limit,
    exceeds_pool,
    exceeds_worker,
    held_by_stuck_task,
    missing_pool,
    no_worker,
    run_slots_exhausted,
    unknown_executor,
    unknown_input,
)
from planner.rules.context import Context
from planner.rules.finding import SEVERITIES, VERDICTS, Finding, Verdict

# These block a task outright. The others then see which tasks are left.
FAULT_RULES = (unknown_executor, missing_pool, exceeds_pool, no_worker, exceeds_worker, closed_limit)
FOLLOWING_RULES = (blocked_upstream, run_slots_exhausted, held_by_stuck_task, unknown_input)
RULES = {module.RULE: module for module in FAULT_RULES + FOLLOWING_RULES}


class TaskVerdict(NamedTuple):
    task: str
    verdict: Verdict
    max_concurrent: int
    binding_limit: str


@dataclass
class Review:
    deployment: Deployment
    findings: list[Finding]
    load: Load

    @cached_property
    def deciding(self) -> dict[TaskNode, Finding]:
        """For each flagged task, the finding that sets its verdict."""
        deciding: dict[TaskNode, Finding] = {}
        for finding in sorted(self.findings, key=lambda finding: VERDICTS.index(finding.verdict))[::-1]:
            if finding.verdict != "ok":
                deciding.update(dict.fromkeys(finding.tasks, finding))
        return deciding

    @cached_property
    def verdicts(self) -> list[TaskVerdict]:
        verdicts = []
        for task, link in zip(self.deployment.tasks, ceilings(self.deployment), strict=True):
            finding = self.deciding.get(task)
            if finding and finding.verdict == "blocked":
                verdicts.append(TaskVerdict(task.name, "blocked", 0, finding.subject))
            else:
                verdict = finding.verdict if finding else "ok"
                verdicts.append(TaskVerdict(task.name, verdict, int(link.allows), link.limit))
        return verdicts

    def tally(self) -> dict[str, int]:
        """Tasks by verdict. Those of paused DAGs are counted apart."""
        tally = Counter(finding.verdict for task, finding in self.deciding.items() if not task.dag.spec.paused)
        paused = sum(len(dag.tasks) for dag in self.deployment.dags if dag.spec.paused)
        tally["ok"] = len(self.deployment.tasks) - paused - tally.total()
        return {verdict: tally[verdict] for verdict in VERDICTS} | {"paused": paused}


def review(plan: Plan) -> Review:
    context = Context(build(plan))
    context.faults = [finding for rule in FAULT_RULES for finding in rule.check(context)]
    findings = context.faults + [finding for rule in FOLLOWING_RULES for finding in rule.check(context)]
    for finding in findings:
        if finding.paused:
            finding.severity = "info"
    rank = {rule: index for index, rule in enumerate(RULES)}

    def cause_then_effects(finding: Finding) -> tuple[int, int, str, int]:
        root = finding.cause or finding
        return SEVERITIES.index(root.severity), rank[root.rule], root.identity, rank[finding.rule]

    return Review(context.deployment, sorted(findings, key=cause_then_effects), context.load)
