"""Helm values as a layer. Later files override earlier ones, as with several -f options, even in a later import."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Place, Question
from planner.layers.settle import every_executor
from planner.plan.parts import SETTINGS, Ref, checked
from planner.plan.problems import BadInput
from planner.sources.config import (
    OLD_TRIGGERER_CAPACITY,
    TRIGGERER_CAPACITY,
    Config,
    describe_default_pool,
    describe_settings,
    guess_version,
)
from planner.sources.helm_charts import Values
from planner.sources.helm_containers import UNRESOLVED
from planner.sources.helm_files import ValuesFile, merged, notes_on_earlier_files, still_in_force
from planner.sources.helm_values import DOUBTS
from planner.sources.loose import overlay
from planner.sources.pools import add_pools
from planner.sources.reading import Reading
from planner.sources.triggerers import Options, describe_triggerers
from planner.sources.worker_command import ALL_WORKERS, INSPECT, describe_worker
from planner.wording import listing, shown


@dataclass
class Scaler:
    """The keys that bound an autoscaler, and the chart's default for its upper bound."""

    least: str | None  # None if it is the group's own `replicas`.
    most: str
    default_most: int | None


SCALERS = {
    "keda": Scaler("minReplicaCount", "maxReplicaCount", 10),
    "hpa": Scaler("minReplicaCount", "maxReplicaCount", 5),
    "autoscaling": Scaler(None, "maxReplicas", None),
}


@dataclass
class Known:
    """What the other files and the plan already say."""

    config: Config
    version: str | None
    scales: Callable[[Ref], bool]  # Whether a worker group has a range of replicas.


def read_helm(files: list[ValuesFile], earlier: Layer | None, known: Known) -> Reading:
    stored = earlier.memo.get("files", ()) if earlier else ()
    earlier_files = [ValuesFile(**file) for file in stored]
    beneath = still_in_force(earlier_files, files)
    reading = _describe(beneath + files, known)
    reading.memo["files"] = [asdict(file) for file in beneath + files]
    reading.notes += notes_on_earlier_files(earlier_files, beneath, files)
    if earlier and beneath:
        reading.newly_read = _what_is_new(_describe(files, known), earlier, reading)
    return reading


def _what_is_new(alone: Reading, earlier: Layer, whole: Reading) -> Layer:
    """What the new files state by themselves, and whatever else they have changed."""
    new = Layer(whole.kind, whole.name, complete=alone.complete & whole.complete)
    for ref, data in whole.parts.items():
        before, own = earlier.parts.get(ref, {}), alone.parts.get(ref, {})
        values = {name: value for name, value in data.items() if name in own or before.get(name) != value}
        if values or ref[0] in new.complete:
            new.parts[ref] = values
    return new


def _describe(files: list[ValuesFile], known: Known) -> Reading:
    values = merged(files)
    kind = SourceKind.COMMUNITY_HELM if values.get("community") else SourceKind.OFFICIAL_HELM
    reading = Reading(kind, ", ".join(dict.fromkeys(file.name for file in files)))
    if "version" in values:
        reading.settings["version"] = values["version"]
    elif "major" in values:
        guess_version(values["major"], "the names of its keys", reading)
    version = known.version or values.get("version") or values.get("major")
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
    if reading.settings.get("triggerers") != 0:
        describe_triggerers([_triggerer_options(values.get("triggerer", {}), version)], settings, reading)
    if "Celery" in str(every_executor(reading.settings) or "Celery"):
        _describe_workers(values, Known(known.config | shared, version, known.scales), reading)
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


def _triggerer_options(section: Values, version: str | None) -> Options:
    """Values that give it no command may be an override of others that do."""
    options: Options = dict(section.get("options") or [("queues", None)])
    if section.get("capacity") is not None:  # The community chart passes this on as --capacity.
        options.setdefault("capacity", str(section["capacity"]))
    environment = _environment(section, version).values
    for option in (TRIGGERER_CAPACITY, OLD_TRIGGERER_CAPACITY):
        if option in environment:
            options.setdefault("capacity", environment[option])
    return options


def _describe_workers(values: Values, known: Known, reading: Reading) -> None:
    section = values.get("workers", {})
    parent = overlay(section, section.get("celery", {}))
    doubts = [key for key, is_in_doubt in values.get(DOUBTS, {}).items() if is_in_doubt]
    for name, workers in _worker_sets(parent):
        ref = _describe_set(name, workers, known.config | _environment(workers, known.version), reading)
        _describe_scaling(ref, workers, known, reading)
        doubts += [f"workers.{key}" for key, is_in_doubt in workers.get(DOUBTS, {}).items() if is_in_doubt]
    is_whole_release = any(values.get(key) for key in ("executor", "version", "has_database"))
    if "workers" not in values:
        _only_guess_workers(reading)
    if doubts:
        reading.settings[ALL_WORKERS.field] = False
        how = f"It is not clear what is started by {listing(sorted(set(doubts)), most=5)}. {INSPECT}"
        reading.ask("Whether these are all the workers", how, ALL_WORKERS)
    elif "workers" in values and (is_whole_release or "sets" in parent or parent.get("enabled") is False):
        reading.lists_every("worker")
    elif "workers" in values or is_whole_release:
        reading.guess(SETTINGS, **{ALL_WORKERS.field: True})  # It may be an override of values that list others.


def _only_guess_workers(reading: Reading) -> None:
    """The chart brings a worker of its own, but values that never mention workers do not say that it is there."""
    for ref in [ref for ref in reading.parts if ref[0] == "worker"]:
        reading.unlisted.add(ref)


def _worker_sets(parent: Values) -> Iterator[tuple[str, Values]]:
    if parent.get("enabled", True) and parent.get("enableDefault", True):
        yield "worker", parent
    for own in parent.get("sets", ()):
        yield str(own.get("name")), overlay(parent, own)


def _describe_set(name: str, workers: Values, settings: Config, reading: Reading) -> Ref:
    start: list[Any] = workers.get("start") or ["", {}]
    component, options = start
    if options.get("queues") is None:
        if workers.get("queue"):
            options = options | {"queues": None if UNRESOLVED in workers["queue"] else workers["queue"]}
        elif workers.get(DOUBTS, {}).get("command"):
            options = options | {"queues": None}
    return describe_worker(name, component, options, settings, reading)


def _describe_scaling(ref: Ref, workers: Values, known: Known, reading: Reading) -> None:
    name = _scaler_in_use(ref, workers, known, reading)
    if name is None:
        _describe_count(ref, "replicas", workers.get("replicas"), 1, reading)
        if any("enabled" in workers.get(other, {}) for other in SCALERS):
            reading.parts[ref] |= {"max_replicas": None, "scales_on": None}
        return
    scaler, section = SCALERS[name], workers[name]
    if scaler.least:
        # If the plan enabled it, the plan's least holds, and an export leaves out a least of 1.
        _describe_count(ref, "replicas", section.get(scaler.least), 0 if section.get("enabled") else 1, reading)
    else:
        _describe_count(ref, "replicas", workers.get("replicas"), 1, reading)
    _describe_count(ref, "max_replicas", section.get(scaler.most), scaler.default_most, reading)
    if "counted" in section:
        _describe_keda_query(ref, section["counted"], reading)


def _scaler_in_use(ref: Ref, workers: Values, known: Known, reading: Reading) -> str | None:
    for name in SCALERS:
        if workers.get(name, {}).get("enabled"):
            return name
    for name in SCALERS:
        if workers.get(name) and "enabled" not in workers[name]:
            if known.scales(ref):  # This overrides values that enabled it, and only the plan remembers those.
                return name
            reading.notes.append(f"It does not set workers.{name}.enabled, so the rest of workers.{name} is not used.")
    return None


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
        ref = "pool", str(pool.get("name"))
        if ref not in reading.parts or "policies" not in pool:
            continue
        try:
            reading.parts[ref] |= checked("pool", {"policies": pool["policies"] or None})
        except BadInput as error:
            reading.notes.append(f"The policies of {ref[1]} were left out. {error.problems[0].message}")
