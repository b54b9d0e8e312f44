"""A plan's stored thresholds, and replaying them on its history."""

from collections.abc import Iterable

import polars as pl

from planner.alerts import replay as replaying
from planner.alerts.export import export
from planner.alerts.fitting import Fit, fit
from planner.alerts.model import Alert, Suggestions, Unwatched
from planner.alerts.thresholds import suggest, time_zones
from planner.history import attempts
from planner.limits.build import build
from planner.limits.usage import Usage
from planner.plan.parts import SETTINGS, join
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.rules.review import Review
from planner.serializing import as_json, from_json
from planner.store import history, models, rows
from planner.store.staleness import WITHOUT_LOAD

MOST_FIRINGS = 200


def _key(alert: Alert | Unwatched) -> str:
    return f"{alert.state}/{alert.resource}"


def fit_rows(fits: list[Fit]) -> dict[str, rows.Row]:
    return {_key(fitted.alert): {"alert": as_json(fitted.alert), "series": fitted.series} for fitted in fits}


def alert_rows(plan: models.Plan, review: Review, usage: Usage) -> rows.Tables:
    """The thresholds, and each table of fits that has to change."""
    tables: rows.Tables = {}
    history_fits = _new_history_fits(plan, review)
    if history_fits is not None:
        tables[models.HistoryFit] = history_fits
    if _load_changed_since_forecast(plan):
        tables[models.ForecastFit] = {}

    fits = []
    for model in (models.ForecastFit, models.HistoryFit):  # History comes last, so it wins.
        fit_table: Iterable[rows.Row]
        if model in tables:
            fit_table = tables[model].values()
        else:
            fit_table = map(dict, model.objects.filter(plan=plan).values("alert"))
        fits += [Alert.from_json(row["alert"]) for row in fit_table]

    suggestions = suggest(review, usage, fits)
    every: list[Alert | Unwatched] = [*suggestions.alerts, *suggestions.unwatched]
    tables[models.Alert] = {_key(alert): _row(alert) for alert in every}
    return tables


def _new_history_fits(plan: models.Plan, review: Review) -> dict[str, rows.Row] | None:
    """None if the stored fits hold, as nothing that they depend on has changed."""
    days = list(plan.history.values_list("pk", flat=True))
    if not days:
        return {}
    zones = time_zones(review.load)
    inputs = [days, review.plan.incidents, review.plan.false_pages_per_week, sorted(zones.items()), rows.code_stamp()]
    stamp = rows.stamp(inputs)
    if models.HistoryFit.objects.filter(plan=plan, fitted_to=stamp).exists():
        return None
    fitted = fit_rows(fit(history.load(plan), review.plan, zones))
    return {key: row | {"fitted_to": stamp} for key, row in fitted.items()}


def _load_changed_since_forecast(plan: models.Plan) -> bool:
    if not plan.forecast_fit_revision:
        return False
    since = models.Change.objects.filter(revision__plan=plan, revision__number__gt=plan.forecast_fit_revision)
    return since.exclude(kind__in=WITHOUT_LOAD).exists()


def _row(alert: Alert | Unwatched) -> rows.Row:
    row: rows.Row = {
        "state": alert.state,
        "resource": alert.resource,
        "warn_after_s": None,
        "page_after_s": None,
        "capacity_problem": False,
        "detail": as_json(alert),
    }
    if isinstance(alert, Alert):
        row["warn_after_s"] = alert.warn_after_s
        row["page_after_s"] = alert.page_after_s
        row["capacity_problem"] = alert.capacity_problem
    return row


def exported(plan: models.Plan, form: str, waiting_url: str) -> str:
    # The settings alone give the version and the timeout, however large the plan is.
    deployment = build(validate(join({SETTINGS: plan.settings})))
    suggestions = Suggestions(queued_timeout=deployment.scheduler.queued_timeout.requeue_after)
    stored = models.Alert.objects.filter(plan=plan).order_by("-state", "resource")
    for page_after, detail in stored.values_list("page_after_s", "detail"):
        if page_after is None:
            suggestions.unwatched.append(from_json(Unwatched, detail))
        else:
            suggestions.alerts.append(Alert.from_json(detail))
    return export(suggestions, form, plan.name, deployment.version, waiting_url)


def replay_stored(plan: models.Plan, review: Review, usage: Usage, days: float) -> replaying.Replay:
    whole = history.load(plan)
    first = attempts.earliest_time(whole)
    last = attempts.latest_time(whole)
    if first is None or last is None:
        raise BadInput.because("The plan has no history. Import some, or sync from Airflow.")
    # At least half of the history is kept for fitting.
    start = max(last - days * 86400, (first + last) / 2)
    later = whole.filter(pl.min_horizontal(attempts.TIMES) >= start)
    training = replaying.before(whole, later)
    fits = fit(training, review.plan, time_zones(review.load))
    suggestions = suggest(review, usage, [fitted.alert for fitted in fits])
    result = replaying.replay(suggestions, review.plan, training, later)
    pages_first = sorted(result.firings, key=lambda firing: firing.severity != "page")
    result.firings = pages_first[:MOST_FIRINGS]
    return result
