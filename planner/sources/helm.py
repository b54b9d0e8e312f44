"""Helm values as a layer. Later files override earlier ones, as with several -f options, even in a later import."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Layer, Place, Question
from planner.layers.readings import NAMELESS
from planner.plan.parts import SETTINGS, Ref
from planner.sources.config import Config, describe_default_pool, describe_settings, guess_version
from planner.sources.helm_values import UNRESOLVED, Values, capacity_values, find_values
from planner.sources.loose import overlay
from planner.sources.pools import add_pools
from planner.sources.reading import Reading
from planner.sources.worker_command import describe_worker
from planner.wording import listing, shown

KEDA_MOST, HPA_MOST = 10, 5


@dataclass
class ValuesFile:
    name: str
    sections: list[str]  # Its top-level keys, which tell a new version of it from an override of the same name.
    values: Values

    @classmethod
    def of(cls, name: str, document: Any) -> "ValuesFile":
        values = find_values(document) or {}
        return cls(name, sorted(values), capacity_values(values))

    def is_new_version_of(self, other: "ValuesFile") -> bool:
        return self.name == other.name and 2 * len(set(self.sections) & set(other.sections)) > len(other.sections)


def read_helm(files: list[ValuesFile], earlier: Layer | None, base: Config, version: str | None) -> Reading:
    kept = [ValuesFile(**stored) for stored in earlier.memo.get("files", ())] if earlier else []
    every = _with_new_files(kept, files)
    reading = _describe(every, base, version)
    reading.memo["files"] = [asdict(file) for file in every]
    if beneath := [file.name for file in every if not any(file is new for new in files)]:
        reading.newly_read = _what_is_new(_describe(files, base, version), earlier, reading)
        reading.notes.append(
            f"It is combined with {listing(beneath)} from an earlier import, as with several -f options. "
            "If it replaces them, forget this source and import it again."
        )
    return reading


def _with_new_files(kept: list[ValuesFile], files: list[ValuesFile]) -> list[ValuesFile]:
    places = {}
    for number, file in enumerate(files):
        for place, other in enumerate(kept):
            if place not in places and file.is_new_version_of(other):
                places[place] = number
                break
    # One file keeps its place beneath its overrides. Several are in the order in which they were given.
    if len(files) == 1 and places and files[0].name not in NAMELESS:
        return [files[0] if place in places else other for place, other in enumerate(kept)]
    return [other for place, other in enumerate(kept) if place not in places] + files


def _what_is_new(alone: Reading, earlier: Layer | None, whole: Reading) -> Layer:
    """What the new files state by themselves, and whatever else they have changed."""
    new = Layer(whole.kind, whole.name, complete=alone.complete & whole.complete)
    for ref, data in whole.parts.items():
        before, own = earlier.parts.get(ref, {}) if earlier else {}, alone.parts.get(ref, {})
        values = {name: value for name, value in data.items() if name in own or before.get(name) != value}
        if values or ref[0] in new.complete:
            new.parts[ref] = values
    return new


def _describe(files: list[ValuesFile], base: Config, version: str | None) -> Reading:
    values = reduce(overlay, [file.values for file in files])
    kind = SourceKind.COMMUNITY_HELM if values.get("community") else SourceKind.OFFICIAL_HELM
    reading = Reading(kind, ", ".join(dict.fromkeys(file.name for file in files)))
    if "version" in values:
        reading.settings["version"] = values["version"]
    elif "major" in values:
        guess_version(values["major"], "the names of its keys", reading)
    version = version or values.get("version") or values.get("major")
    if values.get("has_env_from"):
        how = "They override these values. Import the output of `airflow config list`, or sync from Airflow."
        reading.questions.append(Question("Settings that come from extraEnvFrom", how, answered_by=[SourceKind.CFG]))
    shared = _shared_config(values, version)
    settings = shared | _environment(values.get("scheduler", {}), version)
    describe_settings(settings, reading, version)
    describe_default_pool(settings, reading)
    for component in ("scheduler", "triggerer"):
        if component in values:
            _describe_replicas(f"{component}s", values[component], reading)
    if "Celery" in str(reading.settings.get("executors", "Celery")):
        _describe_workers(values, base | shared, version, reading)
    _describe_pools(values.get("pools", []), reading)
    return reading


def _shared_config(values: Values, version: str | None) -> Config:
    options = {tuple(name.split()): value for name, value in values["config"].items() if value is not None}
    if values.get("executor"):
        options["core", "executor"] = values["executor"]
    return Config.of(options, version) | _environment(values, version)


def _environment(section: Values, version: str | None) -> Config:
    pairs = [pair for key in ("env", "extraEnv", "secret") for pair in section.get(key, ())]
    return Config.of_environment(dict(pairs), version)


def _describe_replicas(setting: str, section: Values, reading: Reading) -> None:
    if section.get("enabled") is False:
        reading.settings[setting] = 0
    elif isinstance(section.get("replicas"), int):
        reading.settings[setting] = section["replicas"]
    elif section.get("replicas") is None:
        reading.guess(SETTINGS, **{setting: 1})


def _describe_workers(values: Values, shared: Config, version: str | None, reading: Reading) -> None:
    section = values.get("workers", {})
    parent = overlay(section, section.get("celery", {}))
    for name, workers in _worker_sets(parent):
        _describe_set(name, workers, shared | _environment(workers, version), reading)
    is_whole_release = any(values.get(key) for key in ("executor", "version", "has_database"))
    if "workers" not in values:
        _only_guess_workers(reading)
    if "workers" in values and (is_whole_release or "sets" in parent or parent.get("enabled") is False):
        reading.lists_every("worker")
    elif "workers" in values or is_whole_release:
        reading.guess(SETTINGS, **{ALL_OF["worker"]: True})  # It may be an override of values that list others.


def _only_guess_workers(reading: Reading) -> None:
    """The chart brings a worker of its own, but values that never mention workers do not say that it is there."""
    for ref in [ref for ref in reading.parts if ref[0] == "worker"]:
        reading.unlisted.add(ref)


def _worker_sets(parent: Values) -> Iterator[tuple[str, Values]]:
    if parent.get("enabled", True) and parent.get("enableDefault", True):
        yield "worker", parent
    for own in parent.get("sets", ()):
        yield str(own.get("name")), overlay(parent, own)


def _describe_set(name: str, workers: Values, settings: Config, reading: Reading) -> None:
    start: list[Any] = workers.get("start") or ["", {}]
    component, options = start
    if workers.get("queue") and options.get("queues") is None:
        options = options | {"queues": None if UNRESOLVED in workers["queue"] else workers["queue"]}
    ref = describe_worker(name, component, options, settings, reading)
    keda, hpa, autoscaling = (workers.get(key, {}) for key in ("keda", "hpa", "autoscaling"))
    if keda.get("enabled") or hpa.get("enabled"):
        scaler, most = (keda, KEDA_MOST) if keda.get("enabled") else (hpa, HPA_MOST)
        _describe_count(ref, "replicas", scaler.get("minReplicaCount"), 0, reading)
        _describe_count(ref, "max_replicas", scaler.get("maxReplicaCount"), most, reading)
    else:
        _describe_count(ref, "replicas", workers.get("replicas"), 1, reading)
        if autoscaling.get("enabled"):
            _describe_count(ref, "max_replicas", autoscaling.get("maxReplicas"), None, reading)
        elif any("enabled" in scaler for scaler in (keda, hpa, autoscaling)):
            reading.parts[ref] |= {"max_replicas": None, "scales_on": None}
    if keda.get("enabled") and "counted" in keda:
        _describe_keda_query(ref, keda["counted"], reading)


def _describe_count(ref: Ref, field: str, stated: int | str | None, default: int | None, reading: Reading) -> None:
    if isinstance(stated, int):
        reading.parts[ref][field] = stated
    elif stated == UNRESOLVED:
        reading.ask(f"workers.{ref[1]}.{field}", "It is a template. Type the number in.", Place(*ref, field))
    else:
        reading.guess(ref, **{field: default})


def _describe_keda_query(ref: Ref, counted: list[str], reading: Reading) -> None:
    queues = reading.parts[ref].get("queues")
    missed = [shown(queue) for queue in queues if queue not in counted] if isinstance(queues, list) else []
    counts_all = not counted or (isinstance(queues, list) and not missed)
    reading.parts[ref]["scales_on"] = None if counts_all else counted
    if counted and missed:
        reading.notes.append(
            f"The KEDA query counts only {listing(counted)}, so tasks on {listing(missed)} "
            f"do not wake {ref[1]} from zero."
        )


def _describe_pools(pools: list[Values], reading: Reading) -> None:
    add_pools(pools, reading)
    for pool in pools:
        if pool["sizes"]:
            reading.notes.append(
                f"{pool.get('name')} changes size on a schedule ({' or '.join(pool['sizes'])}), so its tasks are not "
                "blocked for good. The plan holds its base size: set its open size, or waive the finding."
            )
