"""When alerts would have fired on later history, beside simpler rules, and how soon they page in an outage."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from planner.alerts.ages import STEP, Waits, levels_at, polls, waits_by_resource
from planner.alerts.model import Alert, Suggestions
from planner.history import attempts
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.wording import count, span

Json = dict[str, Any]
Rules = Callable[[Waits], Alert | None]
OURS = "Slotwise"
WITH_NO_PROGRESS = ", with the no-progress rule"
FAULTS_TRIED, LONGEST_FAULT, SLOW_DOWN = 24, 4 * 3600, 4


def before(history: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """The history that was over before the replay begins: thresholds are never tried on what taught them."""
    start = attempts.earliest_time(later)
    earlier = history.filter(pl.max_horizontal(attempts.TIMES[:3]) < start)
    if earlier.is_empty():
        raise BadInput.because("No history comes before the replay. Fit on earlier history, and replay on later.")
    return earlier


def rule_sets(suggestions: Suggestions, training: pl.DataFrame | None) -> dict[str, Rules]:
    own = {alert.key: alert for alert in suggestions.alerts}
    covered = {(state, resource) for state in ("scheduled", "queued") for resource in suggestions.covered(state)}

    def ours(waits: Waits) -> Alert | None:
        key = waits.state, waits.resource
        return own.get(key) if key in covered else suggestions.for_any_other(waits.state)

    def flat(seconds: Callable[[Waits], float]) -> Rules:
        return lambda w: Alert(
            state=w.state, resource=w.resource, warn_after_s=np.inf, page_after_s=seconds(w), reason=""
        )

    sets = {OURS: ours, "Flat 10 minutes": flat(lambda _: 600), "Flat 20 minutes": flat(lambda _: 1200)}
    if training is not None:
        seen = {
            (w.state, w.resource): (w.end - w.begin)[w.served] for w in waits_by_resource(training) if w.served.any()
        }
        for name, share in (("p99 of each resource", 0.99), ("Worst wait seen for each resource", 1)):
            levels = {key: max(float(np.quantile(lengths, share)), STEP) for key, lengths in seen.items()}
            sets[name] = flat(lambda w, levels=levels: levels.get((w.state, w.resource), 600))  # type: ignore[misc]
    for name in [name for name in sets if name != OURS]:
        sets[name + WITH_NO_PROGRESS] = _with_no_progress(sets[name], ours)
    return sets


def _with_no_progress(simple: Rules, ours: Rules) -> Rules:
    """A simple rule with our no-progress rule beside it, so that only the thresholds for age are compared."""

    def rules(waits: Waits) -> Alert | None:
        flat, fitted = simple(waits), ours(waits)
        if flat is None or fitted is None:
            return flat
        combined = replace(fitted, windows=[replace(window) for window in fitted.windows])
        for level in (combined, *combined.windows):
            # Where we have no such rule, it is because the rule for age comes first.
            level.no_progress_after_s = level.no_progress_after_s or level.page_after_s
            level.warn_after_s, level.page_after_s = flat.warn_after_s, flat.page_after_s
        return combined

    return rules


def _thresholds_used(rules: Rules, every: list[Waits]) -> list[Json]:
    used = []
    for waits in every:
        if alert := rules(waits):
            used.append(asdict(replace(alert, resource=waits.resource)))
    return used


def _episodes(firing: Any) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(firing, prepend=False, append=False))
    return zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)


def firings(rules: Rules, every: list[Waits], times: Any) -> list[Json]:
    """One for each unbroken stretch in which a resource's rules of one severity hold."""
    found = []
    for waits in every:
        if alert := rules(waits):
            age, stall = waits.gauges(times)
            warn, page, no_progress = levels_at(alert, times)
            for severity, firing in (
                ("warn", (age > warn) & (warn < page)),
                ("page", (age > page) | (stall > no_progress)),
            ):
                found += [
                    {
                        "state": waits.state,
                        "resource": waits.resource,
                        "severity": severity,
                        "rule": "no-progress" if severity == "page" and age[first] <= page[first] else "age",
                        "start": datetime.fromtimestamp(times[first], UTC).isoformat(),
                        "end": datetime.fromtimestamp(times[0] + STEP * after, UTC).isoformat(),
                    }
                    for first, after in _episodes(firing)
                ]
    return sorted(found, key=lambda firing: firing["start"])


def _faults(waits: Waits) -> Iterator[tuple[str, Waits, Any]]:
    """Faults laid over real arrivals, each beginning as an attempt arrives."""
    real = waits.only(waits.served)
    for start in np.unique(
        real.begin[np.searchsorted(real.begin, np.linspace(real.begin[0], real.begin[-1], FAULTS_TRIED))]
    ):
        own = real.only((real.end > start - LONGEST_FAULT) & (real.begin < start + LONGEST_FAULT))
        times, affected = polls(start, start + LONGEST_FAULT), own.end >= start
        yield "outage", replace(own, end=np.where(affected, np.inf, own.end)), times
        yield "slow_down", replace(own, end=np.where(affected, start + SLOW_DOWN * (own.end - start), own.end)), times


def times_to_page(sets: dict[str, Rules], every: list[Waits]) -> dict[str, dict[str, float | None]]:
    delays: dict[str, dict[str, list[float]]] = {name: {"outage": [], "slow_down": []} for name in sets}
    busiest = sorted((waits for waits in every if waits.served.any()), key=lambda waits: -len(waits.end))[:20]
    for waits in busiest:
        for kind, faulty, times in _faults(waits):
            age, stall = faulty.gauges(times)
            for name, rules in sets.items():
                if (alert := rules(waits)) and age.max() > STEP:
                    _, page, no_progress = levels_at(alert, times)
                    paging = (age > page) | (stall > no_progress)
                    delays[name][kind].append(STEP * paging.argmax() if paging.any() else LONGEST_FAULT)
    return {
        name: {f"{kind}_s": round(float(np.mean(own))) if own else None for kind, own in kinds.items()}
        for name, kinds in delays.items()
    }


def replay(suggestions: Suggestions, plan: Plan, training: pl.DataFrame | None, later: pl.DataFrame) -> Json:
    first, last = attempts.earliest_time(later), attempts.latest_time(later)
    if first is None or last is None:
        raise BadInput.because("The history to replay has no times in it.")
    times, every, sets = polls(first, last), list(waits_by_resource(later)), rule_sets(suggestions, training)
    fired = {name: firings(rules, every, times) for name, rules in sets.items()}
    delays = times_to_page(sets, every)
    comparison: list[Json] = []
    for name, own in fired.items():
        pages = [firing for firing in own if firing["severity"] == "page"]
        in_incidents = sum(any(_during(page, incident) for incident in plan.incidents) for page in pages)
        starts = [page["start"] for page in pages[:500]]
        comparison.append(
            {"rules": name, "pages": len(pages), "in_incidents": in_incidents, "paged_at": starts, **delays[name]}
        )
    ours = comparison[0]
    outage = f", and would page {span(ours['outage_s'])} into an outage" if ours["outage_s"] is not None else ""
    return {
        "summary": f"Over {span(last - first)} these alerts page {count(ours['pages'], 'time')}{outage}",
        "replayed": [datetime.fromtimestamp(moment, UTC).isoformat() for moment in (first, last)],
        "thresholds": _thresholds_used(sets[OURS], every),
        "firings": fired[OURS],
        "comparison": comparison,
    }


def _during(firing: Json, incident: Any) -> bool:
    return (
        datetime.fromisoformat(firing["start"]) <= incident.end
        and datetime.fromisoformat(firing["end"]) >= incident.start
    )
