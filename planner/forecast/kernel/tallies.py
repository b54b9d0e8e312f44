"""What a replication writes down."""

from math import log

from planner.forecast.kernel import step
from planner.forecast.kernel.states import Outcome
from planner.forecast.kernel.world import BINS, BINS_PER_E, SHORTEST_WAIT, Instance, OutOfRoom, World

HOUR = 3600.0


@step
def count_wait(w: World, tally_id: int, seconds: float, instances: int) -> None:
    tally = w.tallies[tally_id]
    tally.count += instances
    tally.total += seconds * instances
    tally.longest = max(tally.longest, seconds)
    at = 0
    if seconds > SHORTEST_WAIT:
        at = min(int(log(seconds / SHORTEST_WAIT) * BINS_PER_E) + 1, BINS - 1)
    w.bins[tally_id, at, 0] += instances
    w.bins[tally_id, at, 1] += seconds * instances


@step
def count_use(w: World, tally_id: int, begin: float, slots: int) -> None:
    """The slots were taken from `begin` until now."""
    end = w.clock[0].now
    for hour in range(int(begin / HOUR), min(int(end / HOUR) + 1, w.hours.shape[1])):
        w.hours[tally_id, hour] += slots * (min(end, HOUR * (hour + 1)) - max(begin, HOUR * hour))


@step
def log_attempt(w: World, instance: Instance, map_index: int, outcome: Outcome, ended_at: float) -> None:
    clock = w.clock[0]
    if clock.logged == len(w.log):
        raise OutOfRoom
    row = w.log[clock.logged]
    clock.logged += 1
    row.task = instance.task
    row.run = instance.run
    row.map_index = map_index
    row.attempt = instance.attempt
    row.outcome = outcome
    row.scheduled_at = instance.scheduled_at
    row.queued_at = instance.queued_at
    row.started_at = instance.started_at
    row.ended_at = ended_at
