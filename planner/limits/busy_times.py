"""Which DAGs are busy at the same time of day. Days of the week are ignored, which errs towards overlap."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate
from math import ceil

from planner.limits.arrivals import Origin, TimesOfDay
from planner.limits.load import Load
from planner.limits.model import DagNode
from planner.plan.zones import zone_named

MINUTES = 1440
HALF_A_DAY = MINUTES // 2
JANUARY = 1
JULY = 7
Spans = tuple[tuple[int, int], ...]  # Start and end minutes, in order and apart.
ALL_DAY: Spans = ((0, MINUTES),)


class BusyTimes:
    def __init__(self, load: Load) -> None:
        self.load = load
        self._spans: dict[DagNode, Spans] = {}

    def spans(self, dag: DagNode) -> Spans:
        """The minutes of the day, in UTC, in which a run can be open. If nothing says when, any."""
        if dag not in self._spans and dag in self.load.started.causes:
            for started in self.load.started.causes:  # Causes come first, so a long chain needs no recursion.
                if started not in self._spans:
                    self._spans[started] = self._open_spans(started, extra_minutes=0)
        if dag not in self._spans:
            self._spans[dag] = self._open_spans(dag, extra_minutes=0)
        return self._spans[dag]

    def _run_minutes(self, dag: DagNode) -> int:
        return ceil(self.load.run_length(dag) / 60)

    def _open_spans(self, dag: DagNode, extra_minutes: int) -> Spans:
        started = self.load.started
        if dag.backfill or started.has_outside_causes(dag):
            return ALL_DAY
        times = dag.arrivals.times_of_day
        has_only_causes = dag in started.causes and dag.arrivals.origin in (Origin.ASSETS, Origin.ANOTHER_TASK)
        if times is None and (dag.arrivals.extra_runs or not has_only_causes):
            return ALL_DAY
        length = min(self._run_minutes(dag) + extra_minutes, MINUTES)
        own = _spans_from(times, length) if times else ()
        if dag not in started.causes:
            return own
        # A run can start while its cause is open. Those beyond max_active_runs wait their turn.
        waves = ceil(started.most_within(dag, 1) / max(dag.max_active_runs, 1))
        spans = list(own)
        for cause in started.causes[dag]:
            spans += [(start, end + length * max(waves, 1)) for start, end in self.spans(cause)]
        return _within_a_day(spans)

    def wait_for(self, dag: DagNode, others: Collection[DagNode]) -> None:
        """Keep a DAG's runs open until the nearest run of each of the others has ended."""
        wait = 0
        for other in others:
            wait = max(wait, self._run_minutes(other))
            if self.spans(other) != ALL_DAY:
                wait = max(wait, _longest_wait(self.spans(dag), self.spans(other)))
        self._spans[dag] = self._open_spans(dag, extra_minutes=wait)

    def by_minute(self, amounts: Mapping[DagNode, float]) -> list[float]:
        """For each minute of the day, the sum of the amounts of the DAGs that are open."""
        by_spans: dict[Spans, float] = defaultdict(float)
        for dag, amount in amounts.items():
            by_spans[self.spans(dag)] += amount
        changes = [0.0] * (MINUTES + 1)
        for spans, amount in by_spans.items():
            for start, end in spans:
                changes[start] += amount
                changes[end] -= amount
        return list(accumulate(changes[:-1]))

    def busiest(self, amounts: Mapping[DagNode, float]) -> set[DagNode]:
        """The DAGs that are open in the minute in which their amounts add up to most."""
        totals = self.by_minute(amounts)
        minute = totals.index(max(totals))
        return {dag for dag in amounts if self._is_open(dag, minute)}

    def _is_open(self, dag: DagNode, minute: int) -> bool:
        for start, end in self.spans(dag):
            if minute < end:
                return start <= minute
        return False

    def worst_for(self, dag: DagNode, totals: list[float]) -> float:
        """The highest of the totals from `by_minute` while this DAG is open."""
        return max(max(totals[start:end]) for start, end in self.spans(dag))


def _within_a_day(spans: list[tuple[int, int]]) -> Spans:
    """What runs past midnight is moved to the morning, and spans that touch are joined."""
    pieces = [(start, min(end, MINUTES)) for start, end in spans]
    pieces += [(0, min(end - MINUTES, MINUTES)) for _, end in spans if end > MINUTES]
    joined: list[tuple[int, int]] = []
    for start, end in sorted(pieces):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


@lru_cache(maxsize=1024)
def _longest_wait(waiting: Spans, awaited: Spans) -> int:
    """The most minutes from the start of a waiting span to the nearest end of an awaited one."""
    ends = [end for _, end in awaited]
    longest = 0
    for start, _ in waiting:
        following = bisect_left(ends, start)
        # The day wraps round, at both ends of the list.
        neighbours = sorted([ends[following - 1], ends[following % len(ends)]])
        waits = [(end - start + HALF_A_DAY) % MINUTES - HALF_A_DAY for end in neighbours]
        longest = max(longest, min(waits, key=abs))
    return longest


@lru_cache(maxsize=65536)
def _spans_from(times: TimesOfDay, length: int) -> Spans:
    starts = set()
    for offset in {_utc_offset(times.timezone, JANUARY), _utc_offset(times.timezone, JULY)}:
        for seconds in times.seconds:
            minute = int(seconds // 60 - offset) % MINUTES
            starts.add(minute)
            starts.add(minute - MINUTES)  # Yesterday's run may still be open.
    spans: list[tuple[int, int]] = []
    for start in sorted(starts):
        first = max(start, 0)
        last = min(start + max(length, 1), MINUTES)
        if spans and first <= spans[-1][1]:
            spans[-1] = spans[-1][0], last
        elif last > first:
            spans.append((first, last))
    return tuple(spans)


@lru_cache
def _utc_offset(timezone: str, month: int) -> float:
    """In minutes."""
    offset = datetime(2027, month, 15, tzinfo=UTC).astimezone(zone_named(timezone)).utcoffset()
    if offset is None:
        return 0
    return offset.total_seconds() / 60
