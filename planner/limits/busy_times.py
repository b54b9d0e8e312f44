"""Which DAGs are busy at the same time of day. Days of the week are ignored, which errs towards overlap."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate
from math import ceil
from zoneinfo import ZoneInfo

from planner.limits.load import Load
from planner.limits.model import DagNode
from planner.plan.schedule import cadence

MINUTES = 1440
Spans = tuple[tuple[int, int], ...]
ALL_DAY: Spans = ((0, MINUTES),)


class BusyTimes:
    def __init__(self, load: Load) -> None:
        self.load = load
        self._spans: dict[DagNode, Spans] = {}

    def spans(self, dag: DagNode) -> Spans:
        """The minutes of the day, in UTC, in which a run can be open. Without a cron schedule, any."""
        if dag not in self._spans:
            self._spans[dag] = self._lasting(dag, 0)
        return self._spans[dag]

    def _lasting(self, dag: DagNode, longer: int) -> Spans:
        cron = dag.arrivals.cron
        if cron is None or dag.backfill or dag.arrivals.extra_runs:
            return ALL_DAY
        return _spans(cron, dag.arrivals.timezone, min(ceil(self.load.run_length(dag) / 60) + longer, MINUTES))

    def wait_for(self, dag: DagNode, others: Collection[DagNode]) -> None:
        """Keep a DAG's runs open until the nearest run of each of the others has ended."""
        waits = [ceil(self.load.run_length(other) / 60) for other in others]
        for other in others:
            for start, _ in self.spans(dag) if self.spans(other) != ALL_DAY else ():
                ends = ((end - start + MINUTES // 2) % MINUTES - MINUTES // 2 for _, end in self.spans(other))
                waits.append(min(ends, key=abs))
        self._spans[dag] = self._lasting(dag, max(waits))

    def by_minute(self, amounts: Mapping[DagNode, float]) -> list[float]:
        alike: dict[Spans, float] = defaultdict(float)
        for dag, amount in amounts.items():
            alike[self.spans(dag)] += amount
        steps = [0.0] * (MINUTES + 1)
        for spans, amount in alike.items():
            for start, end in spans:
                steps[start] += amount
                steps[end] -= amount
        return list(accumulate(steps[:-1]))

    def busiest(self, amounts: Mapping[DagNode, float]) -> set[DagNode]:
        """The DAGs that are open in the minute in which their amounts add up to most."""
        totals = self.by_minute(amounts)
        minute = totals.index(max(totals))
        return {dag for dag in amounts if any(start <= minute < end for start, end in self.spans(dag))}

    def worst_for(self, dag: DagNode, totals: list[float]) -> float:
        return max(max(totals[start:end]) for start, end in self.spans(dag))


@lru_cache(maxsize=65536)
def _spans(schedule: str, timezone: str, length: int) -> Spans:
    ticks = cadence(schedule)
    assert ticks
    offsets = {_offset(timezone, month) for month in (1, 7)}
    merged: list[list[int]] = []
    starts = {int(time // 60 - offset) % MINUTES for time in ticks.times for offset in offsets}
    for start in sorted(starts | {start - MINUTES for start in starts}):
        first, last = max(start, 0), min(start + max(length, 1), MINUTES)
        if merged and first <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], last)
        elif last > first:
            merged.append([first, last])
    return tuple((first, last) for first, last in merged)


@lru_cache
def _offset(timezone: str, month: int) -> float:
    shift = datetime(2027, month, 15, tzinfo=UTC).astimezone(ZoneInfo(timezone)).utcoffset()
    return shift.total_seconds() / 60 if shift else 0
