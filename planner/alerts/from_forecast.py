"""Thresholds learnt from simulated history, for a deployment that has no real history yet."""

from dataclasses import replace

from planner.alerts.fitting import Fit, fit
from planner.alerts.thresholds import time_zones
from planner.forecast.simulation import Simulator
from planner.forecast.traces import first_replication
from planner.plan.schema import Plan

DAYS, MOST_ATTEMPTS = 21, 3_000_000


def fit_to_forecast(plan: Plan, simulator: Simulator) -> list[Fit]:
    """Backfills are left out: they are not normal load."""
    ordinary = replace(plan, backfills=[])
    each_day = replace(simulator, days=1).tables(ordinary).instances
    tables = replace(simulator, days=max(1, min(DAYS, MOST_ATTEMPTS // (each_day + 1)))).tables(ordinary)
    simulated = {tables.deployment.dags[index] for index in set(tables.runs["dag"].tolist())}
    lanes = [task.lane for task in tables.review.load.tasks if task.lane and task.dag not in simulated]
    unseen = {("scheduled", lane.pool.resource) for lane in lanes} | {("queued", lane.route.queue) for lane in lanes}
    fits = fit(first_replication(tables, simulator.seed), plan, time_zones(tables.review.load), "forecast")
    for own in fits:
        if own.alert.key in unseen:
            own.alert.reason += " DAGs with no schedule, or a rare one, use it too, and were not simulated."
    return fits
