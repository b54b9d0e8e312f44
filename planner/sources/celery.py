"""Live workers, from `celery inspect active_queues`, `celery inspect stats` and `airflow celery list-workers`."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import Any

from planner.plan.parts import Data, Parts
from planner.sources.fragment import Fragment
from planner.sources.loose import mapping, mappings, sequence

KIND = "Celery inspection"
NO_REPLY = re.compile(r"No nodes replied|No active Celery workers|No data found|kombu\.exceptions\.|Error: No nodes")
Workers = dict[str, Data]


def workers_in(document: Any) -> Workers | None:
    """None if the document is not the output of one of the three commands."""
    if mappings(document) and all("worker_name" in entry for entry in mappings(document)):
        return {
            str(e["worker_name"]): {"queues": list(map(str, sequence(e.get("queues"))))} for e in mappings(document)
        }
    if not mapping(document) or not all("@" in name for name in document):
        return None
    workers: Workers = {}
    for name, reply in document.items():
        if isinstance(reply, list):
            workers[name] = {"queues": [str(queue.get("name")) for queue in mappings(reply)]}
        else:
            # An autoscaling worker reports only its present size as max-concurrency.
            size = mapping(reply, "autoscaler").get("max") or mapping(reply, "pool").get("max-concurrency")
            workers[name] = {"concurrency": size} if isinstance(size, int) else {}
    return workers


def read_inspections(name: str, inspections: list[Workers]) -> Fragment:
    fragment = Fragment(KIND, name)
    workers: Workers = defaultdict(dict)
    for inspection in inspections:
        for worker, facts in inspection.items():
            workers[worker] |= facts
    alike: dict[str, list[str]] = defaultdict(list)
    for worker in sorted(workers):
        facts = workers[worker]
        alike[repr((sorted(facts.get("queues", [worker])), facts.get("concurrency")))].append(worker)
    for members in alike.values():
        group = _group_name(members, fragment.parts)
        fragment.parts["worker", group] = {"name": group, "replicas": len(members), **workers[members[0]]}
    if not workers:
        fragment.unknown["Workers"] = "No worker replied, which does not show that there are none. Inspect again."
    elif any("queues" in facts for facts in workers.values()):
        fragment.complete.add("worker")
    return fragment


def _group_name(members: list[str], taken: Parts) -> str:
    hosts = [member.removeprefix("celery@") for member in members]
    shared = takewhile(lambda words: len(set(words)) == 1, zip(*(host.split("-") for host in hosts), strict=False))
    stem = "-".join(words[0] for words in shared)
    return stem if len(stem) > 2 and ("worker", stem) not in taken else hosts[0]


def match_to_groups(fragment: Fragment, parts: Parts) -> None:
    """Fit live workers to the groups that the plan has, so that names and scaling ranges are kept."""
    stored = {key: data for (kind, key), data in parts.items() if kind == "worker"}
    matched: Parts = {}
    for (_, name), live in fragment.parts.items():
        same_queues = (
            key for key, data in stored.items() if _reads(data) == _reads(live) and ("worker", key) not in matched
        )
        owning = (key for key in sorted(stored, key=len, reverse=True) if name.startswith(f"{key}-"))
        key = name if name in stored else next(same_queues if "queues" in live else owning, name)
        if ("worker", key) in fragment.parts and key != name:
            key = name
        old = stored.get(key, {})
        group = ({} if old else {"queues": None}) | live | {"name": key}
        if old.get("max_replicas") is not None or (old and "queues" not in live):
            del group["replicas"]  # It is only how many are up now.
        if "concurrency" not in old | live:
            fragment.unknown[f"workers.{key}.concurrency"] = "Import the output of `celery inspect stats --json`."
        if (old | group).get("queues", ()) is None:
            fragment.unknown[f"workers.{key}.queues"] = "Import the output of `celery inspect active_queues --json`."
        matched["worker", key] = group
    for key, data in stored.items():
        # A group that has scaled to zero does not reply, and neither does an Edge worker.
        if (data.get("replicas") == 0 and data.get("max_replicas")) or data.get("executor") == "EdgeExecutor":
            matched.setdefault(("worker", key), {})
    fragment.parts = matched


def _reads(group: Data) -> list[str]:
    return sorted(group.get("queues", ["default"]) or ())
