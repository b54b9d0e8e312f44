"""Compose's variable substitution, against given variables alone."""

import re
from collections.abc import Mapping

from planner.plan.problems import BadInput
from planner.plan.text import MAX_DEPTH

TOKEN = re.compile(r"\$\$|\$\{|\$\w+|\}")
BRACED = re.compile(r"(\w+)(?:(:?)([-+?])(.*))?", re.DOTALL)
LONGEST_VALUE = 100_000


def interpolate(text: str, variables: Mapping[str, str | None]) -> str:
    """A variable that is unset and has no default stays as `${NAME}`, so that it reads as unknown."""
    levels, position = [""], 0
    for token in TOKEN.finditer(text):
        levels[-1] += text[position : token.start()]
        position = token.end()
        if token[0] == "${":
            levels.append("")
        elif token[0] == "}" and len(levels) > 1:
            inner = levels.pop()
            levels[-1] += _substitute(inner, variables)
        elif token[0] == "}":
            levels[-1] += "}"
        elif token[0] == "$$":
            levels[-1] += "$"
        else:
            levels[-1] += _substitute(token[0][1:], variables)
        if len(levels) > MAX_DEPTH or len(levels[-1]) > LONGEST_VALUE:
            raise BadInput.because(f"Variables nest past {MAX_DEPTH} levels or grow past {LONGEST_VALUE:,} characters.")
    return "${".join(levels) + text[position:]


def _substitute(expression: str, variables: Mapping[str, str | None]) -> str:
    match = BRACED.fullmatch(expression)
    if match is None:
        return "${}"
    name, colon, operator, operand = match.groups()
    value = variables.get(name)
    is_set = bool(value) if colon else value is not None
    if operator == "+":
        return operand if is_set else ""
    if is_set:
        return value or ""
    return operand if operator == "-" else f"${{{name}}}"
