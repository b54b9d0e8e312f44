"""Polls, syncs and timers go on, whatever else the workers are doing."""

import os
import signal
import socket
import threading
from contextlib import contextmanager

import pytest
from huey.contrib.djhuey import HUEY

from planner.store import jobs, models, timers, watching
from tests.forecast.simpy_model import workload
from tests.helpers import document
from tests.operations.test_faults import imported, rows
from tests.servers import eventually, slotwise_server
from tests.stand_in import TOKEN, StandIn, serving


@contextmanager
def hanging_airflow():
    """It lets clients connect, and never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def connected(site, name, address, **options):
    url = imported(site, document(name=name))
    site.api.put(f"{url}/connection/", json={"url": address, "token": TOKEN, **options}).raise_for_status()
    return url


def test_each_airflow_is_polled_in_its_turn_and_never_twice_at_once(plan, monkeypatch):
    connection = models.Connection.objects.create(plan=plan, url="http://127.0.0.1:1", next_poll_at=1)
    started, may_end, clock = [], threading.Semaphore(0), [1000]
    monkeypatch.setattr(timers, "poll", lambda pk: may_end.acquire(timeout=30))
    monkeypatch.setattr(watching, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    polls = watching.Polls()

    def look_at(moment, ending=True):
        clock[0], before = moment, len(polls.running)
        polls.start_due()
        if len(polls.running) > before:
            started.append(moment)
        if ending and polls.running:
            may_end.release()
            eventually(lambda: not polls.running)

    look_at(1000)
    look_at(1029)
    look_at(1030, ending=False)
    look_at(1100)
    look_at(1101)
    timers.poll_now(connection)
    look_at(1102)
    assert started == [1000, 1030, 1101, 1102]


@pytest.mark.django_db(transaction=True)
def test_the_parts_of_a_search_leave_threads_for_other_jobs_and_a_sync_joins_no_queue(plan, monkeypatch):
    HUEY.storage.flush_all()
    search = jobs.start(plan, "advice", {}, "owner")
    HUEY.dequeue()
    for _ in range(6):
        jobs.start_part(search, "trial", {})
    jobs.start(plan, "sync", {"dry_run": False}, "owner")
    jobs.start(plan, "upgrade", {}, "owner")
    begun = []

    def stay_busy(job_id):
        """While this job runs, another thread takes the next message."""
        begun.append(models.Job.objects.get(pk=job_id).kind)
        while message := HUEY.dequeue():
            HUEY.execute(message)

    monkeypatch.setattr(jobs, "perform", stay_busy)
    HUEY.execute(HUEY.dequeue())
    assert begun == ["upgrade", "trial", "trial", "trial"]
    assert HUEY.scheduled_count() + HUEY.pending_count() == 3


@pytest.mark.processes
def test_polls_and_timer_syncs_go_on_beside_long_jobs_and_hanging_airflows(tmp_path, database):
    with serving(StandIn()) as airflow, hanging_airflow() as hanging, slotwise_server(tmp_path, **database) as site:
        large = imported(site, workload(200, 20, 4, 50, 50) | {"name": "large"})
        for seed in range(7):
            site.api.post(f"{large}/forecast/", json={"seed": seed, "replications": 1000, "days": 60})
        forecasts = "SELECT status, count(*) FROM store_job WHERE kind = 'forecast' GROUP BY status ORDER BY status"
        every_thread_busy = [("queued", 1), ("running", 6)]
        eventually(lambda: rows(site.env, forecasts) == every_thread_busy)
        for number in range(8):
            site.api.post(f"{connected(site, f'hanging {number}', hanging)}/sync/").raise_for_status()

        healthy = connected(site, "healthy", airflow.url, sync_every=1)
        polled = "SELECT max(polled_at) FROM store_connection"
        first = eventually(lambda: rows(site.env, polled)[0][0])
        eventually(lambda: rows(site.env, polled)[0][0] > first)
        eventually(lambda: [job for job in site.api.get(f"{healthy}/jobs/").json()["results"] if job["progress"] == 1])
        assert rows(site.env, forecasts) == every_thread_busy


@pytest.mark.processes
def test_the_sync_of_a_killed_process_fails_and_the_next_one_runs(tmp_path, database):
    with serving(StandIn()) as airflow, hanging_airflow() as hanging, slotwise_server(tmp_path, **database) as site:
        url = connected(site, "p", hanging, poll=False)
        site.api.post(f"{url}/sync/")
        ((worker,),) = eventually(lambda: rows(site.env, "SELECT worker FROM store_job WHERE status = 'running'"))
        os.kill(int(worker.rpartition(":")[2]), signal.SIGKILL)
        ended = eventually(lambda: rows(site.env, "SELECT status, message FROM store_job WHERE status != 'running'"))
        assert ended == [("failed", jobs.WORKER_STOPPED)]
        site.api.put(f"{url}/connection/", json={"url": airflow.url, "token": TOKEN, "poll": False})
        again = site.api.post(f"{url}/sync/").headers["Location"]
        assert eventually(lambda: site.api.get(again).json()["result"])["revision"]
