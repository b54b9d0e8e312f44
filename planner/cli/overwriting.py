"""What `slotwise import` refuses to write over."""

import os
from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from planner.layers.kinds import SourceKind
from planner.layers.losses import mass_removal
from planner.plan import text
from planner.plan.parts import Data, Ref
from planner.plan.problems import BadInput
from planner.sources.files import PLAN_KEYS, Files
from planner.sources.loose import mapping, mappings


class Written(StrEnum):
    PLAN = "a plan"
    POOLS = "a pools file"
    HISTORY = "history"


def refuse_another_kind(path: Path, written: Written, inputs: Sequence[BinaryIO], read: Files) -> None:
    """An input, or any plan, can be replaced only by a file of its own kind."""
    names = _names_as_input(path, inputs)
    if names and _kind_of_input(names[0], read) is not written:
        message = f"This is one of the inputs, and it is not {written}. Nothing was written. Name another file."
        raise BadInput.because(message).in_file(str(path))
    if not names and written is not Written.PLAN and _plan_at(path):
        message = f"This is a plan, and {written} would replace it. Nothing was written. Name another file."
        raise BadInput.because(message).in_file(str(path))


def refuse_losing_a_plan(path: Path, inputs: Sequence[BinaryIO], new: Collection[Ref]) -> None:
    if _names_as_input(path, inputs):
        return
    old = set()
    for dag in mappings(_plan_at(path).get("dags")):
        old.add(("dag", str(dag.get("dag_id"))))
        for task in mappings(dag.get("tasks")):
            old.add(("task", f"{dag.get('dag_id')}/{task.get('task_id')}"))
    if removal := mass_removal(old, new, is_first_sync=False):
        raise BadInput.because(
            f"Replacing this file would remove {removal.what_goes}. Nothing was written. "
            "To update the plan, give it as an input too. To replace it, add --allow-removals."
        ).in_file(str(path))


def _names_as_input(path: Path, inputs: Sequence[BinaryIO]) -> list[str]:
    if not _is_file(path):
        return []
    return [file.name for file in inputs if Path(file.name).is_file() and path.samefile(file.name)]


def _is_file(path: Path) -> bool:
    return str(path) != "-" and os.path.isfile(path)


def _kind_of_input(name: str, read: Files) -> Written | None:
    if any(file.name == name for file in read.plans):
        return Written.PLAN
    for reading in read.ready:
        if reading.name == name and reading.kind is SourceKind.POOLS:
            return Written.POOLS
        if reading.name == name and reading.kind is SourceKind.HISTORY_FILE:
            return Written.HISTORY
    return None


def _plan_at(path: Path) -> Data:
    """The plan that is there, even if it has faults. Empty if the file is anything else."""
    if not _is_file(path):
        return {}
    try:
        with path.open("rb") as file:
            if file.readline(100).startswith(b"dag_id,"):  # Saved history can be very large.
                return {}
            file.seek(0)
            document = mapping(text.load(text.decode(file.read(text.MAX_BYTES + 1))))
    except (BadInput, OSError):
        return {}
    is_pools_file = all("slots" in mapping(value) for value in document.values())
    if not is_pools_file and (document.keys() <= PLAN_KEYS or mappings(document.get("dags"))):
        return document
    return {}
