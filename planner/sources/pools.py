"""Pools, as Airflow's command line and API write them and as Astronomer's settings file lists them."""

from collections.abc import Iterable
from typing import Any

from planner.plan import schema
from planner.plan.parts import with_defaults
from planner.sources.fragment import Fragment
from planner.sources.loose import mapping, mappings

NAME_KEYS = ("name", "pool", "pool_name")
SLOT_KEYS = ("slots", "pool_slot")


def _first(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def add_pools(entries: list[dict[str, Any]], fragment: Fragment) -> None:
    for entry in entries:
        name, slots = _first(entry, NAME_KEYS), _first(entry, SLOT_KEYS)
        if name is not None and slots is None:
            fragment.unknown[f"pools.{name}.slots"] = "The file leaves it blank. Add the pool with its size."
        elif name is not None:
            pool = {"name": name, "slots": slots, "include_deferred": entry.get("include_deferred") or False}
            fragment.parts["pool", str(name)] = pool


def read_pools(name: str, document: Any) -> Fragment | None:
    """None if the document is in none of the shapes that hold pools."""
    if any("pool_name" in entry for entry in mappings(mapping(document, "airflow").get("pools"))):
        fragment = Fragment("Astronomer settings", name)
        add_pools(mappings(document["airflow"]["pools"]), fragment)
        return fragment
    fragment = Fragment("Pools", name)
    if mapping(document) and all("slots" in mapping(entry) for entry in document.values()):
        entries = [entry | {"name": key} for key, entry in document.items()]
        for entry in entries:
            if "description" not in entry:
                fragment.notes.append(f"{entry['name']} has no description, so `airflow pools import` would refuse it.")
    else:
        entries = mappings(document["pools"] if {"pools", "total_entries"} <= mapping(document).keys() else document)
        if not entries or not all("slots" in entry and _first(entry, NAME_KEYS) is not None for entry in entries):
            return None
        fragment.notes.append("`airflow pools import` cannot read a list; export the pools from Slotwise for that.")
    add_pools(entries, fragment)
    # Airflow's own listings always hold default_pool. A file without it, or one page of several, is a selection.
    total = mapping(document).get("total_entries")
    if ("pool", schema.DEFAULT_POOL) in fragment.parts and (not isinstance(total, int) or total == len(entries)):
        fragment.complete.add("pool")
    return fragment


def for_airflow(pools: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The file that `airflow pools import` reads. It refuses a pool that has no description."""
    full = (with_defaults("pool", pool) for pool in pools)
    return {
        p["name"]: {"slots": p["slots"], "description": "", "include_deferred": p["include_deferred"]} for p in full
    }
