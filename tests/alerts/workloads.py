"""Generated history with faults in it. It has its own small queueing model, apart from the forecast's."""

import heapq
from collections import deque
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from planner.history import attempts

START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
DAY, WEEK = 86400, 7 * 86400
KINDS = ("steady", "hourly", "nightly", "weekday")
POOLS, WORKERS, QUEUE_OF = (
    {"warehouse": 6, "api": 4, "light": 16},
    {"etl": 8, "default": 12},
    {"warehouse": "etl", "api": "etl", "light": "default"},
)
FAULT_LENGTH = 2 * 3600


def arrivals(kind, rng, start, days, zone):
    found = []
    for pool, gap in (("warehouse", 100), ("api", 150), ("light", 45)):
        found += [(time, pool) for time in start + np.sort(rng.uniform(0, days * DAY, days * DAY // gap))]
    for hour in range(days * 24):
        local = datetime.fromtimestamp(start + hour * 3600, ZoneInfo(zone))
        is_due = {"hourly": True, "nightly": local.hour == 4, "weekday": local.hour == 9 and local.weekday() < 5}.get(
            kind
        )
        size = rng.poisson(25 if kind == "hourly" else 150) if is_due else 0
        found += [(start + hour * 3600 + second, "warehouse") for second in rng.uniform(0, 60, size)]
    return sorted(found)


def history(kind, seed, days, start=START, faults=(), zone="UTC"):
    """A fault is its kind (workers, pool or slow), what it strikes, and when it begins."""
    rng = np.random.default_rng(seed)
    events = [
        (time, index, "arrives", pool) for index, (time, pool) in enumerate(arrivals(kind, rng, start, days, zone))
    ]
    rows = [{"pool": pool, "queue": QUEUE_OF[pool], "scheduled_at": time} for time, _, _, pool in events]
    events += [(begins + FAULT_LENGTH, -1, "mended", "") for _, _, begins in faults]
    heapq.heapify(events)
    lines, free = {name: deque() for name in POOLS | WORKERS}, POOLS | WORKERS

    def struck(fault, name):
        return any(own[:2] == (fault, name) and own[2] <= now < own[2] + FAULT_LENGTH for own in faults)

    while events:
        now, index, what, pool = heapq.heappop(events)
        if what == "arrives":
            lines[pool].append(index)
        elif what == "ends":
            free[pool], free[QUEUE_OF[pool]] = free[pool] + 1, free[QUEUE_OF[pool]] + 1
        for name in POOLS:
            while lines[name] and free[name] and not struck("pool", name):
                free[name] -= 1
                rows[lines[name][0]]["queued_at"] = now
                lines[QUEUE_OF[name]].append(lines[name].popleft())
        for name in WORKERS:
            while lines[name] and free[name] and not struck("workers", name):
                free[name] -= 1
                row = rows[index := lines[name].popleft()]
                row["started_at"], row["ended_at"] = (
                    now,
                    now + rng.lognormal(4.6, 0.5) * (10 if struck("slow", row["pool"]) else 1),
                )
                heapq.heappush(events, (row["ended_at"], index, "ends", row["pool"]))
    names = {"dag_id": pl.lit("d"), "task_id": pl.col("pool"), "state": pl.lit("success")}
    frame = pl.DataFrame(rows).with_columns(
        **names, run_id=pl.col("scheduled_at").cast(str), map_index=-1, try_number=1, pool_slots=1
    )
    return attempts.clean(frame.select(attempts.COLUMNS).cast(attempts.SCHEMA))


def faults_for(rng, start):
    """One a day, each at a random time."""
    strikes = [
        ("workers", "etl"),
        ("pool", "warehouse"),
        ("slow", "warehouse"),
        ("workers", "default"),
        ("pool", "api"),
        ("slow", "api"),
    ]
    return [(*strike, start + DAY * day + rng.uniform(0, DAY - 6 * 3600)) for day, strike in enumerate(strikes)]


def plan_document(zone="UTC", **fields):
    tasks = [{"task_id": pool, "pool": pool, "queue": queue} for pool, queue in QUEUE_OF.items()]
    return {
        "pools": [{"name": name, "slots": slots} for name, slots in POOLS.items()],
        "workers": [{"name": name, "queues": [name], "concurrency": slots} for name, slots in WORKERS.items()],
        "dags": [{"dag_id": "d", "schedule": "0 4 * * *", "timezone": zone, "tasks": tasks}],
        **fields,
    }
