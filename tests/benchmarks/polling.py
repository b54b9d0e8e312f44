"""The longest gap between polls while an advice job and a forecast run on 2,000 DAGs.

python -m tests.benchmarks.polling [SECONDS]
"""

import sys
import tempfile
import time
from itertools import pairwise

from tests.forecast.simpy_model import workload
from tests.servers import eventually, slotwise_server
from tests.stand_in import TOKEN, StandIn, serving


def poll_time(site, url):
    """When the last poll that was recorded began, as Prometheus would work it out."""
    lines = site.api.get(f"{url}/metrics/").text.splitlines()
    age = next(line.rpartition(" ")[2] for line in lines if line.startswith("slotwise_poll_age_seconds"))
    return time.time() - float(age)


def imported(site, plan):
    return f"/api/v1/plans/{site.api.post('/api/v1/plans/import/', json=plan).raise_for_status().json()['id']}"


def main(seconds):
    with tempfile.TemporaryDirectory() as folder, serving(StandIn()) as airflow, slotwise_server(folder) as site:
        large = imported(site, workload(2000, 20, 20, 16, 100) | {"name": "large"})
        watched = imported(site, workload(1, 1, 1, 1, 1) | {"name": "watched"})
        site.api.put(f"{watched}/connection/", json={"url": airflow.url, "token": TOKEN, "sync_every": 1})
        eventually(lambda: poll_time(site, watched) > 0)
        started, polls = time.time(), [poll_time(site, watched)]
        advice = site.api.post(f"{large}/advice/", json={"wait_goal": "1m"})
        forecast = None
        while time.time() < started + seconds:
            time.sleep(2)
            if forecast is None and time.time() > started + 30:
                forecast = site.api.post(f"{large}/forecast/", json={"replications": 3, "days": 1})
            if (latest := poll_time(site, watched)) > polls[-1] + 5:
                polls.append(latest)
        gaps = [later - earlier for earlier, later in pairwise([*polls, time.time()])]
        syncs = [job["status"] for job in site.api.get(f"{watched}/jobs/").json()["results"]]
        print(f"In {seconds} s: {len(polls)} polls, longest gap {max(gaps):.0f} s, {syncs.count('done')} timer syncs")
        for answer in (advice, forecast):
            job = site.api.get(answer.headers["Location"]).json()
            print(f"{job['kind']}: {job['status']} {job['message']}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
