"""Forecasts, scenarios, backfill plans and advice as jobs. Each works on the revision that its job names."""

import time
from dataclasses import replace

from planner.alerts.from_forecast import fit_to_forecast
from planner.forecast import scenario
from planner.forecast.advice import Adviser
from planner.forecast.backfill import plan_backfill
from planner.forecast.observed import Observed, observe
from planner.forecast.options import AdviceOptions, BackfillOptions, ForecastOptions, ScenarioOptions
from planner.forecast.replications import Progress
from planner.forecast.results.forecast import DagWithTimeline, StoredForecast
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.forecast.summary import first_runs, use_by_hour
from planner.forecast.traces import timelines
from planner.forecast.trials import Trial, TrialResult, run_trial
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.serializing import Json, as_json, from_json
from planner.store import demand, history, jobs, models, plans, rows
from planner.store.alerts import fit_rows

MOST_ROWS = 200
PAUSE_BETWEEN_CHECKS = 0.2


def _plan_of(job: models.Job) -> schema.Plan:
    return plans.load(job.plan, job.revision)


def _observed(job: models.Job) -> Observed:
    return observe(history.load(job.plan))


def forecast(job: models.Job, progress: Progress) -> Json:
    plan = _plan_of(job)
    simulator = Simulator.of(from_json(ForecastOptions, job.arguments), _observed(job))
    found = simulator.forecast(plan, progress)
    dag_rows = [(job.pk, dag.dag_id, as_json(dag)) for dag in _dags_with_timelines(found, simulator.seed)]

    progress(1, "Learning alert thresholds from it")
    fits = fit_rows(fit_to_forecast(plan, simulator))
    with plans.locked(job.plan):
        rows.insert(models.DagForecast, ["job_id", "key", "data"], dag_rows)
        rows.sync(models.ForecastFit, job.plan, fits)
        job.plan.forecast_fit_revision = job.revision
        job.plan.demand_wanted += 1
        job.plan.save(update_fields=["forecast_fit_revision", "demand_wanted"])
    # The new thresholds are worked out without the lock, which on SQLite every poll needs too.
    demand.with_current_demand(job.plan)

    shortened = replace(found.result, waits=found.result.waits[:MOST_ROWS], dags=found.result.dags[:MOST_ROWS])
    runs = first_runs(found.totals, MOST_ROWS)
    return as_json(StoredForecast(**vars(shortened), runs=runs, use_by_hour=use_by_hour(found.totals)))


def _dags_with_timelines(found: Forecast, seed: int) -> list[DagWithTimeline]:
    by_dag = timelines(found.totals, seed)
    return [DagWithTimeline(**vars(dag), timeline=by_dag.get(dag.dag_id)) for dag in found.result.dags]


def what_if(job: models.Job, progress: Progress) -> Json:
    options = from_json(ScenarioOptions, job.arguments)
    simulator = Simulator.of(options, _observed(job))
    return as_json(scenario.compare(_plan_of(job), options.changes, simulator, progress))


def backfill(job: models.Job, progress: Progress) -> Json:
    options = from_json(BackfillOptions, job.arguments)
    return as_json(plan_backfill(_plan_of(job), options, _observed(job), progress))


def advice(job: models.Job, progress: Progress) -> Json:
    options = from_json(AdviceOptions, job.arguments)
    adviser = Adviser(_plan_of(job), options, Simulator.of(options, _observed(job)), progress)
    return as_json(adviser.advise(lambda trials: _run_as_jobs(job, trials, progress)))


def trial(job: models.Job, progress: Progress) -> Json:
    wanted = from_json(Trial, job.arguments)
    simulator = Simulator.of(wanted.options, _observed(job))
    result = run_trial(_plan_of(job), wanted, simulator, part_of(progress, 0, 0, ""))
    result.outcome.summary = result.summary
    return as_json(result)


def _run_as_jobs(job: models.Job, trials: list[Trial], progress: Progress) -> list[TrialResult]:
    for wanted in trials:
        jobs.start_part(job, "trial", as_json(wanted))
    try:
        _finish_parts(job, len(trials), progress)
        unsuccessful = job.parts.exclude(status="done").first()
        if unsuccessful:
            raise BadInput.because(unsuccessful.message or "Part of the search was cancelled.")
        return [from_json(TrialResult, part.result or {}) for part in job.parts.order_by("id")]
    finally:
        job.parts.filter(status__in=models.Job.ACTIVE).update(status="cancelled")


def _finish_parts(job: models.Job, total: int, progress: Progress) -> None:
    """Any worker can take a part. This one takes them too, so it never waits for a free worker."""
    while True:
        active = list(job.parts.filter(status__in=models.Job.ACTIVE).values_list("pk", "status"))
        if not active:
            return
        done = total - len(active)
        progress(0.1 + 0.8 * done / total, f"Tried {done} of {total} changes")
        unclaimed = [pk for pk, status in active if status == "queued"]
        if unclaimed:
            jobs.perform(unclaimed[0])
        else:
            time.sleep(PAUSE_BETWEEN_CHECKS)
            jobs.fail_silent_jobs()
