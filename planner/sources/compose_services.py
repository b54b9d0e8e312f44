"""The services of Compose files: variables resolved, overrides and `extends` applied, and what each one starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from planner.plan.problems import BadInput
from planner.plan.values import as_list
from planner.sources.containers import Component, Container, Start, read_container
from planner.sources.interpolation import interpolate
from planner.sources.loose import mapping, overlay, sequence
from planner.sources.shell import arguments_of

Variables = Mapping[str, str | None]
Keys = dict[str, Any]
COPIED = ("image", "command", "entrypoint", "scale", "profiles")


@dataclass
class EnvFile:
    name: str
    variables: Variables


@dataclass
class ComposeFile:
    name: str
    document: Keys


@dataclass(eq=False)
class Service:
    name: str
    keys: Keys
    container: Container = field(default_factory=Container)
    missing_file: str = ""  # It extends a service of this file, which was not given.
    is_a_base: bool = False  # Others extend it.
    runs_once: bool = False  # Others wait for it to end.

    @property
    def environment(self) -> dict[str, Any]:
        return self.keys.get("environment", {})

    @property
    def starts(self) -> list[Start]:
        return self.container.starts

    @property
    def words(self) -> list[str]:
        return arguments_of(self.keys.get("entrypoint")) + arguments_of(self.keys.get("command"))

    @property
    def unread_files(self) -> set[str]:
        """The files of settings that it reads and that were not given: env files, and a mounted airflow.cfg."""
        return {*self.keys.get("missing_env_files", ()), *self.keys.get("mounted_configs", ())}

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
        if self.runs_once:
            return True
        if not self.words:  # It runs whatever its image does, unless it is only there for others to extend.
            return self.is_a_base or bool(self.keys.get("profiles") and self.mentions_airflow)
        return self.container.is_understood

    def runs(self, component: Component) -> bool:
        """`airflow standalone` runs a scheduler and a triggerer."""
        return any(start.component in (component, Component.STANDALONE) for start in self.starts)


@dataclass
class Project:
    services: list[Service]  # Only Airflow's own.
    doubtful: list[Service]  # Others of the team's own making, which might run Airflow too.
    missing_includes: list[str]
    second_hosts: list[str]  # Files that were read as whole files for other machines, and not as overrides.


def read_project(files: list[ComposeFile], env_files: list[EnvFile]) -> Project:
    merged: dict[str, Keys] = {}
    second_hosts = []
    for file in files:
        own = {name: _resolved(mapping(keys), env_files) for name, keys in mapping(file.document, "services").items()}
        if _is_for_another_host(file, own, merged):
            second_hosts.append(file.name)
            own = {_free_name(name, file, merged): keys for name, keys in own.items()}
        merged = overlay(merged, own)
    given = {PurePosixPath(file.name).name for file in files}
    services = [_service(name, merged, given) for name in merged]
    for service in services:
        service.is_a_base = any(keys.get("extends") == service.name for keys in merged.values())
        service.runs_once = any(service.name in keys.get("waits_for", ()) for keys in merged.values())
    includes = [path for file in files for path in _includes(file.document) if PurePosixPath(path).name not in given]
    ours = _of_airflow(services)
    doubtful = [service for service in services if service not in ours and _might_run_airflow(service)]
    return Project(ours, doubtful, includes, second_hosts)


def _free_name(service: str, file: ComposeFile, taken: dict[str, Keys]) -> str:
    return host_name(service, file.name) if service in taken else service


def host_name(service: str, file: str) -> str:
    return f"{service} ({PurePosixPath(file).stem})"


def _is_for_another_host(file: ComposeFile, own: dict[str, Keys], earlier: dict[str, Keys]) -> bool:
    """An override gives only what differs. A whole file says again which image a service of the same name runs."""
    if "override" in file.name.lower() or not all(keys.get("image") and keys.get("command") for keys in own.values()):
        return False
    repeated = [name for name in own if name in earlier]
    for name in repeated:
        is_scheduler = Service(name, own[name], _container(own[name])).runs(Component.SCHEDULER)
        if is_scheduler or own[name]["image"] != earlier[name].get("image"):
            return False
    return bool(repeated)


def _includes(document: Keys) -> list[str]:
    paths = []
    for entry in sequence(document.get("include")):
        path = mapping(entry).get("path", entry)
        paths += [str(one) for one in as_list(path)]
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
    service.container = _container(service.keys)
    return service


def _container(keys: Keys) -> Container:
    return read_container(arguments_of(keys.get("entrypoint")), arguments_of(keys.get("command")))


def _of_airflow(services: list[Service]) -> list[Service]:
    """Another application's Celery worker can have the same command."""
    ours = [service for service in services if service.mentions_airflow or service.missing_file]
    for service in services:
        # A service that is built here, or is only overridden here, has nothing but its command to go by.
        if service not in ours and "image" not in service.keys and any(not start.is_bare for start in service.starts):
            ours.append(service)
    images = {service.image for service in ours if service.runs(Component.SCHEDULER)} - {""}
    return [service for service in services if service in ours or service.image in images]


def _might_run_airflow(service: Service) -> bool:
    """An image that is built here can hold anything. So can one from the team's registry, if an env file sets it up."""
    if service.is_understood and not service.starts:
        return False
    registry, slash, _ = service.image.partition("/")
    is_private = bool(slash) and ("." in registry or "$" in registry)
    return bool(service.keys.get("build") or (is_private and service.keys.get("missing_env_files")))


def _resolved(service: Keys, env_files: list[EnvFile]) -> Keys:
    variables = {name: value for file in env_files for name, value in file.variables.items()}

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
    for name, dependency in mapping(service, "depends_on").items():
        if mapping(dependency).get("condition") == "service_completed_successfully":
            keys.setdefault("waits_for", []).append(name)
    if configs := [str(volume) for volume in sequence(service.get("volumes")) if "airflow.cfg" in str(volume)]:
        keys["mounted_configs"] = configs
    environment: Keys = {}
    for entry in as_list(service.get("env_file") or []):
        path = str(resolve(mapping(entry).get("path", entry)))
        if given := _env_file_at(path, env_files):
            environment |= given.variables
        else:
            keys.setdefault("missing_env_files", []).append(str(PurePosixPath(path)))
    for name, value in _stated_environment(service).items():
        environment[name] = variables.get(name) if value is None else resolve(value)
    return keys | {"environment": environment}


def _env_file_at(path: str, env_files: list[EnvFile]) -> EnvFile | None:
    """An upload has only the last part of its path, and pasted text has no name to go by."""
    wanted = PurePosixPath(path)
    for file in env_files:
        if PurePosixPath(file.name).parts[-len(wanted.parts) :] == wanted.parts:
            return file
    for file in env_files:
        if PurePosixPath(file.name).name == wanted.name:
            return file
    for file in env_files:
        if "env" not in PurePosixPath(file.name).name.lower():
            return file
    return None


def _stated_environment(service: Keys) -> Keys:
    """None stands for a variable that is passed on from outside."""
    if not isinstance(service.get("environment"), list):
        return mapping(service, "environment")
    environment = {}
    for entry in service["environment"]:
        name, equals, value = str(entry).partition("=")
        environment[name] = value if equals else None
    return environment
