"""After a change to the stack: date it, and work out again what history means for the plan as it now is."""

import time

from planner.layers import drift
from planner.layers.branch_rates import learn_branch_rates
from planner.layers.change_times import Comparison, note_changes
from planner.layers.kinds import SourceKind
from planner.layers.layer import Stack
from planner.layers.settle import Settled, stated_parts, with_learnt


def settle_change(stack: Stack, before: Settled, is_edit: bool = False) -> Settled:
    """An edit has loaded only some DAGs, so the rules cannot be run for it.

    Nothing is lost by that: whatever an edit blocks is newer than every attempt.
    """
    stated = stated_parts(stack)
    note_changes(stack, Comparison(before.stated, stated.parts, before.only_in_history, is_edit), time.time())
    history = stack.latest(SourceKind.HISTORY)
    if history and history.evidence:
        learn_branch_rates(history, stated.parts)
        drift.learn_places(stack, history, stated.parts)
        if not is_edit:
            drift.find_blockages(history, with_learnt(stack, stated).plan())
        drift.learn_running(stack, history, stated.parts)
    return with_learnt(stack, stated)
