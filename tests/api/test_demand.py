"""Demand and thresholds are worked out once for each change."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction

from planner.store import demand, models
from planner.store.turns import taking_turns


@pytest.fixture
def workings(monkeypatch):
    """Gets an entry each time that demand is worked out."""
    loads = []
    usage = demand.usage

    def counted(load):
        loads.append(load)
        return usage(load)

    monkeypatch.setattr(demand, "usage", counted)
    return loads


def history_of(run_id):
    start = datetime.now(UTC) - timedelta(hours=1)
    times = ",".join((start + timedelta(seconds=seconds)).isoformat() for seconds in (0, 5, 10, 70))
    return (
        "dag_id,run_id,task_id,state,pool,queue,scheduled_at,queued_at,started_at,ended_at\n"
        f"etl,{run_id},load,success,lake,default,{times}\n"
    )


def test_a_history_import_works_them_out_once_whether_or_not_it_changes_the_plan(api, workings):
    plan_id = api.post("/api/v1/plans/", {"name": "from history"}).json()["id"]
    seen = []
    for run_id in ("first", "second"):
        workings.clear()
        answer = api.post(f"/api/v1/plans/{plan_id}/sources/", history_of(run_id), "text/csv").json()
        api.get(f"/api/v1/plans/{plan_id}/alerts/")
        seen.append((answer["change_count"] > 0, len(workings)))
    assert seen == [(True, 1), (False, 1)]


def outdate(plan):
    models.Plan.objects.filter(pk=plan.pk).update(demand_wanted=plan.demand_wanted + 1)
    plan.refresh_from_db()


@pytest.mark.django_db(transaction=True)
def test_readers_and_the_worker_share_one_working(plan, workings):
    outdate(plan)
    all_saw_it_outdated = threading.Barrier(3)

    def read(_):
        try:
            loaded = models.Plan.objects.get(pk=plan.pk)
            all_saw_it_outdated.wait()
            return demand.with_current_demand(loaded).has_current_demand
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as readers:
        assert list(readers.map(read, range(3))) == [True, True, True]
    demand.store_demand_later.call_local(plan.pk, plan.demand_wanted)
    assert len(workings) == 1


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_writing", [False, True])
def test_a_reader_is_not_stopped_by_a_worker_that_hangs(plan, settings, is_writing):
    """One that is writing does not wait at all, since the worker could be waiting for it."""
    outdate(plan)
    settings.LOCK_WAIT = 3600 if is_writing else 0.05

    def read():
        try:
            if is_writing:
                with transaction.atomic():
                    return demand.with_current_demand(plan).has_current_demand
            return demand.with_current_demand(plan).has_current_demand
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as reader, taking_turns(plan.pk):
        assert reader.submit(read).result(timeout=60)
