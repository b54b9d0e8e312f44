"""A plan's values as people read them."""

from typing import Any

from planner.wording import shown, span

IN_SECONDS = (
    "duration",
    "median",
    "p95",
    "startup",
    "deadline",
    "timeout",
    "_delay",
    "_lifetime",
    "_after",
    "_goal",
    "sla",
    "_delta",
)
ABSENT = object()


def written(field: str, value: Any, quoted: bool = True) -> str:
    if value is ABSENT:
        return "not set"
    if isinstance(value, list):
        return ", ".join(written(field, item, quoted) for item in value) or "none"
    if isinstance(value, dict):
        return "(" + ", ".join(f"{key} {written(key, item)}" for key, item in value.items()) + ")"
    if value is None or isinstance(value, bool):
        return {None: "not known", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return shown(value) if quoted else value
    if not field.endswith(IN_SECONDS):
        return str(value)
    return span(value, units=4) if value >= 0 else f"-{span(-value, units=4)}"
