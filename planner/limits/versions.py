"""What differs between the Airflow versions that Slotwise knows."""

import re
from dataclasses import dataclass

KNOWN = [(2, 10), (2, 11), (3, 0), (3, 1), (3, 2), (3, 3), (3, 4)]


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
    def zero_parallelism_is_unlimited(self) -> bool:
        return self.line < (3, 0)

    @property
    def has_legacy_executors(self) -> bool:
        """Sequential and the two Kubernetes hybrids."""
        return self.line < (3, 0)


def behaviour_of(version: str | None) -> tuple[Behaviour, str]:
    """The rules for a version, and a note if they are only the nearest."""
    if version is None:
        return Behaviour(KNOWN[-1]), ""
    major, *rest = map(int, re.findall(r"\d+", version))
    wanted = (major, rest[0] if rest else 999)
    nearest = Behaviour(max((line for line in KNOWN if line <= wanted), default=KNOWN[0]))
    if wanted == nearest.line:
        return nearest, ""
    return nearest, f"Slotwise has no rules for Airflow {version}, so it used the nearest: {nearest}."
