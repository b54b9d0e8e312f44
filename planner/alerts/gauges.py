"""The gauges that Airflow lacks, as Prometheus scrapes them."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

AGE = "slotwise_oldest_waiting_seconds"
WAITING = "slotwise_waiting_attempts"
SINCE_START = "slotwise_since_last_start_seconds"
POLL_AGE = "slotwise_poll_age_seconds"
POLL_OK = "slotwise_poll_success"
HELP = {
    AGE: "Age of the oldest waiting attempt: by pool in scheduled, by queue in queued.",
    WAITING: "Attempts that are waiting.",
    SINCE_START: "Time since an attempt last got through, or since polling began.",
    POLL_AGE: "Time since the last poll that succeeded. The other gauges are as of that poll.",
    POLL_OK: "Whether the last poll succeeded.",
}


@dataclass
class Reading:
    """The gauges of one pool or queue."""

    state: str
    resource: str
    waiting: int
    oldest_s: float
    since_start_s: float


class _Scrape(Collector):
    """The values come from the database, so no process keeps a registry of them."""

    def __init__(self) -> None:
        self.gauges = {name: GaugeMetricFamily(name, description) for name, description in HELP.items()}

    def add(self, name: str, labels: dict[str, str], value: float) -> None:
        self.gauges[name].add_sample(name, labels, round(value, 1))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self.gauges.values()


def exposition(plan: str, readings: list[Reading], poll_age: float, poll_ok: bool) -> str:
    scrape = _Scrape()
    for reading in readings:
        labels = {"plan": plan, "state": reading.state, "resource": reading.resource}
        scrape.add(AGE, labels, reading.oldest_s)
        scrape.add(WAITING, labels, reading.waiting)
        scrape.add(SINCE_START, labels, reading.since_start_s)
    scrape.add(POLL_AGE, {"plan": plan}, poll_age)
    scrape.add(POLL_OK, {"plan": plan}, int(poll_ok))
    return generate_latest(scrape).decode()
