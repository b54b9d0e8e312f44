"""Forecasts, scenarios, backfill plans and advice as jobs. Each works on the revision that its job names."""

import time
from typing import Any

import numpy as np

from planner.alerts.from_forecast import fit_to_forecast
from planner.forecast import scenario
from planner.forecast.advice import Adviser
from planner.forecast.backfill import plan_backfill
from planner.forecast.observed import observe
from planner.forecast.replications import Progress
from planner.forecast.simulation import Simulator, part_of
from planner.forecast.summary import runs_json
from planner.forecast.totals import Totals
from planner.forecast.traces import timelines
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.store import demand, history, jobs, models, plans, rows
from planner.store.alerts import fit_rows

Json = dict[str, Any]
MOST_ROWS, MOST_HEAT_ROWS = 200, 20


def _inputs(job: models.Job) -> tuple[schema.Plan, Simulator]:
    return plans.load(job.plan, job.revision), Simulator.of(job.arguments, observe(history.load(job.plan)))


def forecast(job: models.Job, progress: Progress) -> Json:
    plan, simulator = _inputs(job)
    found = simulator.forecast(plan, progress)
    lines, result = timelines(found.totals, simulator.seed), found.result
    details = [(job.pk, dag["dag_id"], dag | {"timeline": lines.get(dag["dag_id"])}) for dag in result["dags"]]
    progress(1, "Learning alert thresholds from it")
    fits = fit_rows(fit_to_forecast(plan, simulator))
    with plans.locked(job.plan):
        rows.insert(models.DagForecast, ["job_id", "key", "data"], details)
        rows.sync(models.ForecastFit, job.plan, fits)
        job.plan.forecast_fit_revision = job.revision
        job.plan.demand_wanted += 1
        job.plan.save(update_fields=["forecast_fit_revision", "demand_wanted"])
    # The new thresholds are worked out without the lock, which on SQLite every poll needs too.
    demand.with_current_demand(job.plan)
    cut = {key: result[key][:MOST_ROWS] for key in ("dags", "waits")}
    return result | cut | {"use_by_hour": _heat(found.totals), "runs": runs_json(found.totals)[:MOST_ROWS]}


def _heat(totals: Totals) -> list[Json]:
    """The share of each pool's and each queue's slots in use in each hour, for the fullest of them."""
    tables = totals.tables
    slots = {route.queue: route.slots for route in tables.deployment.routes if route.groups}
    sizes = np.array([*(pool.capacity for pool in tables.pools), *(slots.get(queue, 0) for queue in tables.queues)])
    shares = totals.sums["hours"] / totals.count / 3600 / np.where(sizes > 0, sizes, np.inf)[:, None]
    fullest = [
        index for index in np.argsort(-shares.max(axis=1), kind="stable")[:MOST_HEAT_ROWS] if shares[index].any()
    ]
    return [
        dict(zip(("state", "resource"), tables.resources[n], strict=True), shares=shares[n].round(2).tolist())
        for n in fullest
    ]


def what_if(job: models.Job, progress: Progress) -> Json:
    plan, simulator = _inputs(job)
    return scenario.compare(plan, job.arguments["changes"], simulator, progress)


def backfill(job: models.Job, progress: Progress) -> Json:
    plan, simulator = _inputs(job)
    return plan_backfill(plan, job.arguments, simulator.observed, progress)


def advice(job: models.Job, progress: Progress) -> Json:
    plan, simulator = _inputs(job)
    return Adviser(plan, job.arguments, simulator, progress).advise(lambda levers: _spread(job, levers, progress))


def trial(job: models.Job, progress: Progress) -> Json:
    plan, simulator = _inputs(job)
    lever = job.arguments["lever"]
    return {"summary": lever["title"]} | Adviser(plan, job.arguments, simulator, part_of(progress, 0, 0, "")).try_lever(
        lever
    )


def _spread(job: models.Job, levers: list[Json], progress: Progress) -> list[Json]:
    """Each lever is a job that any worker can take. This one takes them too, so it never waits for a free worker."""
    for lever in levers:
        jobs.start_part(job, "trial", job.arguments | {"lever": lever})
    try:
        while waiting := list(job.parts.filter(status__in=models.Job.ACTIVE).values_list("pk", "status")):
            done = len(levers) - len(waiting)
            progress(0.1 + 0.8 * done / len(levers), f"Tried {done} of {len(levers)} changes")
            if unclaimed := [pk for pk, status in waiting if status == "queued"]:
                jobs.perform(unclaimed[0])
            else:
                time.sleep(0.2)
                jobs.fail_silent_jobs()
        if failed := job.parts.exclude(status="done").first():
            raise BadInput.because(failed.message or "Part of the search was cancelled.")
        return [part.result or {} for part in job.parts.order_by("id")]
    finally:
        job.parts.filter(status__in=models.Job.ACTIVE).update(status="cancelled")
