"""The chain of limits of a task that can never run."""

from planner.limits.ceiling import Ceiling, chain
from planner.limits.model import Deployment, TaskNode
from planner.rules.context import Context
from planner.rules.review import FAULT_RULES


def blocked_chain(task: TaskNode, deployment: Deployment, cause: str) -> list[Ceiling]:
    """`cause` is the subject of the finding that blocks it. The deployment need hold no other task."""
    ceilings = chain(task)
    context = Context(deployment)
    faults = [finding for rule in FAULT_RULES for finding in rule.check(context) if finding.subject == cause]
    blocking = {fault.limit for fault in faults if fault.limit}
    for limit, ceiling in ceilings.items():
        if limit in blocking:
            if ceiling.allows:  # There is room, but not of the kind that the task needs.
                ceiling.arithmetic += f"; ruled out by {cause}"
            ceiling.allows, ceiling.known, ceiling.blocks = 0, True, True
            return list(ceilings.values())
    return [
        Ceiling("Cause", cause, 0, "it cannot run, whatever the limits below allow", blocks=True),
        *ceilings.values(),
    ]
