"""What one source says about a deployment."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from planner.plan.parts import Data, Parts

SERIALIZED = "Import the serialized_dag rows."
HIDDEN_CONFIG = "Airflow hides its config. Import the output of `airflow config list`, or set expose_config."
INSPECT = "Import the output of `celery inspect active_queues --json` and `stats --json`."
CONFIG_KINDS = {"airflow.cfg", "Environment", "Docker Compose", "Official Helm values", "Community Helm values"}


def open_questions(unknown: dict[str, str], kinds: set[str], settings: Data) -> dict[str, str]:
    """What a source could not tell, less what other sources or people have since supplied."""
    supplied = {
        SERIALIZED: "Serialized DAGs" in kinds,
        HIDDEN_CONFIG: not kinds.isdisjoint(CONFIG_KINDS),
        INSPECT: "workers" not in settings.get("partial", ()),
    }
    return {
        w: how for w, how in unknown.items() if not supplied.get(how) and w.removeprefix("airflow.") not in settings
    }


@dataclass
class Fragment:
    """A field set to None goes back to its default. One set to a function is worked out from the stored part."""

    kind: str
    name: str
    parts: Parts = field(default_factory=dict)
    settings: Data = field(default_factory=dict)
    complete: set[str] = field(default_factory=set)  # Kinds of part of which it lists every one.
    complete_dags: set[str] = field(default_factory=set)  # DAGs of which it lists every task.
    spared: set[str] = field(default_factory=set)  # DAGs that it cannot speak for just now.
    notes: list[str] = field(default_factory=list)
    unknown: dict[str, str] = field(default_factory=dict)  # What it cannot tell, and how to supply that.
    attempts: pl.DataFrame | None = None
    learnt: dict[str, Any] = field(default_factory=dict)  # Values that its next reading may replace.

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.name})" if self.name else self.kind

    def covers(self) -> dict[str, list[str]]:
        """The parts that it speaks of. Tasks are counted under their DAG."""
        covered: dict[str, dict[str, None]] = {"settings": dict.fromkeys(self.settings)}
        for kind, key in self.parts:
            kind, key = ("dag", key.partition("/")[0]) if kind == "task" else (kind, key)
            covered.setdefault(kind, {})[key] = None
        return {kind: list(keys) for kind, keys in covered.items() if keys}
