"""The capacity keys of a Helm values file, in one shape for the official and the community chart.

A plan keeps these for each file, so that an override that comes later is laid over them as Helm would. Nothing else is
kept: values files hold secrets, even in a worker's command line.
"""

import re
from typing import Any

from planner.plan import text
from planner.plan.problems import BadInput
from planner.sources.config import KEPT, major_by_options, option_of, release_line
from planner.sources.loose import is_on, mapping, mappings, sequence, whole
from planner.sources.worker_command import TEMPLATE, options_of, starts_in, words_of

OFFICIAL_KEYS = {"airflowVersion", "defaultAirflowTag", "executor", "config", "workers", "scheduler", "triggerer"}
COMMUNITY_KEYS = {"image", "executor", "config", "extraEnv", "legacyCommands", "pools"}
COMPONENT_KEYS = {
    "replicas",
    "enabled",
    "command",
    "args",
    "env",
    "extraEnv",
    "keda",
    "hpa",
    "autoscaling",
    "celery",
    "sets",
}
COMPONENT_KEYS |= {"queue", "resources", "persistence", "nodeSelector", "tolerations", "affinity", "serviceAccount"}
COMPONENT_KEYS |= {"podAnnotations", "extraVolumes", "extraContainers", "livenessProbe", "logGroomerSidecar"}
OTHER_CHART_KEYS = {
    "config": {"core", "celery", "operators", "scheduler"},
    "dags": {"gitSync", "persistence"},
    "data": {"metadataSecretName", "metadataConnection", "brokerUrl", "brokerUrlSecretName"},
    "images": {"airflow"},
}
POOL_KEYS = ("name", "slots", "description", "include_deferred")
UNRESOLVED = "{{}}"

# Mappings merge key by key and lists are replaced, as in Helm. So what Helm replaces whole is kept in a list.
Values = dict[str, Any]


def _is_community(values: Values) -> bool:
    own = mapping(values, "airflow")
    config_is_flat = not any(isinstance(value, dict) for value in mapping(own, "config").values())
    return bool(own.keys() & COMMUNITY_KEYS) and config_is_flat and not own.keys() & (OFFICIAL_KEYS - COMMUNITY_KEYS)


def find_values(document: Any, depth: int = 2, key_above: str = "airflow") -> Values | None:
    """The chart's values: the document itself, or what a wrapper chart holds under one of its keys."""
    values = mapping(document)
    names_an_executor = "Executor" in str(values.get("executor")) and ("airflow" in key_above or key_above == "values")
    if _has_chart_keys(values) or _is_community(values) or names_an_executor:
        return values
    for key in sorted(values, key=lambda key: "airflow" not in key) if depth else ():
        if found := find_values(values[key], depth - 1, key):
            return found
    return None


def _has_chart_keys(values: Values) -> bool:
    """Other files have a `scheduler` too, so a section counts only if it holds a key that the charts have there."""
    if values.keys() & {"airflowVersion", "defaultAirflowTag"}:
        return True
    for component in ("workers", "scheduler", "triggerer"):
        if mapping(values, component).keys() & COMPONENT_KEYS:
            return True
    return any(mapping(values, section).keys() & keys for section, keys in OTHER_CHART_KEYS.items())


def is_bitnami(document: Any) -> bool:
    """Its keys look like the other charts', but its workers are elsewhere in it."""
    for values in (mapping(document), mapping(document, "airflow")):
        sections = [mapping(values, component) for component in ("worker", "scheduler", "web")]
        if any(section.keys() & {"replicaCount", "extraEnvVars"} for section in sections):
            return True
    return False


def capacity_values(values: Values) -> Values:
    community = _is_community(values)
    top = values["airflow"] if community else values
    kept = _environment(top)
    if community:
        kept["community"] = True
    tags = values.get("airflowVersion"), values.get("defaultAirflowTag"), mapping(top, "image").get("tag")
    for tag in (*tags, mapping(values, "images", "airflow").get("tag")):
        if version := release_line(tag):
            kept.setdefault("version", version)
    if mapping(values, "data").keys() & OTHER_CHART_KEYS["data"]:
        kept["has_database"] = True
    if "extraEnvFrom" in top:
        kept["has_env_from"] = bool(top["extraEnvFrom"])
    sections = {(name, "") for name in mapping(top, "config")}
    if "apiServer" in values or major_by_options(sections) == "3":
        kept["major"] = "3"
    if "executor" in top:
        kept["executor"] = _text(top["executor"])
    kept["config"] = _config(mapping(top, "config"), community)
    for component in ("scheduler", "triggerer"):
        if section := mapping(values, component):
            kept[component] = _environment(section) | _counts(section, "replicas") | _switches(section, "enabled")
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


def _workers(workers: Values, with_sets: bool = True) -> Values:
    kept = _environment(workers) | _counts(workers, "replicas") | _switches(workers, "enabled", "enableDefault")
    kept |= {key: _text(workers[key]) for key in ("name", "queue") if key in workers}
    kept |= _start(workers)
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
    starts = starts_in(words_of(sequence(workers.get("command")) + sequence(workers.get("args"))))
    if starts:
        return {"start": [starts[0].component, options_of(starts[0].words)]}
    if workers.get("args"):
        return {"start": ["", {"queues": None}]}  # A script of the team's own starts the worker.
    return {"start": None} if "args" in workers else {}


def _counted_queues(query: str) -> list[str]:
    """The queues that a KEDA query counts. None are given if it counts all, or if a template hides them."""
    conditions = re.findall(r"queue\s*(?:=\s*('[^']*')|IN\s*\(([^)]*)\))", query, re.IGNORECASE)
    counted = re.findall(r"'([^']*)'", " ".join(one + several for one, several in conditions))
    return [] if any("{{" in queue for queue in counted) else counted


def _pool(pool: Values) -> Values:
    kept: Values = {key: _text(pool[key]) for key in POOL_KEYS if key in pool}
    return kept | {"sizes": [str(policy.get("slots")) for policy in mappings(pool.get("policies"))]}
