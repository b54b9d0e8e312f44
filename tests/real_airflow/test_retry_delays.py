"""Our delay formulas against the code in Airflow and Prefect themselves."""

import json
import os
import statistics
import subprocess

import pytest

from planner.limits.retries import Retries
from planner.limits.versions import behaviour_of
from tests.real_airflow.environments import NEWEST, airflow_python
from tests.rules.test_load import spec

pytestmark = pytest.mark.airflow

AIRFLOW = """
import json, sys
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from airflow.models.taskinstance import TaskInstance

def delay(base, factor, cap, attempt, number):
    end = datetime(2027, 1, 1, tzinfo=timezone.utc)
    task = SimpleNamespace(retry_delay=timedelta(seconds=base), retry_exponential_backoff=factor or 0,
                           max_retry_delay=cap and timedelta(seconds=cap))
    instance = SimpleNamespace(task=task, try_number=attempt, dag_id="d", task_id=f"t{number}", end_date=end,
                               logical_date=end, execution_date=end, retry_delay_override=None)
    if hasattr(TaskInstance, "_compute_retry_deadline"):
        ends = TaskInstance._compute_retry_deadline(instance, failed_try_number=attempt, failed_end_date=end)
        return (ends - end).total_seconds()
    return (TaskInstance.next_retry_datetime(instance) - end).total_seconds()

print(json.dumps([[delay(*case, number) for number in range(1500)] for case in json.loads(sys.argv[1])]))
"""
PREFECT = """
import json, random
from prefect.tasks import exponential_backoff
from prefect.utilities.math import clamped_poisson_interval

random.seed(1)
jittered = {j: [clamped_poisson_interval(100, clamping_factor=j) for _ in range(20000)] for j in (0.3, 1, 2)}
print(json.dumps([exponential_backoff(backoff_factor=0.5)(6), jittered]))
"""
CASES = [(10, None, 5, 3), (10, 2, None, 1), (7, 3, None, 2), (0.3, 2, None, 2), (10, 2, 50, 3), (300, 2, None, 12)]


def last_line(command, **env):
    return json.loads(subprocess.check_output(command, text=True, env=os.environ | env).splitlines()[-1])


@pytest.mark.parametrize("version", ["2.11.2", "3.1.8", NEWEST])
def test_airflows_delays(version, tmp_path):
    drawn = last_line([airflow_python(version), "-c", AIRFLOW, json.dumps(CASES)], AIRFLOW_HOME=str(tmp_path))
    for (base, factor, cap, attempt), real in zip(CASES, drawn, strict=True):
        retried = spec(retry_delay=base, retry_backoff=factor, max_retry_delay=cap)
        ours = Retries(retried, behaviour_of(version)[0]).delay_after(attempt)
        assert (ours.least, ours.most) == (min(real), max(real))
        assert ours.mean == pytest.approx(statistics.mean(real), rel=0.02)


def test_prefects_delays(tmp_path):
    command = ["uv", "run", "-q", "--no-project", "--isolated", "--with", "prefect>=3,<4", "python", "-c", PREFECT]
    series, jittered = last_line(command, PREFECT_HOME=str(tmp_path), DO_NOT_TRACK="1", UV_NO_SYNC="0")
    behaviour, backing_off = behaviour_of(None)[0], spec(retry_delay=0.5, retry_backoff=2, retry_style="prefect")
    assert [Retries(backing_off, behaviour).delay_after(attempt).mean for attempt in range(1, 7)] == series
    for jitter, real in jittered.items():
        ours = Retries(spec(retry_delay=100, retry_jitter=jitter, retry_style="prefect"), behaviour).delay_after(1)
        assert (ours.least, ours.mean, ours.most) == pytest.approx(
            (min(real), statistics.mean(real), max(real)), rel=0.01
        )
