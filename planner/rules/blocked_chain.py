"""The chain of limits of a task that can never run."""

from dataclasses import replace

from planner.limits.ceiling import Link, chain, link_name
from planner.limits.model import Deployment, TaskNode
from planner.rules.context import Context
from planner.rules.review import FAULT_RULES


def blocked_chain(task: TaskNode, deployment: Deployment, cause: str) -> list[Link]:
    """`cause` is the subject of the finding that blocks it. The deployment need hold no other task."""
    links = chain(task, deployment)
    context = Context(deployment)
    faults = [finding for rule in FAULT_RULES for finding in rule.check(context) if finding.subject == cause]
    blocking = {link_name(fault.limit) for fault in faults if fault.limit}
    for position, link in enumerate(links):
        if link.limit in blocking:
            arithmetic = link.arithmetic
            if link.allows:  # There is room, but not of the kind that the task needs.
                arithmetic += f"; ruled out by {cause}"
            links[position] = replace(link, allows=0, arithmetic=arithmetic, known=True, blocks=True)
            return links
    return [Link("Cause", cause, 0, "it cannot run, whatever the limits below allow", blocks=True), *links]
