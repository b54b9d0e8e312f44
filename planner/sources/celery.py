"""Live workers, from `celery inspect active_queues`, `celery inspect stats` and `airflow celery list-workers`."""

import re
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Layer, Place
from planner.plan.parts import SETTINGS, Data, checked
from planner.sources.loose import mapping, mappings, sequence
from planner.sources.reading import Reading

NO_REPLY = re.compile(r"No nodes replied|No active Celery workers|No data found|kombu\.exceptions\.|Error: No nodes")
# The queues and the concurrency of each worker that replied, as far as it gave them.
Workers = dict[str, Data]


def recognises(document: Any) -> bool:
    if rows := mappings(document):
        return all("worker_name" in row for row in rows)
    return bool(mapping(document)) and all("@" in name for name in document)


def workers_in(document: Any) -> Workers:
    workers: Workers = {}
    for row in mappings(document):
        workers[str(row["worker_name"])] = {"queues": [str(queue) for queue in sequence(row.get("queues"))]}
    for name, reply in mapping(document).items():
        workers[name] = _facts_in(reply)
    return {name: checked("worker", facts) for name, facts in workers.items()}


def _facts_in(reply: Any) -> Data:
    if isinstance(reply, list):
        return {"queues": [str(queue.get("name")) for queue in mappings(reply)]}
    # An autoscaling worker reports only its present size as max-concurrency.
    size = mapping(reply, "autoscaler").get("max") or mapping(reply, "pool").get("max-concurrency")
    return {"concurrency": size} if isinstance(size, int) and size > 0 else {}


def read_inspections(name: str, inspections: list[Workers], earlier: Layer | None) -> Reading:
    """The layer holds only the workers so far. They become groups once the other layers are known."""
    reading = Reading(SourceKind.INSPECTION, name)
    replied: Workers = {}
    for inspection in inspections:
        for worker, facts in inspection.items():
            replied[worker] = replied.get(worker, {}) | facts
    known: Workers = earlier.memo.get("workers", {}) if earlier else {}
    if any("queues" in facts for facts in replied.values()):
        workers = {worker: _known_size(worker, facts, known) | facts for worker, facts in replied.items()}
    else:
        workers = known | {worker: known.get(worker, {}) | facts for worker, facts in replied.items()}
    reading.memo = {"workers": workers, "groups": earlier.memo.get("groups", {}) if earlier else {}}
    if not replied:
        how = "No worker replied, which does not show that there are none. Inspect again."
        reading.ask("Workers", how, Place(*SETTINGS, ALL_OF["worker"]))
        reading.notes.append("No worker replied, so the workers are as they were.")
    return reading


def _known_size(worker: str, facts: Data, known: Workers) -> Data:
    """Queues and concurrency come from two commands, and pods have new names each time that they start."""
    if "concurrency" in known.get(worker, ()):
        return {"concurrency": known[worker]["concurrency"]}
    queues = sorted(facts.get("queues", ()))
    sizes = {other.get("concurrency") for other in known.values() if sorted(other.get("queues", ())) == queues}
    return {"concurrency": sizes.pop()} if len(sizes) == 1 and None not in sizes else {}
