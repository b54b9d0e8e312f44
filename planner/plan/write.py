"""A plan as a document or a file, in the one form that reads back the same."""

from typing import Any, Final

import yaml

from planner.plan.read import PLAN
from planner.plan.schema import Plan

MAYBE_PARTIAL: Final = ("pools", "workers")


def to_document(plan: Plan) -> dict[str, Any]:
    """Defaults are left out, and a list of which nothing is known is absent."""
    stated = PLAN.dump_python(plan, mode="json", exclude_defaults=True)
    stated.pop("partial", None)
    partial: list[str] = []
    for key in MAYBE_PARTIAL:
        if key in plan.partial and stated.get(key):
            partial.append(key)
        elif key in plan.partial:
            stated.pop(key, None)
    if "dags" in plan.partial:
        partial.append("dags")
    return {"version": 1, "name": plan.name, **({"partial": partial} if partial else {}), **stated}


def to_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(
        document,
        Dumper=yaml.CSafeDumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=110,
    )
