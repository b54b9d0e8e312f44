"""Airflow's configuration, from airflow.cfg or from environment variables. Only capacity keys are read."""

import configparser
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Place
from planner.plan import parts, schema
from planner.plan.parts import with_defaults
from planner.plan.problems import BadInput
from planner.sources.loose import whole
from planner.sources.reading import Reading
from planner.wording import shown

Option = tuple[str, str]
SETTINGS = {
    ("core", "executor"): "executors",
    ("core", "parallelism"): "parallelism",
    ("core", "max_active_tasks_per_dag"): "max_active_tasks_per_dag",
    ("core", "max_active_runs_per_dag"): "max_active_runs_per_dag",
    ("operators", "default_queue"): "default_queue",
    ("celery_kubernetes_executor", "kubernetes_queue"): "kubernetes_queue",
    ("local_kubernetes_executor", "kubernetes_queue"): "kubernetes_queue",
    ("scheduler", "task_queued_timeout"): "task_queued_timeout",
    ("scheduler", "max_tis_per_query"): "max_tis_per_query",
    ("scheduler", "max_dagruns_per_loop_to_schedule"): "max_dagruns_per_loop_to_schedule",
    ("execution_api", "jwt_expiration_time"): "task_token_lifetime",
    ("celery_broker_transport_options", "visibility_timeout"): "visibility_timeout",
    ("kubernetes_executor", "worker_pods_creation_batch_size"): "worker_pods_creation_batch_size",
    ("triggerer", "capacity"): "triggerer_capacity",
    ("triggerer", "default_capacity"): "triggerer_capacity",
}
EXECUTOR = "core", "executor"
DEFAULT_QUEUE = "operators", "default_queue"
POOL_SLOTS = "core", "default_pool_task_slot_count"
CONCURRENCY = "celery", "worker_concurrency"
AUTOSCALE = "celery", "worker_autoscale"
EDGE_CONCURRENCY = "edge", "worker_concurrency"
REMOTE_LOGGING = "logging", "remote_logging"
MULTI_TEAM = "core", "multi_team"
TRIGGER_QUEUES = "triggerer", "queues_enabled"
# Airflow 2 knows only the old name. Airflow 3 honours it, unless the new one is set too.
TRIGGERER_CAPACITY, OLD_TRIGGERER_CAPACITY = ("triggerer", "capacity"), ("triggerer", "default_capacity")
OLD_NAMES = {
    ("kubernetes", "worker_pods_creation_batch_size"): ("kubernetes_executor", "worker_pods_creation_batch_size"),
    ("core", "dag_concurrency"): ("core", "max_active_tasks_per_dag"),
    ("core", "non_pooled_task_slot_count"): POOL_SLOTS,
    ("celery", "default_queue"): DEFAULT_QUEUE,
}
KEPT = {*SETTINGS, *OLD_NAMES, POOL_SLOTS, CONCURRENCY, AUTOSCALE, EDGE_CONCURRENCY, REMOTE_LOGGING}
KEPT |= {MULTI_TEAM, TRIGGER_QUEUES}
SECTIONS_OF_3 = ("execution_api", "api_auth", "dag_processor")
OPTIONS_OF_3 = (("core", "execution_api_server_url"), ("core", "simple_auth_manager_users"), ("api", "base_url"))
OPTIONS_OF_2 = (("webserver", "web_server_port"), ("api", "auth_backends"), ("core", "enable_xcom_pickling"))
# A variable or template that nothing resolved, or a value that Airflow masks.
UNRESOLVED = re.compile(r"\$[\w{(]|\{\{|%\(|^< hidden >$|^\*\*\*$")


@dataclass
class Config:
    """Options by section and key. None stands for one that is set, to a value that is not known."""

    values: dict[Option, str | None] = field(default_factory=dict)
    old_names: set[Option] = field(default_factory=set)

    @classmethod
    def of(cls, options: Mapping[Any, Any], version: str | None) -> "Config":
        stated: dict[Option, str | None] = {}
        for option, value in options.items():
            if option in KEPT and value != "":
                is_known = value is not None and not UNRESOLVED.search(str(value))
                stated[option] = str(value) if is_known else None
        if version and not is_airflow_3(version):
            stated.pop(TRIGGERER_CAPACITY, None)
        elif TRIGGERER_CAPACITY in stated:
            stated.pop(OLD_TRIGGERER_CAPACITY, None)
        config = cls()
        for option, value in stated.items():
            if option not in OLD_NAMES:
                config.values[option] = value
            elif OLD_NAMES[option] not in stated:
                config.old_names.add(option)
                if not is_airflow_3(version):
                    config.values[OLD_NAMES[option]] = value
        return config

    @classmethod
    def of_environment(cls, variables: Mapping[str, Any], version: str | None) -> "Config":
        options = {option_of(str(name)): value for name, value in variables.items()}
        return cls.of({option: value for option, value in options.items() if option}, version)

    def is_on(self, option: Option) -> bool | None:
        """None if it is not set here, or its value is not known."""
        value = self.values.get(option)
        return None if value is None else value.strip().lower() in ("true", "t", "1")

    def __or__(self, stronger: "Config") -> "Config":
        return Config(self.values | stronger.values, self.old_names | stronger.old_names)


def option_of(variable: str) -> Option | None:
    """The option that a variable such as AIRFLOW__CORE__PARALLELISM sets."""
    words = variable.lower().split("__")
    if variable.isupper() and len(words) == 3 and words[0] == "airflow":
        return words[1], words[2]
    return None


def is_airflow_3(version: str | None) -> bool:
    return version is not None and not version.startswith(("1", "2"))


def release_line(text: Any) -> str | None:
    """The Airflow version in a version string or an image tag, as major.minor."""
    match = re.match(r"(?:slim-|v)?([2-9]\.\d+)(?![\d])", str(text))
    return match[1] if match else None


def major_by_options(options: Iterable[Option]) -> str | None:
    """The major version, if the options have names that only one of them knows."""
    majors = set()
    for section, key in options:
        if section in SECTIONS_OF_3 or (section, key) in OPTIONS_OF_3:
            majors.add("3")
        elif (section, key) in OPTIONS_OF_2:
            majors.add("2")
    return max(majors, default=None)  # An upgraded deployment often keeps its old options.


def guess_version(version: str, evidence: str, reading: Reading) -> None:
    reading.guess(parts.SETTINGS, version=version)
    reading.notes.append(
        f"Unless another source gives the version, it is taken to be Airflow {version}, because of {evidence}."
    )


def read_ini(text: str) -> dict[Option, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        # The error's own text quotes the line, which may hold a secret.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        raise BadInput.because("Expected [section] or key = value.", line=line) from None
    return {(name, key): value.replace("%%", "%") for name in parser.sections() for key, value in parser[name].items()}


def describe_settings(config: Config, reading: Reading, version: str | None) -> None:
    for option, value in config.values.items():
        if option not in SETTINGS:
            continue
        setting = SETTINGS[option]
        if value is None:
            how = "Its value is set elsewhere. Type it in the plan's settings."
            reading.ask(f"airflow.{setting}", how, Place(*parts.SETTINGS, setting))
        elif value:
            reading.settings[setting] = _checked(option, setting, value)
    _describe_teams(config, reading)
    _describe_trigger_queues(config, reading)
    if config.is_on(REMOTE_LOGGING):
        reading.settings["logs"] = "remote"
    for section, key in sorted(config.old_names):
        new = "[{}] {}".format(*OLD_NAMES[section, key])
        fate = "this version ignores it" if is_airflow_3(version) else "Airflow 2 honours it, Airflow 3 ignores it"
        reading.notes.append(f"[{section}] {key} is an old name for {new}: {fate}.")


def _describe_teams(config: Config, reading: Reading) -> None:
    """As in `executor = LocalExecutor;ml=CeleryExecutor`."""
    executor, is_enabled = config.values.get(EXECUTOR), config.is_on(MULTI_TEAM)
    teams = []
    for entry in (executor or "").split(";")[1:]:
        name, _, executors = entry.partition("=")
        if entry.strip():
            teams.append({"name": name.strip(), "executors": executors})
    if is_enabled is False:
        reading.settings["teams"] = None
        if teams:
            reading.notes.append("[core] multi_team is off, so Airflow ignores the teams' executors.")
    elif teams:
        reading.settings["teams"] = _checked(EXECUTOR, "teams", teams)
        if is_enabled is None:
            reading.notes.append("It gives teams executors, so [core] multi_team is taken to be on elsewhere.")
    elif executor:
        reading.settings["teams"] = None


def _describe_trigger_queues(config: Config, reading: Reading) -> None:
    is_enabled = config.is_on(TRIGGER_QUEUES)
    if is_enabled:
        how = "Only their command lines have --queues. Import the Helm or Compose file, or type them in the settings."
        reading.ask("The queues that triggerers read", how, Place(*parts.SETTINGS, "triggerer_queues"))
    elif is_enabled is False:
        reading.settings["triggerer_queues"] = None


def describe_default_pool(config: Config, reading: Reading) -> None:
    if slots := config.values.get(POOL_SLOTS):
        try:
            pool = parts.checked("pool", {"name": schema.DEFAULT_POOL, "slots": slots, "include_deferred": False})
        except BadInput as error:
            raise BadInput.because(error.problems[0].message, ("[{}] {}".format(*POOL_SLOTS),)) from None
        reading.guess(("pool", schema.DEFAULT_POOL), **pool)
        reading.notes.append(
            "default_pool_task_slot_count only sizes default_pool when it is first created, "
            "so a size that the plan already has is kept."
        )


def _checked(option: Option, setting: str, value: Any) -> Any:
    # Executors after a semicolon belong to teams.
    if setting == "executors":
        value = value.partition(";")[0].lstrip("=")
    try:
        return with_defaults("settings", {setting: value})[setting]
    except BadInput as error:
        raise BadInput.because(error.problems[0].message, ("[{}] {}".format(*option),)) from None


def config_reading(kind: SourceKind, name: str, config: Config, version: str | None) -> Reading:
    reading = Reading(kind, name)
    describe_settings(config, reading, version)
    describe_default_pool(config, reading)
    if not config.values and not config.old_names:
        how = "It states no capacity setting. For `airflow config list`, add --show-values."
        reading.ask("Settings", how, Place(*parts.SETTINGS, "parallelism"))
    if concurrency := config.values.get(CONCURRENCY):
        reading.memo["worker_concurrency"] = whole(concurrency)
        queue = shown(config.values.get(DEFAULT_QUEUE) or "default")
        reading.notes.append(f"A worker started with no options reads {queue}, with a concurrency of {concurrency}.")
    return reading
