"""Docker Compose files."""

import io
from collections.abc import Mapping
from functools import reduce
from typing import Any

from dotenv import dotenv_values

from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Place, Question
from planner.plan.parts import SETTINGS, Ref
from planner.sources.config import DEFAULT_QUEUE, Config, describe_default_pool, describe_settings, release_line
from planner.sources.interpolation import interpolate
from planner.sources.loose import mapping, overlay, sequence, whole
from planner.sources.reading import Reading
from planner.sources.worker_command import describe_worker, options_of, started, words_of

Variables = Mapping[str, str | None]
FROM_A_VARIABLE = "They come from a variable. Import the .env file too."


def read_dotenv(text: str) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    # With python-dotenv's own interpolation, a file could read this process's environment.
    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
        variables[name] = value and interpolate(value, variables)
    return variables


def recognises(document: Any) -> bool:
    return bool(mapping(document, "services")) and all(
        isinstance(s, dict | None) for s in document["services"].values()
    )


def read_compose(name: str, documents: list[Any], variables: Variables, base: Config, version: str | None) -> Reading:
    """Later documents override earlier ones, as with several -f options."""
    reading = Reading(SourceKind.COMPOSE, name)
    layers = [{n: _resolved(mapping(s), variables) for n, s in mapping(d, "services").items()} for d in documents]
    services = reduce(overlay, layers)
    services = {n: overlay(services.get(str(s.get("extends")), {}), s) for n, s in services.items()}
    roles = {n: started(words_of(s.get("command") or s.get("entrypoint") or "")) for n, s in services.items()}
    for service_name, service in services.items():
        if not roles[service_name][0] and "entrypoint" in service:
            roles[service_name] = started(words_of(words_of(service["entrypoint"]) + _as_words(service)))
    ours = {n: s for n, s in services.items() if roles[n][0] and _is_airflow(s)}
    if not ours:
        how = "No service in it runs an Airflow scheduler or worker."
        reading.ask("Settings and workers", how, Place(*SETTINGS, ALL_OF["worker"]))
        return reading
    main = min(ours.values(), key=lambda service: started(words_of(service.get("command")))[0] != "scheduler")
    if found := _version(main):
        reading.settings["version"] = found
    version = version or found
    settings = Config.of_environment(main["environment"], version)
    describe_settings(settings, reading, version)
    describe_default_pool(settings, reading)
    if DEFAULT_QUEUE in settings.values:  # A worker whose environment lacks it does not follow the scheduler's.
        base = Config({DEFAULT_QUEUE: "default"}) | base
    replicas: dict[str, list[int | None]] = {"scheduler": [], "triggerer": []}
    for service_name, service in ours.items():
        component, words = roles[service_name]
        if component.endswith("worker"):
            own = base | Config.of_environment(service["environment"], version)
            ref = describe_worker(service_name, component, options_of(words), own, reading)
            _describe_worker_replicas(ref, service, reading)
            _note_worker(service_name, service, main, reading)
        elif component in replicas:
            replicas[component].append(whole(_replicas(service, 1)))
    if replicas["scheduler"]:
        for component, numbers in replicas.items():
            _describe_count(f"{component}s", numbers, reading)
        reading.lists_every("worker")
    return reading


def _replicas(service: dict[str, Any], default: int | None = None) -> Any:
    return mapping(service, "deploy").get("replicas", service.get("scale", default))


def _describe_count(setting: str, numbers: list[int | None], reading: Reading) -> None:
    total = sum(1 if number is None else number for number in numbers)
    if None in numbers:
        reading.guess(SETTINGS, **{setting: total})
        reading.ask(f"airflow.{setting}", FROM_A_VARIABLE, Place(*SETTINGS, setting))
    else:
        reading.settings[setting] = total


def _describe_worker_replicas(ref: Ref, service: dict[str, Any], reading: Reading) -> None:
    stated = _replicas(service)
    if stated is None:
        reading.guess(ref, replicas=1)
    elif (number := whole(stated)) is None:
        reading.ask(f"{ref[1]}: replicas", FROM_A_VARIABLE, Place(*ref, "replicas"))
    else:
        reading.parts[ref]["replicas"] = number


def _as_words(service: dict[str, Any]) -> list[str]:
    command = service.get("command")
    return [str(word) for word in command] if isinstance(command, list) else words_of(command)


def _resolved(service: dict[str, Any], variables: Variables) -> dict[str, Any]:
    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve(item) for item in value if isinstance(item, str | int)]
        return interpolate(value, variables) if isinstance(value, str) else value

    environment = service.get("environment")
    if isinstance(environment, list):
        pairs = (str(entry).partition("=") for entry in environment)
        environment = {name: value if equals else None for name, equals, value in pairs}
    stated = {n: variables.get(n) if v is None else resolve(v) for n, v in mapping(environment).items()}
    resolved: dict[str, Any] = {
        key: resolve(service[key]) for key in ("image", "command", "entrypoint", "scale", "profiles") if key in service
    }
    if "replicas" in mapping(service, "deploy"):
        resolved["deploy"] = {"replicas": resolve(service["deploy"]["replicas"])}
    if extends := service.get("extends"):
        resolved["extends"] = mapping(extends).get("service", extends)
    if service.get("env_file"):
        resolved["env_file"] = bool(variables)
    return resolved | {"environment": (dict(variables) if service.get("env_file") else {}) | stated}


def _is_airflow(service: dict[str, Any]) -> bool:
    """Another application's Celery worker can have the same command."""
    text = f"{service.get('image')} {service.get('command')} {service.get('entrypoint')} {list(service['environment'])}"
    return "airflow" in text.lower() or "image" not in service


def _version(service: dict[str, Any]) -> str | None:
    repository, _, tag = str(service.get("image")).partition("@")[0].rpartition(":")
    # The tag of a team's own image need not be an Airflow version.
    return release_line(tag) if repository.endswith(("apache/airflow", "bitnami/airflow")) else None


def _note_worker(name: str, service: dict[str, Any], main: dict[str, Any], reading: Reading) -> None:
    if profiles := sequence(service.get("profiles")):
        reading.notes.append(f"{name} starts only with the profile {' or '.join(map(str, profiles))}.")
    if whole(_replicas(service)) == 0:
        reading.notes.append(f"{name} has 0 replicas.")
    if service.get("env_file") is False:
        how = "It may set the worker's queues or concurrency. Import that file too."
        reading.questions.append(Question(f"{name}: env_file", how, answered_by=[SourceKind.INSPECTION]))
    if any(key.startswith("AIRFLOW__") and key not in service["environment"] for key in main["environment"]):
        reading.notes.append(f"{name} replaces the shared environment instead of merging it, so some settings differ.")
