"""Thresholds learnt from simulated history, for a deployment that has no real history yet."""

from dataclasses import replace

from planner.alerts.fitting import Fit, fit
from planner.alerts.model import Key
from planner.alerts.thresholds import time_zones, waits_in
from planner.forecast.simulation import Simulator
from planner.forecast.traces import first_replication
from planner.plan.schema import Plan

DAYS = 21
MOST_ATTEMPTS = 3_000_000


def fit_to_forecast(plan: Plan, simulator: Simulator) -> list[Fit]:
    """Backfills are left out: they are not normal load."""
    ordinary = replace(plan, backfills=[])
    each_day = replace(simulator, days=1).tables(ordinary).instances
    days = max(1, min(DAYS, MOST_ATTEMPTS // (each_day + 1)))
    tables = replace(simulator, days=days).tables(ordinary)
    simulated = {tables.deployment.dags[index] for index in set(tables.runs["dag"].tolist())}
    partly_simulated: set[Key] = set()
    for task in tables.review.load.tasks:
        if task.dag not in simulated:
            partly_simulated.update(waits_in(task))
    fits = fit(first_replication(tables, simulator.seed), plan, time_zones(tables.review.load), "forecast")
    for fitted in fits:
        if fitted.alert.key in partly_simulated:
            fitted.alert.reason += " DAGs with no schedule, or a rare one, use it too, and were not simulated."
    return fits
