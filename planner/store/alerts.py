"""A plan's stored thresholds, and replaying them on its history."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from planner.alerts import replay as replaying
from planner.alerts.export import export
from planner.alerts.fitting import Fit, fit
from planner.alerts.model import Alert, Suggestions, Unwatched
from planner.alerts.thresholds import suggest, time_zones
from planner.history import attempts
from planner.limits.routing import class_name
from planner.limits.usage import Usage
from planner.limits.versions import behaviour_of
from planner.plan.parts import with_defaults
from planner.plan.problems import BadInput
from planner.rules.review import Review
from planner.store import history, models, rows
from planner.store.staleness import WITHOUT_LOAD

MOST_FIRINGS = 200


def fit_rows(fits: list[Fit]) -> dict[str, rows.Row]:
    return {"/".join(own.alert.key): {"alert": asdict(own.alert), "series": own.series} for own in fits}


def alert_rows(plan: models.Plan, review: Review, usage: Usage) -> rows.Tables:
    """History is fitted again only if something that the fit depends on has changed."""
    document, zones = review.plan, time_zones(review.load)
    days = list(plan.history.values_list("pk", flat=True))
    stamp = rows.stamp(
        [days, document.incidents, document.false_pages_per_week, sorted(zones.items()), rows.code_stamp()]
    )
    tables: rows.Tables = {}
    if days and not models.HistoryFit.objects.filter(plan=plan, fitted_to=stamp).exists():
        fitted = fit_rows(fit(history.load(plan), document, zones))
        tables[models.HistoryFit] = {key: row | {"fitted_to": stamp} for key, row in fitted.items()}
    elif not days:
        tables[models.HistoryFit] = {}
    since = models.Change.objects.filter(revision__plan=plan, revision__number__gt=plan.forecast_fit_revision)
    if plan.forecast_fit_revision and since.exclude(kind__in=WITHOUT_LOAD).exists():
        tables[models.ForecastFit] = {}
    fits: Iterator[Any] = (
        row["alert"]
        for model in (models.ForecastFit, models.HistoryFit)
        for row in (tables[model].values() if model in tables else model.objects.filter(plan=plan).values("alert"))
    )
    suggestions = suggest(review, usage, map(Alert.from_json, fits))
    details = [*map(asdict, suggestions.alerts), *map(asdict, suggestions.unwatched)]
    return tables | {models.Alert: {f"{detail['state']}/{detail['resource']}": _row(detail) for detail in details}}


def _row(detail: dict[str, Any]) -> rows.Row:
    columns = {column: detail.get(column) for column in ("state", "resource", "warn_after_s", "page_after_s")}
    return columns | {"capacity_problem": detail.get("capacity_problem", False), "detail": detail}


def stored_suggestions(plan: models.Plan) -> Suggestions:
    details = list(
        models.Alert.objects.filter(plan=plan).order_by("-state", "resource").values_list("detail", flat=True)
    )
    return Suggestions(
        [Alert.from_json(detail) for detail in details if "basis" in detail],
        [Unwatched(**detail) for detail in details if "basis" not in detail],
        with_defaults("settings", plan.settings)["task_queued_timeout"],
    )


def exported(plan: models.Plan, form: str, waiting_url: str) -> str:
    settings = with_defaults("settings", plan.settings)
    behaviour, _ = behaviour_of(settings.get("version"), map(class_name, settings["executors"]))
    return export(stored_suggestions(plan), form, plan.name, str(behaviour), waiting_url)


def replay_stored(plan: models.Plan, review: Review, usage: Usage, days: float) -> dict[str, Any]:
    whole, document = history.load(plan), review.plan
    first, last = attempts.earliest_time(whole), attempts.latest_time(whole)
    if first is None or last is None:
        raise BadInput.because("The plan has no history. Import some, or sync from Airflow.")
    # At least half of the history is kept for fitting.
    later = whole.filter(pl.min_horizontal(attempts.TIMES) >= max(last - days * 86400, (first + last) / 2))
    training = replaying.before(whole, later)
    suggestions = suggest(review, usage, [own.alert for own in fit(training, document, time_zones(review.load))])
    result = replaying.replay(suggestions, document, training, later)
    return result | {"firings": sorted(result["firings"], key=lambda firing: firing["severity"])[:MOST_FIRINGS]}
