"""Pools, as Airflow's command line and API write them and as Astronomer's settings file lists them."""

from collections.abc import Iterable
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Place
from planner.plan import schema
from planner.plan.parts import checked_part, with_defaults
from planner.sources.loose import mapping, mappings
from planner.sources.reading import Reading

NAME_KEYS = ("name", "pool", "pool_name")
SLOT_KEYS = ("slots", "pool_slot")
OPTIONAL_KEYS = (
    ("include_deferred", "include_deferred"),
    ("description", "description"),
    ("description", "pool_description"),
    ("team_name", "team_name"),
)


def _first(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def add_pools(entries: list[dict[str, Any]], reading: Reading) -> None:
    for entry in entries:
        name, slots = _first(entry, NAME_KEYS), _first(entry, SLOT_KEYS)
        if name is None:
            continue
        ref = "pool", str(name)
        if slots is None:
            reading.ask(
                f"pools.{name}.slots", "The file leaves it blank. Add the pool with its size.", Place(*ref, "slots")
            )
            continue
        pool = {"name": name, "slots": slots}
        for field, key in OPTIONAL_KEYS:
            if key in entry:
                pool[field] = None if entry[key] == "" else entry[key]
        reading.parts[ref] = checked_part(ref, pool)
        reading.guess(ref, include_deferred=False)


def is_astronomer_settings(document: Any) -> bool:
    return any("pool_name" in entry for entry in mappings(mapping(document, "airflow").get("pools")))


def read_astronomer_settings(name: str, document: Any) -> Reading:
    reading = Reading(SourceKind.ASTRONOMER, name)
    add_pools(mappings(mapping(document, "airflow").get("pools")), reading)
    if not reading.parts and not reading.questions:
        reading.notes.append("It lists no pools.")
    return reading


def _is_keyed_by_name(document: Any) -> bool:
    """As `airflow pools export` writes it."""
    return bool(mapping(document)) and all("slots" in mapping(entry) for entry in document.values())


def _listed(document: Any) -> list[dict[str, Any]]:
    """The pools of `airflow pools list`, or of the API's answer."""
    if {"pools", "total_entries"} <= mapping(document).keys():
        return mappings(document["pools"])
    return mappings(document)


def recognises(document: Any) -> bool:
    if _is_keyed_by_name(document):
        return True
    entries = _listed(document)
    return bool(entries) and all("slots" in entry and _first(entry, NAME_KEYS) is not None for entry in entries)


def read_pools(name: str, document: Any) -> Reading:
    reading = Reading(SourceKind.POOLS, name)
    if _is_keyed_by_name(document):
        entries = [entry | {"name": key} for key, entry in document.items()]
        for entry in entries:
            if "description" not in entry:
                reading.notes.append(f"{entry['name']} has no description, so `airflow pools import` would refuse it.")
    else:
        entries = _listed(document)
        reading.notes.append("`airflow pools import` cannot read a list. Export the pools from Slotwise for that.")
    add_pools(entries, reading)
    # Airflow's own listings always hold default_pool. A file without it, or one page of several, is a selection.
    total = mapping(document).get("total_entries")
    if ("pool", schema.DEFAULT_POOL) in reading.parts and (not isinstance(total, int) or total == len(entries)):
        reading.lists_every("pool")
    return reading


def for_airflow(pools: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The file that `airflow pools import` reads. It refuses a pool with no description, and clears an absent team."""
    entries = {}
    for pool in pools:
        full = with_defaults("pool", pool)
        entry = {
            "slots": full["slots"],
            "description": full["description"] or "",
            "include_deferred": full["include_deferred"],
        }
        if full["team_name"]:
            entry["team_name"] = full["team_name"]
        entries[full["name"]] = entry
    return entries
