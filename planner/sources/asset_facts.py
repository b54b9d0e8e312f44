"""Assets, as rows and the REST API write them. A plan knows an asset by its name, and a dataset by its URI."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from planner.plan.assets import ALIAS, DEEPEST, Condition, joined, written
from planner.plan.parts import Data
from planner.sources.loose import mapping, sequence


class Unreadable(Exception):
    """A condition has a part of a kind that is not known here."""


def unwrapped(encoded: Any) -> Data:
    """Rows put an object's fields beside its type, or under __var."""
    return mapping(encoded) | mapping(encoded, "__var")


@dataclass
class AssetNames:
    by_uri: dict[str, str] = field(default_factory=dict)

    def learn(self, assets: Iterable[Data]) -> None:
        for asset in assets:
            if asset.get("uri") and asset.get("name"):
                self.by_uri.setdefault(str(asset["uri"]), str(asset["name"]))

    def of(self, asset: Data) -> str:
        """A reference has only a name or only a URI."""
        if asset.get("name"):
            return str(asset["name"])
        if not asset.get("uri"):
            raise Unreadable
        return self.by_uri.get(str(asset["uri"]), str(asset["uri"]))

    def in_row(self, encoded: Any) -> str | None:
        """None if it is no asset or alias: an outlet can be any object."""
        asset = unwrapped(encoded)
        kind = str(asset.get("__type"))
        if kind in ("asset_alias", "dataset_alias") and asset.get("name"):
            return f"{ALIAS}{asset['name']}"
        if kind in ("asset", "dataset", "asset_ref") and (asset.get("name") or asset.get("uri")):
            return self.of(asset)
        return None

    def condition_in_row(self, encoded: Any, aliases: list[str], depth: int = 0) -> Condition:
        """Airflow 2 writes an alias as the datasets that it stands for, which are none at first."""
        if name := self.in_row(encoded):
            return name
        kind = str(mapping(encoded).get("__type"))
        if depth > DEEPEST or kind not in ("asset_all", "asset_any", "dataset_all", "dataset_any"):
            raise Unreadable
        objects = sequence(encoded.get("objects") or encoded.get("__var"))
        parts = [self.condition_in_row(part, aliases, depth + 1) for part in objects]
        if not parts and len(aliases) == 1:
            return f"{ALIAS}{aliases[0]}"
        return _joined(kind.endswith("_all"), parts)

    def condition_in_api(self, expression: Any, depth: int = 0) -> Condition:
        if isinstance(expression, str) and expression:
            return expression
        if depth > DEEPEST or len(mapping(expression)) != 1:
            raise Unreadable
        ((kind, value),) = expression.items()
        if kind in ("all", "any"):
            return _joined(kind == "all", [self.condition_in_api(part, depth + 1) for part in sequence(value)])
        if kind == "alias":
            return ALIAS + (value if isinstance(value, str) else self.of(mapping(value)))
        if kind in ("asset", "asset_ref"):
            return self.of(mapping(value))
        raise Unreadable


def _joined(needs_all: bool, parts: list[Condition]) -> Condition:
    """In one order, so that two sources and two readings agree."""
    if not parts:
        raise Unreadable
    return joined(needs_all, sorted(set(parts), key=written))


def assets_in_row(encoded: Any, depth: int = 0) -> list[Data]:
    asset = unwrapped(encoded)
    if depth > DEEPEST:
        return []
    return [asset, *(inner for part in sequence(asset.get("objects")) for inner in assets_in_row(part, depth + 1))]
