"""What the commands share."""

import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import click
from pydantic_core import to_json

from planner.plan.problems import BadInput
from planner.plan.read import read_plan
from planner.plan.schema import Plan
from planner.plan.text import MAX_BYTES
from planner.serializing import adapter
from planner.wording import COMPILING

CLEAR_LINE = "\r\x1b[K"
NO_TASKS = "The plan has no tasks, so there is nothing to work out. `slotwise import` adds them from other sources."


def output_format(*others: str) -> Callable[[Any], Any]:
    choices = click.Choice(["text", "json", *others])
    return click.option("--format", "form", type=choices, default="text", show_default=True)


def plan_from(file: BinaryIO) -> Plan:
    try:
        return read_plan(file.read(MAX_BYTES + 1))
    except BadInput as error:
        raise error.in_file(file.name) from None


def plan_with_tasks(file: BinaryIO) -> Plan:
    """For a command whose answer about no tasks would read as an all-clear."""
    plan = plan_from(file)
    if not any(dag.tasks for dag in plan.dags):
        raise BadInput.because(NO_TASKS).in_file(file.name)
    return plan


def print_json(value: Any) -> None:
    click.echo(to_json(value, indent=2, ensure_ascii=True))


def print_result(result: object) -> None:
    """A dataclass as JSON. Going straight to text is much faster for a large one than going through `as_json`."""
    click.echo(adapter(type(result)).dump_json(result, indent=2, ensure_ascii=True, by_alias=True))


def progress(share: float, message: str) -> None:
    if sys.stderr.isatty():
        line = f"{share:4.0%} {message}" if message else ""
        click.echo(CLEAR_LINE + line, nl=False, err=True)
    elif message == COMPILING:
        click.echo(message, err=True)
