"""Docker Compose files as a layer. The list of workers is complete only if every service was understood."""

from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Place, Question
from planner.layers.settle import every_executor
from planner.plan.parts import SETTINGS, Ref
from planner.sources.compose_services import ComposeFile, EnvFile, Project, Service, host_name, read_project
from planner.sources.config import (
    DEFAULT_QUEUE,
    EXECUTOR,
    OLD_TRIGGERER_CAPACITY,
    TRIGGERER_CAPACITY,
    Config,
    describe_default_pool,
    describe_settings,
    guess_version,
    is_airflow_3,
    major_by_options,
    option_of,
    release_line,
)
from planner.sources.containers import WORKERS, Component
from planner.sources.loose import mapping, sequence, whole
from planner.sources.reading import Reading
from planner.sources.triggerers import describe_triggerers, triggerer_options
from planner.sources.worker_command import ALL_WORKERS, INSPECT, describe_worker, options_of
from planner.wording import listing

FROM_A_VARIABLE = "They come from a variable. Import the .env file too."
# The entrypoints of some widely used images turn these into [core] executor.
EXECUTOR_VARIABLES = ("AIRFLOW_EXECUTOR", "EXECUTOR")
# In a layer's memo: it describes a machine that has workers and no scheduler.
WORKERS_ONLY = "workers_only"


def recognises(document: Any) -> bool:
    services = mapping(document, "services")
    return bool(services) and all(isinstance(service, dict | None) for service in services.values())


def read_compose(
    files: list[ComposeFile], env_files: list[EnvFile], base: Config, version: str | None, earlier: list[Layer]
) -> Reading:
    """Later files override earlier ones, as with several -f options. `earlier` are the plan's other Compose layers."""
    reading = Reading(SourceKind.COMPOSE, ", ".join(file.name for file in files))
    project = read_project(files, env_files)
    running = [service for service in project.services if service.starts]
    # A file with no scheduler is no new version of one that has it.
    if not any(service.runs(Component.SCHEDULER) for service in running):
        reading.is_override = any(_has_a_scheduler(layer) for layer in earlier if layer.name == reading.name)
    if not running:
        how = "No service in it runs an Airflow scheduler or worker."
        reading.ask("Settings and workers", how, ALL_WORKERS)
        return reading
    main = next((service for service in running if service.runs(Component.SCHEDULER)), running[0])
    has_scheduler = main.runs(Component.SCHEDULER)
    version = _describe_version(project, main, version, reading)
    settings = _config(main, version)
    for start in main.starts:
        if start.component not in WORKERS:
            settings |= Config.of_environment(start.environment, version)
    describe_settings(settings, reading, version)
    describe_default_pool(settings, reading)
    if DEFAULT_QUEUE in settings.values:  # A worker whose environment lacks it does not follow the scheduler's.
        base = Config({DEFAULT_QUEUE: "default"}) | base
    reading.memo[WORKERS_ONLY] = not has_scheduler and not reading.is_override
    elsewhere = _workers_on_other_hosts(reading, earlier, stands_alone=bool(main.image))
    for service in running:
        _describe_workers(service, main, base | _config(service, version), elsewhere, reading)
    for name in project.second_hosts:
        reading.notes.append(f"{name} is a complete file, so it was read as a second machine and not as an override.")
    if has_scheduler:
        _describe_counts(project, reading)
        _describe_triggerers(project, settings, version, reading)
        if EXECUTOR not in settings.values:
            _describe_unstated_executor(main, version, reading)
        _describe_completeness(project, elsewhere, reading)
    return reading


def _has_a_scheduler(layer: Layer) -> bool:
    return layer.memo.get(WORKERS_ONLY) is False


def _config(service: Service, version: str | None) -> Config:
    config = Config.of_environment(service.environment, version)
    for name in EXECUTOR_VARIABLES:
        executor = str(service.environment.get(name) or "").removesuffix("Executor")
        if executor in ("Celery", "Local", "Sequential", "Kubernetes"):
            return Config({EXECUTOR: f"{executor}Executor"}) | config
    return config


def _describe_version(project: Project, main: Service, known: str | None, reading: Reading) -> str | None:
    repository, _, tag = str(main.keys.get("image")).partition("@")[0].rpartition(":")
    in_tag = release_line(tag)
    if in_tag and repository.endswith(("apache/airflow", "bitnami/airflow")):
        reading.settings["version"] = in_tag
        return known or in_tag
    commands = {command for service in project.services for command in service.container.other_commands}
    options = filter(None, map(option_of, main.environment))
    # The tag of a team's own image need not be an Airflow version.
    if in_tag and "airflow" in repository.lower() and in_tag.startswith(("2.", "3.")):
        guess_version(in_tag, f"the tag of {repository}", reading)
    elif "api-server" in commands:
        guess_version("3", "its api-server", reading)
    elif "webserver" in commands:
        guess_version("2", "its webserver", reading)
    elif major := major_by_options(options):
        guess_version(major, "the names of its options", reading)
    return known or reading.guesses.get(SETTINGS, {}).get("version")


def _workers_on_other_hosts(reading: Reading, earlier: list[Layer], stands_alone: bool) -> set[Ref]:
    """A file for a machine with only workers adds to the others, whichever was imported first."""
    if not stands_alone:
        return set()
    from_this_file = {ref for layer in earlier if layer.name == reading.name for ref in layer.parts}
    elsewhere = set()
    for layer in earlier:
        if layer.name != reading.name and (reading.memo[WORKERS_ONLY] or layer.memo.get(WORKERS_ONLY)):
            elsewhere |= {ref for ref in layer.parts if ref[0] == "worker"} - from_this_file
    return elsewhere


def _describe_workers(service: Service, main: Service, config: Config, elsewhere: set[Ref], reading: Reading) -> None:
    starts = service.container.workers
    name = service.name
    if ("worker", name) in elsewhere:
        name = host_name(name, reading.name)
    for number, start in enumerate(starts, 1):
        options = options_of(start)
        if start.component is Component.CELERY_WORKER and _queue_may_be_in_an_unread_file(service, main):
            options.setdefault("queues", None)
        ref = describe_worker(name if number == 1 else f"{name} {number}", start.component, options, config, reading)
        stated = service.keys.get("scale")
        replicas = whole(stated)
        if stated is None:
            reading.guess(ref, replicas=1)
        elif replicas is None:
            reading.ask(f"{ref[1]}: replicas", FROM_A_VARIABLE, Place(*ref, "replicas"))
        else:
            reading.parts[ref]["replicas"] = replicas
    if starts:
        _note_worker(service, main, reading)


def _queue_may_be_in_an_unread_file(worker: Service, main: Service) -> bool:
    """A file that the scheduler reads too would change the default queue for both of them alike."""
    if DEFAULT_QUEUE in _config(worker, None).values:
        return False
    shared = main.unread_files if main.runs(Component.SCHEDULER) else set()
    return bool(worker.unread_files - shared)


def _describe_counts(project: Project, reading: Reading) -> None:
    for component, setting in ((Component.SCHEDULER, "schedulers"), (Component.TRIGGERER, "triggerers")):
        numbers = [whole(service.keys.get("scale", 1)) for service in project.services if service.runs(component)]
        total = sum(1 if number is None else number for number in numbers)
        if None in numbers:
            reading.guess(SETTINGS, **{setting: total})
            reading.ask(f"airflow.{setting}", FROM_A_VARIABLE, Place(*SETTINGS, setting))
        elif numbers or not _not_understood(project):
            reading.settings[setting] = total


def _describe_triggerers(project: Project, settings: Config, version: str | None, reading: Reading) -> None:
    triggerers = []
    for service in project.services:
        config = _config(service, version).values
        for start in service.starts:
            if start.component is not Component.TRIGGERER:
                continue
            options = triggerer_options(start.arguments)
            for option in (TRIGGERER_CAPACITY, OLD_TRIGGERER_CAPACITY):
                if option in config:
                    options.setdefault("capacity", config[option])
            triggerers.append(options)
    if _not_understood(project):
        triggerers.append({"queues": None})  # What was not understood may be one more.
    describe_triggerers(triggerers, settings, reading)


def _describe_unstated_executor(main: Service, version: str | None, reading: Reading) -> None:
    workers = [data for (kind, _), data in reading.parts.items() if kind == "worker"]
    may_be_set_elsewhere = main.unread_files or main.keys.get("build") or main.missing_file
    if workers:
        executors = sorted({worker.get("executor") or "CeleryExecutor" for worker in workers})
        reading.guess(SETTINGS, executors=executors)
    elif may_be_set_elsewhere:
        how = (
            "It may be set in an env file, airflow.cfg or the image. Import that file too, or type it in the settings."
        )
        reading.ask("airflow.executors", how, Place(*SETTINGS, "executors"))
    else:
        executor = "LocalExecutor" if version is None or is_airflow_3(version) else "SequentialExecutor"
        reading.guess(SETTINGS, executors=[executor])
        reading.notes.append(f"It names no executor. Unless another source does, it is Airflow's default, {executor}.")


def _not_understood(project: Project) -> list[str]:
    causes = [f"the included file {path} was not given" for path in project.missing_includes]
    for service in project.services + project.doubtful:
        if service.missing_file:
            causes.append(f"{service.name} extends a service of a file that was not given ({service.missing_file})")
        elif not service.is_understood or service in project.doubtful:
            causes.append(f"it is not clear what {service.name} starts")
    return causes


def _describe_completeness(project: Project, elsewhere: set[Ref], reading: Reading) -> None:
    has_workers = any(kind == "worker" for kind, _ in reading.parts)
    executors = every_executor(reading.settings) or reading.guesses.get(SETTINGS, {}).get("executors")
    needs_workers = executors is None or any("Celery" in name or "Edge" in name for name in executors)
    if causes := _not_understood(project):
        reading.settings[ALL_WORKERS.field] = False
        if needs_workers:
            reading.ask(
                "Whether these are all the workers", f"In it, {listing(causes, most=5)}. {INSPECT}", ALL_WORKERS
            )
    elif has_workers or ("executors" in reading.settings and not needs_workers):
        reading.lists_every("worker")
        reading.may_exist = elsewhere
    elif needs_workers:
        reading.ask("Workers", f"It starts none, so they may run on other machines. {INSPECT}", ALL_WORKERS)


def _note_worker(service: Service, main: Service, reading: Reading) -> None:
    name = service.name
    if profiles := sequence(service.keys.get("profiles")):
        reading.notes.append(f"{name} starts only with the profile {' or '.join(profiles)}.")
    if whole(service.keys.get("scale")) == 0:
        reading.notes.append(f"{name} has 0 replicas.")
    if service.keys.get("missing_env_files"):
        how = "It may set the worker's queues or concurrency. Import that file too."
        reading.questions.append(Question(f"{name}: env_file", how, answered_by=[SourceKind.INSPECTION]))
    if any(key.startswith("AIRFLOW__") and key not in service.environment for key in main.environment):
        reading.notes.append(f"{name} replaces the shared environment, so it lacks some of the scheduler's settings.")
