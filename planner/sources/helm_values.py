"""The capacity keys of a Helm values file, in one shape for the official and the community chart.

A plan keeps these for each file, so that an override that comes later is laid over them as Helm would. Nothing else is
kept: values files hold secrets, even in a worker's command line.
"""

import re
from typing import Any

from planner.plan import text
from planner.plan.problems import BadInput
from planner.sources.config import KEPT, major_by_options, option_of, release_line
from planner.sources.containers import Component
from planner.sources.helm_charts import TYPICAL_KEYS, Values, is_community
from planner.sources.helm_containers import (
    CHARTS_WORKER_ARGS,
    TEMPLATE,
    UNRESOLVED,
    container_of,
    doubts_outside_workers,
    may_hold_a_worker,
)
from planner.sources.loose import is_on, mapping, mappings, whole
from planner.sources.triggerers import triggerer_options
from planner.sources.worker_command import options_of

POOL_KEYS = ("name", "slots", "description", "include_deferred")
# Under this, the keys that may start a worker which the values do not describe.
DOUBTS = "doubts"


def capacity_values(values: Values) -> Values:
    """Helm merges mappings and replaces lists, so what it replaces whole is kept in a list."""
    community = is_community(values)
    top = values["airflow"] if community else values
    kept = _environment(top)
    if community:
        kept["community"] = True
    tags = values.get("airflowVersion"), values.get("defaultAirflowTag"), mapping(top, "image").get("tag")
    for tag in (*tags, mapping(values, "images", "airflow").get("tag")):
        if version := release_line(tag):
            kept.setdefault("version", version)
    if mapping(values, "data").keys() & TYPICAL_KEYS["data"]:
        kept["has_database"] = True
    if "extraEnvFrom" in top:
        kept["has_env_from"] = bool(top["extraEnvFrom"])
    sections = {(name, "") for name in mapping(top, "config")}
    if "apiServer" in values or major_by_options(sections) == "3":
        kept["major"] = "3"
    if "executor" in top:
        kept["executor"] = _text(top["executor"])
    kept["config"] = _config(mapping(top, "config"), community)
    kept[DOUBTS] = doubts_outside_workers(values)
    for component in ("scheduler", "triggerer"):
        if section := mapping(values, component):
            kept[component] = _environment(section) | _counts(section, "replicas") | _switches(section, "enabled")
    if triggerer := mapping(values, "triggerer"):
        kept["triggerer"] |= _triggerer(triggerer)
    if workers := mapping(values, "workers"):
        kept["workers"] = _workers(workers)
    if "pools" in top:
        kept["pools"] = [_pool(pool) for pool in mappings(top["pools"])]
    return kept


def _text(value: Any) -> str | None:
    return None if value is None else TEMPLATE.sub(UNRESOLVED, str(value))


def _config(config: Values, community: bool) -> Values:
    if community:
        options = {option_of(name): value for name, value in config.items()}
    else:
        options = {(name, key): value for name in config for key, value in mapping(config, name).items()}
    return {" ".join(option): _text(value) for option, value in options.items() if option and option in KEPT}


def _environment(section: Values) -> Values:
    """Each list of variables that the section has, as pairs of a name and a value. None is set from elsewhere."""
    lists = {key: section[key] for key in ("env", "extraEnv", "secret") if key in section}
    if isinstance(lists.get("extraEnv"), str):  # The official chart takes this one as a template.
        without_logic = re.sub(r"(?m)^\s*\{\{.*\}\}\s*$", "", lists["extraEnv"])
        try:
            lists["extraEnv"] = text.load(TEMPLATE.sub("$TEMPLATE", without_logic))
        except BadInput:
            raise BadInput.because("This does not read as a YAML list.", ("extraEnv",)) from None
    kept: Values = {}
    for key, entries in lists.items():
        kept[key] = []
        for entry in mappings(entries):
            name = str(entry.get("envName" if key == "secret" else "name"))
            if option_of(name) in KEPT:
                kept[key].append([name, None if key == "secret" else _text(entry.get("value"))])
    return kept


def _counts(section: Values, *keys: str) -> Values:
    counts: Values = {}
    for key in keys:
        if key in section:
            number = whole(section[key])
            counts[key] = UNRESOLVED if number is None and section[key] is not None else number
    return counts


def _switches(section: Values, *keys: str) -> Values:
    return {key: is_on(section[key]) for key in keys if section.get(key) is not None}


def _triggerer(section: Values) -> Values:
    kept = _counts(section, "capacity")
    if section.keys() & {"command", "args"}:
        kept["options"] = None
        for start in container_of(section).starts:
            if start.component is Component.TRIGGERER:
                options = {"queues": ""} | triggerer_options(start.arguments)
                kept["options"] = [[name, value] for name, value in options.items()]
    return kept


def _workers(workers: Values, with_sets: bool = True) -> Values:
    kept = _environment(workers) | _counts(workers, "replicas") | _switches(workers, "enabled", "enableDefault")
    kept |= {key: _text(workers[key]) for key in ("name", "queue") if key in workers}
    kept |= _start(workers)
    kept[DOUBTS] = _doubts(workers)
    for scaler in ("keda", "hpa", "autoscaling"):
        if section := mapping(workers, scaler):
            counts = _counts(section, "minReplicaCount", "maxReplicaCount", "maxReplicas")
            kept[scaler] = counts | _switches(section, "enabled")
    if "query" in mapping(workers, "keda"):
        kept["keda"]["counted"] = _counted_queues(str(workers["keda"]["query"]))
    if with_sets and "sets" in workers:
        kept["sets"] = [_workers(own, with_sets=False) for own in mappings(workers["sets"])]
    if with_sets:  # Newer charts have moved these keys, and a null there leaves the old place in force.
        moved = {
            key: value for key, value in mapping(workers, "celery").items() if value is not None and key != "celery"
        }
        if moved:
            kept["celery"] = _workers(moved)
    return kept


def _start(workers: Values) -> Values:
    """What `command` and `args` start, and with which options. Null means the chart's own command."""
    container = container_of(workers)
    if container.workers:
        start = container.workers[0]
        return {"start": [start.component.value, options_of(start)]}
    if workers.get("args"):
        return {"start": ["", {"queues": None}]}  # A script of the team's own starts the worker.
    if "args" in workers:
        return {"start": None}
    return {}


def _doubts(workers: Values) -> dict[str, bool]:
    doubts = {}
    container = container_of(workers, CHARTS_WORKER_ARGS)
    is_in_doubt = len(container.workers) != 1 or not container.is_understood
    if "command" in workers:
        doubts["command"] = is_in_doubt and bool(workers["command"])
    if "args" in workers:
        doubts["args"] = is_in_doubt and bool(workers["args"])
    if "extraContainers" in workers:
        doubts["extraContainers"] = may_hold_a_worker(workers["extraContainers"])
    return doubts


def _counted_queues(query: str) -> list[str]:
    """The queues that a KEDA query counts. None are given if it counts all, or if a template hides them."""
    conditions = re.findall(r"queue\s*(?:=\s*('[^']*')|IN\s*\(([^)]*)\))", query, re.IGNORECASE)
    counted = re.findall(r"'([^']*)'", " ".join(one + several for one, several in conditions))
    return [] if any("{{" in queue for queue in counted) else counted


def _pool(pool: Values) -> Values:
    kept: Values = {key: _text(pool[key]) for key in POOL_KEYS if key in pool}
    kept["policies"] = []
    for policy in mappings(pool.get("policies")):
        kept["policies"].append({key: _text(policy.get(key)) for key in ("recurrence", "slots")})
    return kept
