from planner.alerts.thresholds import suggest
from planner.limits.usage import usage
from planner.plan.read import validate
from planner.rules.review import review
from tests.helpers import dag, document, task

HOUR = 3600


def alert_for(closes, opens):
    policies = [{"recurrence": closes, "slots": 0}, {"recurrence": opens, "slots": 4}]
    plan = document(dag("d", task("t", pool="p", duration="1m"), schedule="@hourly"))
    result = review(validate(plan | {"pools": [{"name": "p", "slots": 0, "policies": policies}]}))
    return next(alert for alert in suggest(result, usage(result.load)).alerts if alert.resource == "p")


def test_a_nightly_closure_has_a_window_and_the_day_keeps_its_threshold():
    alert = alert_for("0 22 * * *", "0 6 * * *")
    (window,) = alert.windows
    assert str(window) == "daily 22:00 to 06:07"
    assert 8 * HOUR < window.warn_after_s < window.page_after_s < 8.5 * HOUR
    assert alert.page_after_s == 300


def test_a_weekend_closure_runs_into_the_next_week():
    (window,) = alert_for("0 18 * * 5", "0 6 * * 1").windows
    assert window.days == [4]
    assert window.page_after_s > 60 * HOUR
    assert window.spans()[1][1] > 6 * 60


def test_a_monthly_closure_raises_the_threshold_at_all_times():
    alert = alert_for("0 0 1 * *", "0 2 1 * *")
    assert alert.windows == []
    assert 2 * HOUR < alert.warn_after_s < 2.5 * HOUR
