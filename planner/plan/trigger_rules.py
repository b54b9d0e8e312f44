"""Airflow's trigger rules. The plan's schema, the rules and the forecast all read this one table."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag


class Ending(IntFlag):
    """How a task ended. Several together are the endings seen among a task's upstream tasks."""

    NONE = 0
    SUCCESS = 1
    FAILED = 2
    UPSTREAM_FAILED = 4
    SKIPPED = 8


ANY_FAILURE = Ending.FAILED | Ending.UPSTREAM_FAILED
ANY_ENDING = Ending.SUCCESS | ANY_FAILURE | Ending.SKIPPED


class Decision(IntEnum):
    """What the scheduler does with a task, given what has become of its upstream tasks."""

    WAIT = 0
    RUN = 1
    UPSTREAM_FAILED = 2
    SKIP = 3


@dataclass(frozen=True, eq=False)
class TriggerRule:
    name: str
    fails_on: Ending = Ending.NONE  # One upstream task that ends so makes it upstream_failed at once.
    skips_on: Ending = Ending.NONE  # One that ends so makes it skipped at once.
    needs_one: Ending = Ending.NONE  # At least one must end so.
    starts_early: bool = False  # It starts as soon as that one has, whatever the others do.
    fails_if_unmet: bool = False  # If none does and one has failed, it is upstream_failed and not skipped.
    ignores_upstream: bool = False
    is_for_teardowns: bool = False  # Such a task is not skipped by a branch, and does not decide how its run ends.

    def decide(self, seen: Ending, all_ended: bool) -> Decision:
        if self.ignores_upstream:
            return Decision.RUN
        if seen & self.fails_on:
            return Decision.UPSTREAM_FAILED
        if seen & self.skips_on:
            return Decision.SKIP
        if self.starts_early and seen & self.needs_one:
            return Decision.RUN
        if not all_ended:
            return Decision.WAIT
        if not self.needs_one or seen & self.needs_one:
            return Decision.RUN
        if self.fails_if_unmet and seen & ANY_FAILURE:
            return Decision.UPSTREAM_FAILED
        return Decision.SKIP

    @property
    def waits_for_all(self) -> bool:
        return not (self.starts_early or self.ignores_upstream)

    @property
    def is_met_by_success(self) -> bool:
        return self.decide(Ending.SUCCESS, all_ended=True) is Decision.RUN

    @property
    def minds_endings(self) -> bool:
        """Whether it matters how the upstream tasks end, and not only that they do."""
        return bool(self.fails_on | self.skips_on | self.needs_one)


_RULES = (
    TriggerRule("all_success", fails_on=ANY_FAILURE, skips_on=Ending.SKIPPED),
    TriggerRule("all_failed", skips_on=Ending.SUCCESS | Ending.SKIPPED),
    TriggerRule("all_done"),
    TriggerRule("all_done_min_one_success", skips_on=Ending.SKIPPED, needs_one=Ending.SUCCESS, fails_if_unmet=True),
    TriggerRule("all_done_setup_success", is_for_teardowns=True),  # A plan does not say which tasks are setups.
    TriggerRule("all_skipped", skips_on=Ending.SUCCESS | ANY_FAILURE),
    TriggerRule("one_success", needs_one=Ending.SUCCESS, starts_early=True, fails_if_unmet=True),
    TriggerRule("one_failed", needs_one=ANY_FAILURE, starts_early=True),
    TriggerRule("one_done", needs_one=Ending.SUCCESS | Ending.FAILED, starts_early=True),
    TriggerRule("none_failed", fails_on=ANY_FAILURE),
    TriggerRule("none_failed_min_one_success", fails_on=ANY_FAILURE, needs_one=Ending.SUCCESS),
    TriggerRule("none_skipped", skips_on=Ending.SKIPPED),
    TriggerRule("always", ignores_upstream=True),
)
TRIGGER_RULES = {rule.name: rule for rule in _RULES}
