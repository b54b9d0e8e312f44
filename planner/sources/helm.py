"""Values for the official and the community Helm charts."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from planner.plan import text
from planner.plan.parts import Data
from planner.plan.problems import BadInput
from planner.sources.config import Config, describe_default_pool, describe_settings, release_line
from planner.sources.fragment import Fragment
from planner.sources.loose import is_on, mapping, mappings, overlay, sequence, whole
from planner.sources.pools import add_pools
from planner.sources.worker_command import TEMPLATE, describe_worker, started, words_of
from planner.wording import listing, shown

OFFICIAL_KEYS = {"airflowVersion", "defaultAirflowTag", "executor", "config", "workers", "scheduler", "triggerer"}
COMMUNITY_KEYS = {"image", "executor", "config", "extraEnv", "legacyCommands", "pools"}
KEDA_MOST, HPA_MOST = 10, 5


def _is_community(values: dict[str, Any]) -> bool:
    own = mapping(values, "airflow")
    config_is_flat = not any(isinstance(value, dict) for value in mapping(own, "config").values())
    return bool(own.keys() & COMMUNITY_KEYS) and config_is_flat and not own.keys() & (OFFICIAL_KEYS - COMMUNITY_KEYS)


def find_values(document: Any, depth: int = 2) -> dict[str, Any] | None:
    """The chart's values: the document itself, or what a wrapper chart holds under one of its keys."""
    values = mapping(document)
    is_chart = any(isinstance(values.get(key), dict) for key in ("workers", "scheduler", "triggerer"))
    is_chart |= bool(values.keys() & {"airflowVersion", "defaultAirflowTag"} or mapping(values, "config", "core"))
    if is_chart or _is_community(values) or "Executor" in str(values.get("executor")):
        return values
    inner = sorted(values, key=lambda key: "airflow" not in key) if depth else []
    return next(filter(None, (find_values(values[key], depth - 1) for key in inner)), None)


def read_helm(name: str, documents: list[Any], base: Config, version: str | None) -> Fragment:
    """Later documents override earlier ones, as with several -f options."""
    values = mapping(reduce(overlay, map(find_values, documents)))
    community = _is_community(values)
    top = values["airflow"] if community else values
    fragment = Fragment(f"{'Community' if community else 'Official'} Helm values", name)
    tags = values.get("airflowVersion"), values.get("defaultAirflowTag"), mapping(top, "image").get("tag")
    if found := next(filter(None, map(release_line, [*tags, mapping(values, "images", "airflow").get("tag")])), None):
        fragment.settings["version"] = found
    version = version or found
    shared = _shared_config(top, community, version)
    settings = shared | Config.of_environment(_environment(mapping(values, "scheduler")), version)
    describe_settings(settings, fragment, version)
    describe_default_pool(settings, fragment)
    for component in ("scheduler", "triggerer"):
        section = mapping(values, component)
        replicas = whole(section.get("replicas", 1)) if is_on(section.get("enabled"), True) else 0
        if section and replicas is not None:
            fragment.settings[f"{component}s"] = replicas
    if "Celery" in str(fragment.settings.get("executors", "Celery")):
        for group_name, workers in _worker_sets(mapping(values, "workers")):
            own = base | shared | Config.of_environment(_environment(workers), version)
            _describe_set(group_name, workers, own, fragment)
        fragment.complete.add("worker")
    _describe_pools(mappings(top.get("pools")), fragment)
    return fragment


def _shared_config(top: dict[str, Any], community: bool, version: str | None) -> Config:
    if community:
        in_file = Config.of_environment(mapping(top, "config"), version)
    else:
        sections = mapping(top, "config")
        stated = {(s, key): value for s in sections for key, value in mapping(sections, s).items() if value is not None}
        in_file = Config.of(stated, version)
    executor = Config.of({("core", "executor"): top["executor"]} if top.get("executor") else {}, version)
    return in_file | executor | Config.of_environment(_environment(top), version)


def _environment(section: dict[str, Any]) -> dict[str, Any]:
    extra = section.get("extraEnv")
    if isinstance(extra, str):  # The official chart takes this one as a template.
        try:
            extra = text.load(TEMPLATE.sub("$TEMPLATE", re.sub(r"(?m)^\s*\{\{.*\}\}\s*$", "", extra)))
        except BadInput:
            raise BadInput.because("This does not read as a YAML list.", ("extraEnv",)) from None
    from_secrets = {str(entry.get("envName")): None for entry in mappings(section.get("secret"))}
    listed = mappings(section.get("env")) + mappings(extra)
    return {str(entry.get("name")): entry.get("value") for entry in listed} | from_secrets


def _worker_sets(workers: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    moved = {key: value for key, value in mapping(workers, "celery").items() if value is not None}
    parent = overlay(workers, moved)
    if is_on(parent.get("enabled"), True) and is_on(parent.get("enableDefault"), True):
        yield "worker", parent
    for own in mappings(parent.get("sets")):
        yield str(own.get("name")), overlay(parent, own)


def _describe_set(name: str, workers: dict[str, Any], settings: Config, fragment: Fragment) -> None:
    component, options = started(words_of(sequence(workers.get("command")) + sequence(workers.get("args"))))
    if workers.get("queue") and not any(re.match(r"-q|--queues", word) for word in options if "{{" not in str(options)):
        options = [*options, "-q", str(workers["queue"])]
    elif workers.get("args") and not component:
        options = ["-q", "{{}}"]  # A script of the team's own starts the worker.
    group = describe_worker(name, component, options, settings, fragment)
    keda, hpa, autoscaling = (mapping(workers, key) for key in ("keda", "hpa", "autoscaling"))
    least, most = workers.get("replicas", 1), None
    group["scales_on"] = None
    if is_on(keda.get("enabled")):
        least, most = keda.get("minReplicaCount", 0), keda.get("maxReplicaCount", KEDA_MOST)
        _note_keda_query(str(keda.get("query")), group, fragment)
    elif is_on(hpa.get("enabled")):
        least, most = hpa.get("minReplicaCount", 0), hpa.get("maxReplicaCount", HPA_MOST)
    elif is_on(autoscaling.get("enabled")):
        most = autoscaling.get("maxReplicas")
    if whole(least) is None:
        fragment.unknown[f"workers.{name}.replicas"] = "It is a template. Type the number in."
    else:
        group.update(replicas=whole(least), max_replicas=whole(most))


def _note_keda_query(query: str, group: Data, fragment: Fragment) -> None:
    conditions = re.findall(r"queue\s*(?:=\s*('[^']*')|IN\s*\(([^)]*)\))", query, re.IGNORECASE)
    counted = re.findall(r"'([^']*)'", " ".join(one + several for one, several in conditions))
    missed = [shown(queue) for queue in group.get("queues") or () if queue not in counted]
    if counted and missed and "{{" not in str(counted):
        group["scales_on"] = counted
        fragment.notes.append(
            f"The KEDA query counts only {listing(counted)}, so tasks on {listing(missed)} "
            f"do not wake {group['name']} from zero."
        )


def _describe_pools(pools: list[dict[str, Any]], fragment: Fragment) -> None:
    add_pools(pools, fragment)
    for pool in pools:
        if sizes := [str(policy.get("slots")) for policy in mappings(pool.get("policies"))]:
            fragment.notes.append(
                f"{pool.get('name')} changes size on a schedule ({' or '.join(sizes)}), so its tasks are not "
                "blocked for good. The plan holds its base size: set its open size, or waive the finding."
            )
