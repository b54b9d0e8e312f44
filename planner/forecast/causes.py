"""What caused each wait of a forecast."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum

from planner.forecast.results.forecast import wait_key
from planner.forecast.totals import Totals
from planner.limits.limit import Limit
from planner.wording import shown

MOST_CAUSES = 4
SMALLEST_SHARE = 0.02


class Overhead(Enum):
    """What every task waits for, even when no limit is full."""

    SCHEDULER_LOOP = "the scheduler's loop"
    START_UP = "task start-up"

    @property
    def title(self) -> str:
        return self.value


@dataclass(frozen=True)
class BusyWorkers:
    """All the workers that serve a queue, whatever their executor."""

    queue: str

    @property
    def title(self) -> str:
        return f"workers on queue {shown(self.queue)}"


class PodCreation:
    """KubernetesExecutor has no workers to wait for, but makes only so many pods in each loop."""

    title = "the rate at which pods are made"


POD_CREATION = PodCreation()
Cause = Limit | BusyWorkers | PodCreation | Overhead
Causes = dict[str, dict[Cause, float]]  # By wait key: the share of each cause, the largest first.


def causes_of_waits(totals: Totals) -> Causes:
    in_scheduled = _seconds_in_scheduled(totals)
    causes = {}
    for index, (state, resource) in enumerate(totals.tables.resources):
        if not totals.waits.attempts[index]:
            continue
        key = wait_key(state, resource)
        if state == "scheduled":
            causes[key] = _largest_shares(in_scheduled[index])
        else:
            causes[key] = _largest_shares(_seconds_in_queued(totals, index, resource))
    return causes


def _seconds_in_scheduled(totals: Totals) -> dict[int, dict[Cause, float]]:
    """By the index of the pool."""
    tables = totals.tables
    index_of = {pool: index for index, pool in enumerate(tables.pools)}
    by_pool: dict[int, dict[Cause, float]] = defaultdict(lambda: defaultdict(float))
    for (claim, pool), seconds in zip(tables.claims.claimed, totals.waited_for_claims.tolist(), strict=True):
        if seconds:
            by_pool[index_of[pool]][claim.limit] += seconds
    for cohort, seconds in zip(tables.initial.cohorts, totals.waited_for_loop, strict=True):
        by_pool[cohort.tally][Overhead.SCHEDULER_LOOP] += max(round(seconds, 3), 0)
    return by_pool


def _seconds_in_queued(totals: Totals, index: int, queue: str) -> dict[Cause, float]:
    routes = totals.tables.initial.routes
    start_delay = routes["start_delay"][routes["tally"] == index].max()
    total = totals.waits.seconds[index]
    starting = min(start_delay * totals.waits.attempts[index], total)
    of_queue = [route for route in totals.tables.deployment.routes if route.queue == queue]
    is_for_pods = bool(of_queue) and all(route.makes_pods for route in of_queue)
    cause = POD_CREATION if is_for_pods else BusyWorkers(queue)
    return {cause: total - starting, Overhead.START_UP: starting}


def _largest_shares(seconds_by_cause: dict[Cause, float]) -> dict[Cause, float]:
    total = sum(seconds_by_cause.values())
    largest_first = sorted(seconds_by_cause.items(), key=lambda item: -item[1])
    shares = {}
    for cause, seconds in largest_first[:MOST_CAUSES]:
        if seconds > SMALLEST_SHARE * total:
            shares[cause] = round(seconds / total, 3)
    return shares
