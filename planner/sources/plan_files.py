"""Plan files as people's statements. Several files can be parts of one plan."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from planner.plan import schema
from planner.plan.parts import SETTINGS, Parts, Ref, split, with_stated_defaults
from planner.plan.problems import BadInput
from planner.plan.read import validate_text
from planner.plan.write import MAYBE_PARTIAL


class Anything:
    def __contains__(self, ref: object) -> bool:
        return True


@dataclass
class PlanFile:
    name: str
    text: str
    document: Any
    plan: schema.Plan  # It may refer to DAGs and tasks that are in another file.

    @classmethod
    def of(cls, name: str, document: Any, text: str, is_alone: bool) -> "PlanFile":
        try:
            return cls(name, text, document, validate_text(document, text, elsewhere=Anything()))
        except BadInput:
            if is_alone:
                validate_text(document, text)  # This lists the names that lead nowhere too.
            raise

    @property
    def has_a_name(self) -> bool:
        return self.plan.name != schema.Plan().name

    def refers_outside(self, known: Container[Ref]) -> bool:
        for backfill in self.plan.backfills:
            if ("dag", backfill.dag_id) not in known:
                return True
        for dag in self.plan.dags:
            upstream = {name for task in dag.tasks for name in task.upstream}
            if any(("task", f"{dag.dag_id}/{name}") not in known for name in upstream):
                return True
        return False


def combined(files: list[PlanFile]) -> Parts:
    """Later files override earlier ones, field by field. A list is complete if any of them has it whole."""
    parts: Parts = {}
    for file in files:
        for ref, data in with_stated_defaults(split(file.plan), file.plan, file.document).items():
            parts[ref] = parts[ref] | data if ref in parts else data
    parts[SETTINGS]["partial"] = [key for key in MAYBE_PARTIAL if not any(file.plan.is_complete(key) for file in files)]
    if any("dags" in file.plan.partial for file in files):
        parts[SETTINGS]["partial"].append("dags")
    return parts
