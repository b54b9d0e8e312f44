"""Reading other tools' documents, in which any key may be absent or of another type."""

from typing import Any


def mapping(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def mappings(value: Any) -> list[dict[str, Any]]:
    return [entry for entry in sequence(value) if isinstance(entry, dict)]


def is_on(value: Any, default: bool = False) -> bool:
    return default if value is None else str(value).lower() in ("true", "yes", "on", "1")


def whole(value: Any) -> int | None:
    text = str(value).strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def overlay(base: Any, over: Any) -> Any:
    """Mappings merge key by key, as in Helm values and Compose overrides. Anything else is replaced."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: overlay(base.get(key), value) for key, value in over.items()}
    return over
