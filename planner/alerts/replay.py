"""When alerts would have fired on later history, beside simpler rules, and how soon they page in an outage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import PlainSerializer

from planner.alerts.ages import STEP, Floats, Mask, Waits, levels_at, polls, waits_by_resource
from planner.alerts.model import STATES, Alert, Key, State, Suggestions
from planner.history import attempts
from planner.plan.problems import BadInput
from planner.plan.schema import Incident, Plan
from planner.wording import count, span

Rules = Callable[[Waits], Alert | None]  # Gives the thresholds of a pool or queue, if it is watched.
Moment = Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str)]  # Ends in +00:00, not Z.
OURS = "Slotwise"
WITH_NO_PROGRESS = ", with the no-progress rule"
PAGE_IF_UNSEEN = 600  # For a simple rule, in a pool or queue that the earlier history does not have.
MOST_PAGES_LISTED = 500
RESOURCES_TRIED = 20
FAULTS_TRIED = 24  # In each of those.
LONGEST_FAULT = 4 * 3600
SLOW_DOWN = 4


@dataclass
class Firing:
    """An unbroken stretch in which the rules of one severity hold for a pool or queue."""

    state: State
    resource: str
    severity: Literal["warn", "page"]
    rule: Literal["age", "no-progress"]
    start: Moment
    end: Moment

    def is_during(self, incident: Incident) -> bool:
        return self.start <= incident.end and self.end >= incident.start


@dataclass
class RulesScore:
    """How one set of rules did."""

    rules: str
    pages: int
    in_incidents: int
    paged_at: list[Moment]
    outage_s: int | None  # The mean time to page, if a fault could be tried.
    slow_down_s: int | None


@dataclass
class Replay:
    summary: str
    replayed: list[Moment]  # The first and last moment of the later history.
    thresholds: list[Alert]
    firings: list[Firing]
    comparison: list[RulesScore]  # Ours comes first.


def replay(suggestions: Suggestions, plan: Plan, training: pl.DataFrame | None, later: pl.DataFrame) -> Replay:
    first = attempts.earliest_time(later)
    last = attempts.latest_time(later)
    if first is None or last is None:
        raise BadInput.because("The history to replay has no times in it.")
    times = polls(first, last)
    resources = list(waits_by_resource(later))
    sets = rule_sets(suggestions, training)
    fired = {name: firings(rules, resources, times) for name, rules in sets.items()}
    outage_delays = _times_to_page(sets, resources, _outage)
    slow_down_delays = _times_to_page(sets, resources, _slow_down)
    comparison = []
    for name in sets:
        pages = [firing for firing in fired[name] if firing.severity == "page"]
        score = RulesScore(
            rules=name,
            pages=len(pages),
            in_incidents=sum(any(map(page.is_during, plan.incidents)) for page in pages),
            paged_at=[page.start for page in pages[:MOST_PAGES_LISTED]],
            outage_s=outage_delays[name],
            slow_down_s=slow_down_delays[name],
        )
        comparison.append(score)
    return Replay(
        summary=_summary(comparison[0], last - first),
        replayed=[_moment(first), _moment(last)],
        thresholds=_thresholds_used(sets[OURS], resources),
        firings=fired[OURS],
        comparison=comparison,
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _summary(ours: RulesScore, seconds: float) -> str:
    summary = f"Over {span(seconds)} these alerts page {count(ours.pages, 'time')}"
    if ours.outage_s is not None:
        summary += f", and would page {span(ours.outage_s)} into an outage"
    return summary


def before(history: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """The history that was over before the replay begins: thresholds are never tried on what they were set from."""
    start = attempts.earliest_time(later)
    earlier = history.filter(pl.max_horizontal("scheduled_at", "queued_at", "started_at") < start)
    if earlier.is_empty():
        raise BadInput.because("No history comes before the replay. Fit on earlier history, and replay on later.")
    return earlier


def rule_sets(suggestions: Suggestions, training: pl.DataFrame | None) -> dict[str, Rules]:
    """Ours, and the simple rules to compare them with."""
    ours = _our_rules(suggestions)
    simple = {"Flat 10 minutes": _page_after({}, 600), "Flat 20 minutes": _page_after({}, 1200)}
    if training is not None:
        resources = list(waits_by_resource(training))
        simple["p99 of each resource"] = _page_after(_quantiles(resources, 0.99), PAGE_IF_UNSEEN)
        simple["Worst wait seen for each resource"] = _page_after(_quantiles(resources, 1), PAGE_IF_UNSEEN)
    sets = {OURS: ours} | simple
    for name, rules in simple.items():
        sets[name + WITH_NO_PROGRESS] = _with_no_progress(rules, ours)
    return sets


def _our_rules(suggestions: Suggestions) -> Rules:
    alerts = {alert.key: alert for alert in suggestions.alerts}
    covered = {(state, resource) for state in STATES for resource in suggestions.covered(state)}

    def rules(waits: Waits) -> Alert | None:
        if waits.key in covered:
            return alerts.get(waits.key)
        return suggestions.for_any_other(waits.state)

    return rules


def _quantiles(resources: list[Waits], share: float) -> dict[Key, float]:
    found = {}
    for waits in resources:
        if waits.served.any():
            found[waits.key] = max(float(np.quantile(waits.lengths[waits.served], share)), STEP)
    return found


def _page_after(seconds: dict[Key, float], default: float) -> Rules:
    def rules(waits: Waits) -> Alert:
        page = seconds.get(waits.key, default)
        return Alert(state=waits.state, resource=waits.resource, warn_after_s=np.inf, page_after_s=page, reason="")

    return rules


def _with_no_progress(simple: Rules, ours: Rules) -> Rules:
    """A simple rule with our no-progress rule beside it, so that only the thresholds for age are compared."""

    def rules(waits: Waits) -> Alert | None:
        flat = simple(waits)
        fitted = ours(waits)
        if flat is None or fitted is None:
            return flat
        combined = fitted.copy()
        for level in combined.all_levels:
            # Where we have no such rule, it is because the rule for age comes first.
            level.no_progress_after_s = level.no_progress_after_s or level.page_after_s
            level.warn_after_s = flat.warn_after_s
            level.page_after_s = flat.page_after_s
        return combined

    return rules


def _thresholds_used(rules: Rules, resources: list[Waits]) -> list[Alert]:
    used = []
    for waits in resources:
        alert = rules(waits)
        if alert:
            used.append(replace(alert, resource=waits.resource))
    return used


def firings(rules: Rules, resources: list[Waits], times: Floats) -> list[Firing]:
    found: list[Firing] = []
    for waits in resources:
        alert = rules(waits)
        if alert:
            found += _firings_of(alert, waits, times)
    return sorted(found, key=lambda firing: firing.start)


def _firings_of(alert: Alert, waits: Waits, times: Floats) -> Iterator[Firing]:
    age, stall = waits.gauges(times)
    warn, page, no_progress = levels_at(alert, times)

    def at(poll: int) -> datetime:
        return _moment(times[0] + STEP * poll)

    for first, after in _stretches((age > warn) & (warn < page)):
        yield Firing(waits.state, waits.resource, "warn", "age", at(first), at(after))
    for first, after in _stretches((age > page) | (stall > no_progress)):
        is_by_age = age[first] > page[first]
        yield Firing(waits.state, waits.resource, "page", "age" if is_by_age else "no-progress", at(first), at(after))


def _stretches(holds: Mask) -> Iterator[tuple[int, int]]:
    """For each stretch of True, its first index and the one after its last."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)


Fault = Callable[[Floats, float], Floats]  # Given when waits really ended and when it starts, when they would end.


def _outage(ends: Floats, start: float) -> Floats:
    return np.where(ends >= start, np.inf, ends)


def _slow_down(ends: Floats, start: float) -> Floats:
    return np.where(ends >= start, start + SLOW_DOWN * (ends - start), ends)


def _with_fault(waits: Waits, fault: Fault) -> Iterator[tuple[Waits, Floats]]:
    """The real arrivals with the fault added, and the polls during it. Each trial begins as an attempt arrives."""
    real = waits.only(waits.served)
    evenly_spaced = np.linspace(real.begin[0], real.begin[-1], FAULTS_TRIED)
    for start in np.unique(real.begin[np.searchsorted(real.begin, evenly_spaced)]):
        nearby = real.only((real.end > start - LONGEST_FAULT) & (real.begin < start + LONGEST_FAULT))
        yield replace(nearby, end=fault(nearby.end, start)), polls(start, start + LONGEST_FAULT)


def _times_to_page(sets: dict[str, Rules], resources: list[Waits], fault: Fault) -> dict[str, int | None]:
    """For each set of rules, the mean over trials in the busiest pools and queues."""
    delays: dict[str, list[float]] = {name: [] for name in sets}
    busiest = sorted((waits for waits in resources if waits.served.any()), key=lambda waits: -waits.count)
    for waits in busiest[:RESOURCES_TRIED]:
        for faulty, times in _with_fault(waits, fault):
            age, stall = faulty.gauges(times)
            if age.max() <= STEP:  # Nothing waits long enough for any rule to see it.
                continue
            for name, rules in sets.items():
                alert = rules(waits)
                if alert:
                    delays[name].append(_time_to_page(alert, age, stall, times))
    return {name: round(float(np.mean(trials))) if trials else None for name, trials in delays.items()}


def _time_to_page(alert: Alert, age: Floats, stall: Floats, times: Floats) -> float:
    _, page, no_progress = levels_at(alert, times)
    paging = (age > page) | (stall > no_progress)
    if not paging.any():
        return LONGEST_FAULT
    return STEP * int(paging.argmax())
