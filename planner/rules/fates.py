"""What a trigger rule makes of upstream tasks that cannot run."""

from functools import cache

from planner.plan.trigger_rules import Decision, Ending, TriggerRule
from planner.rules.finding import Fate

ENDINGS = {
    Fate.NO_RUN: Ending.NONE,
    Fate.NEVER_ENDS: Ending.NONE,
    Fate.FAILED: Ending.FAILED,
    Fate.UPSTREAM_FAILED: Ending.UPSTREAM_FAILED,
    Fate.SKIPPED: Ending.SKIPPED,
}
FATES = {Decision.WAIT: Fate.NEVER_ENDS, Decision.UPSTREAM_FAILED: Fate.UPSTREAM_FAILED, Decision.SKIP: Fate.SKIPPED}


@cache
def obstacles_to(rule: TriggerRule, seen: frozenset[Fate], some_can_run: bool) -> frozenset[Fate]:
    """Those of the blocked parents' fates that keep the rule from being met."""
    ruling_out = {fate for fate in seen if ENDINGS[fate] & (rule.fails_on | rule.skips_on)}
    if rule.waits_for_all and Fate.NEVER_ENDS in seen:
        ruling_out.add(Fate.NEVER_ENDS)
    if ruling_out:
        return frozenset(ruling_out)
    if rule.needs_one and not some_can_run and not any(ENDINGS[fate] & rule.needs_one for fate in seen):
        return seen
    return frozenset()


@cache
def fate_after(rule: TriggerRule, seen: frozenset[Fate], some_succeed: bool) -> Fate | None:
    """What becomes of a task whose blocked parents have these fates. None if it runs."""
    endings = Ending.SUCCESS if some_succeed else Ending.NONE
    for fate in seen:
        endings |= ENDINGS[fate]
    return FATES.get(rule.decide(endings, all_ended=Fate.NEVER_ENDS not in seen))
