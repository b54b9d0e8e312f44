"""The chain of limits of a task that can never run."""

from planner.limits.ceiling import Ceiling, chain
from planner.limits.model import Deployment, TaskNode
from planner.rules.context import Context
from planner.rules.review import find_faults


def blocked_chain(task: TaskNode, deployment: Deployment, cause: str) -> list[Ceiling]:
    """`cause` is the subject of the finding that blocks it. The deployment need hold no other task."""
    ceilings = chain(task)
    blocking = {fault.limit for fault in find_faults(Context(deployment)) if fault.subject == cause}
    for limit, ceiling in ceilings.items():
        if limit in blocking:
            if ceiling.allows:  # There is room, but not of the kind that the task needs.
                ceiling.arithmetic += f"; ruled out by {cause}"
            ceiling.allows = 0
            ceiling.known = True
            ceiling.blocks = True
            return list(ceilings.values())
    outside_cause = Ceiling("Cause", cause, 0, "it cannot run, whatever the limits below allow", blocks=True)
    return [outside_cause, *ceilings.values()]
