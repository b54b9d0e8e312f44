"""What differs between the Airflow versions that Slotwise knows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

KNOWN = [(2, 10), (2, 11), (3, 0), (3, 1), (3, 2), (3, 3), (3, 4)]
NEWEST = "{}.{}".format(*KNOWN[-1])
LAST_OF_AIRFLOW_2 = max(line for line in KNOWN if line[0] == 2)
ONLY_IN_AIRFLOW_2 = ("CeleryKubernetesExecutor", "LocalKubernetesExecutor", "SequentialExecutor", "DebugExecutor")
HOW_TO_STATE = "Limits are counted differently in each version, so state it as airflow.version or in Settings."


@dataclass(frozen=True)
class Behaviour:
    line: tuple[int, int]

    def __str__(self) -> str:
        return "{}.{}".format(*self.line)

    @property
    def counts_tasks_per_run(self) -> bool:
        return self.line >= (3, 0)

    @property
    def backfills_have_own_cap(self) -> bool:
        return self.line >= (3, 0)

    @property
    def scheduler_runs_backfills(self) -> bool:
        return self.line >= (3, 0)

    @property
    def triggered_runs_have_dates(self) -> bool:
        return self.line < (3, 0)

    @property
    def has_data_intervals_by_default(self) -> bool:
        return self.line < (3, 0)

    @property
    def batches_asset_events_by_default(self) -> bool:
        return self.line < (3, 4)

    @property
    def has_slas(self) -> bool:
        return self.line < (3, 0)

    @property
    def has_sub_dags(self) -> bool:
        return self.line < (3, 0)

    @property
    def start_delay(self) -> float:
        """What idle clusters took to start a task and to wind it up."""
        return 0.5 if self.line < (3, 0) else 0.1

    @property
    def zero_parallelism_is_unlimited(self) -> bool:
        return self.line < (3, 0)

    @property
    def task_caps_count_deferred(self) -> bool:
        return self.line >= (3, 2)

    @property
    def prefilters_candidates(self) -> bool:
        return self.line >= (3, 2)

    @property
    def backoff_takes_a_factor(self) -> bool:
        return self.line >= (3, 2)

    @property
    def token_has_own_lifetime(self) -> bool:
        return (3, 0) <= self.line < (3, 2)

    @property
    def catches_up_by_default(self) -> bool:
        return self.line < (3, 0)

    @property
    def examines_backfills_last(self) -> bool:
        return (3, 0) <= self.line < (3, 4)

    @property
    def has_legacy_executors(self) -> bool:
        """Sequential and the two Kubernetes hybrids."""
        return self.line < (3, 0)


# For each difference: what holds where it is true, and where it is false.
DIFFERENCES = {
    "counts_tasks_per_run": ("max_active_tasks counts in each run.", "max_active_tasks counts over the whole DAG."),
    "backfills_have_own_cap": (
        "A backfill's runs add to the DAG's max_active_runs.",
        "A backfill shares the DAG's max_active_runs.",
    ),
    "zero_parallelism_is_unlimited": (
        "A parallelism of 0 is unlimited.",
        "A parallelism of 0 stops the scheduler from starting.",
    ),
    "has_legacy_executors": (
        "SequentialExecutor and the Kubernetes hybrids exist.",
        "SequentialExecutor becomes LocalExecutor, and the Kubernetes hybrids are gone.",
    ),
    "catches_up_by_default": (
        "catchup is on unless a DAG says otherwise.",
        "catchup is off unless a DAG says otherwise.",
    ),
    "has_data_intervals_by_default": (
        "With a plain cron or timedelta schedule, a run's logical date is one interval before it is due.",
        "With a plain cron or timedelta schedule, a run's logical date is when it is due, not one interval before.",
    ),
    "has_slas": ("A task's sla is checked.", "A task's sla is ignored. From 3.1, a DeadlineAlert can replace it."),
    "has_sub_dags": ("SubDagOperator exists.", "SubDagOperator is gone, so a file that uses it fails to import."),
    "batches_asset_events_by_default": (
        "Asset events that pile up make one run.",
        "Each asset event makes a run of its own, unless batch_asset_events is set.",
    ),
    "task_caps_count_deferred": ("Per-task caps count deferred instances.", "Per-task caps ignore deferred instances."),
    "backoff_takes_a_factor": ("Retry backoff takes any factor.", "Retry backoff always doubles."),
    "token_has_own_lifetime": (
        "A queued task's token lasts jwt_expiration_time.",
        "Only task_queued_timeout limits the time in queued.",
    ),
}


def differences(old_version: str, new_version: str) -> dict[str, str]:
    """What holds in the new version and did not in the old, by the name of the behaviour."""
    old, new = behaviour_of(old_version)[0], behaviour_of(new_version)[0]
    found = {}
    for name, (if_true, if_false) in DIFFERENCES.items():
        if getattr(old, name) != getattr(new, name):
            found[name] = if_true if getattr(new, name) else if_false
    return found


def airflow_2_executor(executors: Iterable[str]) -> str | None:
    """The first of these class names that Airflow 3 does not have."""
    return next((name for name in executors if name in ONLY_IN_AIRFLOW_2), None)


def behaviour_of(version: str | None, executors: Iterable[str] = ()) -> tuple[Behaviour, str]:
    """The rules for a version, and a note if they are inferred, assumed or only the nearest."""
    if version is None:
        if executor := airflow_2_executor(executors):
            inferred = Behaviour(LAST_OF_AIRFLOW_2)
            reason = f"{executor} exists only in Airflow 2, so {inferred} is assumed."
            return inferred, f"The Airflow version is not stated. {reason}"
        newest = Behaviour(KNOWN[-1])
        return newest, f"The Airflow version is not stated, so {newest} is assumed. {HOW_TO_STATE}"
    major, *rest = map(int, re.findall(r"\d+", version))
    wanted = (major, rest[0] if rest else 999)
    nearest = Behaviour(max((line for line in KNOWN if line <= wanted), default=KNOWN[0]))
    if wanted == nearest.line:
        return nearest, ""
    return nearest, f"Slotwise has no rules for Airflow {version}, so it used the nearest: {nearest}."
