from datetime import UTC, datetime
from functools import cache

import polars as pl
import pytest

from planner.alerts import replay
from planner.alerts.fitting import fit
from planner.alerts.thresholds import suggest, time_zones
from planner.limits.usage import usage
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.rules.review import review
from tests.alerts.workloads import DAY, START, WEEK, history, plan_document

history = cache(history)
LATER = START + 3 * WEEK


def suggestions_for(training, plan):
    result = review(plan)
    load = result.load
    return suggest(result, usage(load), [own.alert for own in fit(training, plan, time_zones(load))])


def warehouse(training, **fields):
    return next(
        a for a in suggestions_for(training, validate(plan_document(**fields))).alerts if a.resource == "warehouse"
    )


def pages(kind, later):
    plan, training = validate(plan_document()), history(kind, 1, 21)
    result = replay.replay(suggestions_for(training, plan), plan, training, later)
    return [firing for firing in result.firings if firing.severity == "page"], result


@pytest.mark.parametrize(
    ("kind", "days"), [("steady", []), ("nightly", [list(range(7))]), ("weekday", [list(range(5))])]
)
def test_a_regular_burst_gets_a_window_of_its_own(kind, days):
    alert = warehouse(history(kind, 1, 21))
    assert [window.days for window in alert.windows] == days
    assert (alert.basis, alert.few_samples) == ("history", False)
    assert all(window.page_after_s > 3 * alert.page_after_s for window in alert.windows)


def test_a_window_follows_the_local_clock_across_its_change():
    march = datetime(2027, 3, 15, tzinfo=UTC).timestamp()
    (window,) = warehouse(history("nightly", 1, 21, march, zone="Europe/Berlin"), zone="Europe/Berlin").windows
    assert (window.start_minute, window.minutes <= 135) == (225, True)


def test_a_quiet_week_stays_quiet_while_flat_rules_page_every_night():
    found, result = pages("nightly", history("nightly", 2, 7, LATER))
    assert len(found) <= 1
    assert [row.pages >= 7 for row in result.comparison[1:3]] == [True, True]
    assert result.comparison[0].outage_s < result.comparison[1].outage_s


def test_no_progress_catches_an_outage_in_the_middle_of_a_burst():
    outage = LATER + 4 * 3600 + 300
    first = pages("nightly", history("nightly", 2, 1, LATER, (("pool", "warehouse", outage),)))[0][0]
    assert first.rule == "no-progress"
    assert 0 < first.start.timestamp() - outage < 480


def test_incidents_do_not_teach_the_thresholds():
    days = (3.5, 9.5, 15.5)
    troubled = history("steady", 1, 21, faults=tuple(("pool", "warehouse", START + day * DAY) for day in days))
    marked = [{"name": str(day), "start": START + day * DAY, "end": START + (day + 0.2) * DAY} for day in days]
    assert warehouse(troubled).page_after_s > 7200
    assert warehouse(troubled, incidents=marked).page_after_s < 600


def test_one_day_far_above_the_rest_is_taken_for_an_incident():
    alert = warehouse(history("steady", 1, 21, faults=(("pool", "warehouse", START + 3.5 * DAY),)))
    assert alert.page_after_s < 600
    assert "looks like an incident on 07 Jan" in alert.reason


def test_a_smaller_budget_raises_the_thresholds():
    assert (
        warehouse(history("hourly", 1, 21), false_pages_per_week=0.05).page_after_s
        > warehouse(history("hourly", 1, 21)).page_after_s
    )


def test_few_samples_are_said_to_be_few():
    alert = warehouse(history("steady", 1, 21).head(40))
    assert alert.few_samples
    assert "few" in alert.reason


@pytest.mark.parametrize(("deadline", "is_problem"), [("85m", False), ("30m", True)])
def test_a_threshold_leaves_time_before_a_deadline_or_reports_a_capacity_problem(deadline, is_problem):
    dags = [plan_document()["dags"][0] | {"deadline": deadline}]
    alert, free = warehouse(history("nightly", 1, 21), dags=dags), warehouse(history("nightly", 1, 21))
    assert alert.capacity_problem == is_problem
    assert alert.windows[0].page_after_s == (
        free.windows[0].page_after_s if is_problem else min(70 * 60, free.windows[0].page_after_s)
    )


def test_an_override_wins():
    alert = warehouse(
        history("nightly", 1, 21), alert_overrides=[{"state": "scheduled", "resource": "warehouse", "page_after": "7m"}]
    )
    assert (alert.page_after_s, alert.overridden) == (420, True)
    assert alert.windows == warehouse(history("nightly", 1, 21)).windows


def test_thresholds_are_never_replayed_on_what_taught_them():
    whole = history("steady", 1, 21)
    assert (
        replay.before(whole, whole.filter(pl.col("scheduled_at") > START + WEEK))["scheduled_at"].max() < START + WEEK
    )
    with pytest.raises(BadInput, match="Fit on earlier history"):
        replay.before(whole, whole)
