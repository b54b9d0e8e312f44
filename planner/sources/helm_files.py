"""A plan's Helm values files, in order. The newest lies on top, and replaces only what is clearly its earlier self."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from planner.sources.helm_charts import Values, find_values
from planner.sources.helm_values import DOUBTS, capacity_values
from planner.sources.loose import overlay
from planner.wording import listing

# An override can repeat a few keys, such as the version. A file that repeats this many is no override.
MANY_KEYS = 5
MOST_NAMED = 8
# Kept values that are no key of a values file, and those that have another name there.
DERIVED = (DOUBTS, "community", "major", "has_database")
KEY_NAMES = {"start": "args", "counted": "query", "version": "airflowVersion", "has_env_from": "extraEnvFrom"}


@dataclass
class ValuesFile:
    name: str
    sections: list[str]  # Its top-level keys.
    values: Values

    @classmethod
    def of(cls, name: str, document: Any) -> "ValuesFile":
        values = find_values(document) or {}
        return cls(name, sorted(values), capacity_values(values))

    def is_new_version_of(self, other: "ValuesFile") -> bool:
        if self.name != other.name:
            return False
        before = _by_key(other.values)
        repeated = before.keys() & _by_key(self.values).keys()
        has_most_sections = 2 * len(set(self.sections) & set(other.sections)) > len(other.sections)
        has_most_keys = len(repeated) >= MANY_KEYS and 2 * len(repeated) > len(before)
        return has_most_sections and (has_most_keys or len(repeated) == len(before))


def merged(files: list[ValuesFile]) -> Values:
    return reduce(overlay, [file.values for file in files], {})


def _by_key(values: Values, prefix: str = "") -> Values:
    """Each value under its whole key, such as `workers.keda.enabled`."""
    found: Values = {}
    for name, value in values.items():
        key = prefix + KEY_NAMES.get(name, name).replace(" ", ".")
        if name in DERIVED:
            continue
        if isinstance(value, dict):
            found |= _by_key(value, f"{key}.")
        else:
            found[key] = value
    return found


def still_in_force(earlier: list[ValuesFile], new: list[ValuesFile]) -> list[ValuesFile]:
    return [other for other in earlier if not any(file.is_new_version_of(other) for file in new)]


def notes_on_earlier_files(earlier: list[ValuesFile], beneath: list[ValuesFile], new: list[ValuesFile]) -> list[str]:
    """`beneath` are those of the earlier files that are still in force."""
    before, own, after = (_by_key(merged(files)) for files in (earlier, new, beneath + new))
    notes = []
    if changed := [_change(key, before[key], own[key]) for key in own if before.get(key, own[key]) != own[key]]:
        notes.append(f"It replaces what earlier values said of {listing(changed, MOST_NAMED)}.")
    replaced = _by_key(merged([file for file in earlier if file not in beneath]))
    if dropped := [key for key in replaced if key not in own and before.get(key) != after.get(key)]:
        notes.append(f"It is a new version of an earlier file, and no longer sets {listing(dropped, MOST_NAMED)}.")
    if beneath:
        names = listing(list(dict.fromkeys(file.name for file in beneath)))
        kept = [key for key in after if key not in own]
        still_sets = f", which still sets {listing(kept, MOST_NAMED)}" if kept else ""
        notes.append(
            f"As with several -f options, it is laid over {names} from an earlier import{still_sets}. "
            "To use it alone, forget this source and import it again."
        )
    return notes


def _change(key: str, before: Any, after: Any) -> str:
    if isinstance(before, int | str) and isinstance(after, int | str):
        return f"{key} ({before}, now {after})"
    return key
