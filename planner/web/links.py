"""Addresses of pages. Names travel in the query string, where any text is safe."""

import json
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from planner.store.models import Plan

# The page that lists each kind of part.
HOMES = {
    "settings": "overview",
    "pool": "pools",
    "worker": "routing",
    "dag": "dags",
    "task": "tasks",
    "backfill": "backfills",
    "dependency": "dependencies",
    "waiver": "waivers",
    "alert_override": "alerts",
    "incident": "alerts",
}


@lru_cache(maxsize=1024)
def _path(name: str, *args: object) -> str:
    return reverse(name, args=args)


def page(name: str, plan: Plan, /, *args: object, **query: object) -> str:
    stated = {key: value for key, value in query.items() if value not in (None, "")}
    path = _path(name, plan.pk, *args)
    return f"{path}?{urlencode(stated)}" if stated else path


def add_form(plan: Plan, kind: str, values: dict[str, Any], back: str = "") -> str:
    return page("add", plan, kind, values=json.dumps(values) if values else "", next=back)


def fix_form(plan: Plan, fix: dict[str, Any], finding_key: str, back: str) -> str:
    if fix["new"] is not None:
        return add_form(plan, fix["kind"], fix["new"], back)
    if fix["kind"] == "task" and not fix["key"]:
        return page("tasks", plan, finding=finding_key)
    return page("edit", plan, fix["kind"], key=fix["key"], next=back)
