"""The services of Compose files: variables resolved, overrides and `extends` applied, and what each one starts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from planner.plan.problems import BadInput
from planner.sources.interpolation import interpolate
from planner.sources.loose import mapping, overlay, sequence
from planner.sources.worker_command import Start, starts_in, starts_no_work, words_of

Variables = Mapping[str, str | None]
Keys = dict[str, Any]
COPIED = ("image", "command", "entrypoint", "scale", "profiles")
SETUP_NAME = re.compile(r"(^|[-_])(init\w*|migrat\w*|setup|bootstrap|upgrade\w*|cli|create\w*)($|[-_])")


@dataclass
class ComposeFile:
    name: str
    document: Keys


@dataclass(eq=False)
class Service:
    name: str
    keys: Keys
    starts: list[Start] = field(default_factory=list)
    missing_file: str = ""  # It extends a service of this file, which was not given.
    is_a_base: bool = False  # Others extend it.
    runs_once: bool = False  # Others wait for it to end.

    @property
    def environment(self) -> dict[str, Any]:
        return self.keys.get("environment", {})

    @property
    def words(self) -> list[str]:
        command = self.keys.get("command")
        arguments = command if isinstance(command, list) else words_of(command)
        return words_of(words_of(self.keys.get("entrypoint")) + arguments)

    @property
    def image(self) -> str:
        """What it runs: an image, or the folder that one is built from."""
        return str(self.keys.get("image") or self.keys.get("build") or "")

    @property
    def mentions_airflow(self) -> bool:
        return "airflow" in f"{self.image} {self.words} {list(self.environment)}".lower()

    @property
    def is_understood(self) -> bool:
        """Whether it is sure that it starts no worker but those that were found."""
        if self.missing_file:
            return False
        if self.starts or self.runs_once or starts_no_work(self.words):
            return True
        if not self.words and (self.is_a_base or self.keys.get("profiles")):
            return True
        return "worker" not in self.name and bool(SETUP_NAME.search(self.name))

    def runs(self, *components: str) -> bool:
        return any(start.component in components for start in self.starts)


@dataclass
class Project:
    services: list[Service]  # Only Airflow's own.
    missing_includes: list[str]
    second_hosts: list[str]  # Files that were read as whole files for other machines, and not as overrides.


def read_project(files: list[ComposeFile], variables: Variables) -> Project:
    merged: dict[str, Keys] = {}
    second_hosts = []
    for file in files:
        own = {name: _resolved(mapping(keys), variables) for name, keys in mapping(file.document, "services").items()}
        if _is_for_another_host(file, own, merged):
            second_hosts.append(file.name)
            own = {host_name(name, file.name) if name in merged else name: keys for name, keys in own.items()}
        merged = overlay(merged, own)
    given = {PurePosixPath(file.name).name for file in files}
    services = [_service(name, merged, given) for name in merged]
    for service in services:
        service.is_a_base = any(keys.get("extends") == service.name for keys in merged.values())
        service.runs_once = any(service.name in keys.get("waits_for", ()) for keys in merged.values())
    includes = [path for file in files for path in _includes(file.document) if PurePosixPath(path).name not in given]
    return Project(_of_airflow(services), includes, second_hosts)


def host_name(service: str, file: str) -> str:
    return f"{service} ({PurePosixPath(file).stem})"


def _is_for_another_host(file: ComposeFile, own: dict[str, Keys], earlier: dict[str, Keys]) -> bool:
    """An override gives only what differs. A whole file says again which image a service of the same name runs."""
    if "override" in file.name.lower() or not all(keys.get("image") and keys.get("command") for keys in own.values()):
        return False
    repeated = [name for name in own if name in earlier]
    for name in repeated:
        is_scheduler = any(start.component == "scheduler" for start in starts_in(words_of(own[name]["command"])))
        if is_scheduler or own[name]["image"] != earlier[name].get("image"):
            return False
    return bool(repeated)


def _includes(document: Keys) -> list[str]:
    paths = []
    for entry in sequence(document.get("include")):
        path = mapping(entry).get("path", entry)
        paths += [str(one) for one in (path if isinstance(path, list) else [path])]
    return paths


def _service(name: str, merged: dict[str, Keys], given: set[str]) -> Service:
    service, chain = Service(name, merged[name]), [name]
    link = merged[name]
    while "extends" in link:
        parent, file = link["extends"], link.get("extends_file", "")
        if parent not in merged or (file and PurePosixPath(file).name not in given):
            service.missing_file = file or f"the one that has {parent}"
            break
        if parent in chain:
            if file:
                break  # It extends its namesake in another file, and the two are merged already.
            raise BadInput.because("These services extend each other in a circle.", ("services", name, "extends"))
        chain.append(parent)
        link = merged[parent]
        service.keys = overlay(link, service.keys)
    service.starts = starts_in(words_of(service.keys.get("command"))) or starts_in(service.words)
    return service


def _of_airflow(services: list[Service]) -> list[Service]:
    """Another application's Celery worker can have the same command."""
    ours = [service for service in services if service.mentions_airflow or service.missing_file]
    for service in services:
        # A service that is built here, or is only overridden here, has nothing but its command to go by.
        if service not in ours and "image" not in service.keys and any(not start.is_bare for start in service.starts):
            ours.append(service)
    images = {service.image for service in ours if service.runs("scheduler", "standalone")} - {""}
    return [service for service in services if service in ours or service.image in images]


def _resolved(service: Keys, variables: Variables) -> Keys:
    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return [str(resolve(item)) for item in value if isinstance(item, str | int)]
        return interpolate(value, variables) if isinstance(value, str) else value

    keys: Keys = {key: resolve(service[key]) for key in COPIED if key in service}
    if service.get("build"):
        keys["build"] = str(mapping(service, "build").get("context", service["build"]))
    if "replicas" in mapping(service, "deploy"):
        keys["scale"] = resolve(service["deploy"]["replicas"])
    if extends := service.get("extends"):
        keys["extends"] = str(mapping(extends).get("service", extends))
        keys["extends_file"] = str(mapping(extends).get("file") or "")
    waits = mapping(service, "depends_on")
    if ended := [name for name in waits if mapping(waits, name).get("condition") == "service_completed_successfully"]:
        keys["waits_for"] = ended
    if "airflow.cfg" in str(service.get("volumes")):
        keys["mounts_config"] = True
    if service.get("env_file"):
        keys["lacks_env_file"] = not variables
    environment = service.get("environment")
    if isinstance(environment, list):
        pairs = (str(entry).partition("=") for entry in environment)
        environment = {name: value if equals else None for name, equals, value in pairs}
    stated = {name: variables.get(name) if own is None else resolve(own) for name, own in mapping(environment).items()}
    return keys | {"environment": (dict(variables) if service.get("env_file") else {}) | stated}
