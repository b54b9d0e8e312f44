"""A DAG's condition on assets, written as in Airflow: `orders & (fx | "rates & fees")`."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

# An outlet or a condition names an alias with this before it. What an alias stands for is known only at run time.
ALIAS = "alias:"
DEEPEST = 20
SIGNS = ("&", "|", "(", ")")
TOKEN = re.compile(r'\s*("(?:[^"\\]|\\.)*"|[&|()]|[^&|()"\s][^&|()"]*)')
EXAMPLE = "Write it like orders & (fx | rates), with double quotes around a name that holds one of those signs."


@dataclass(frozen=True)
class Joined:
    needs_all: bool  # Otherwise any one is enough.
    parts: tuple["Condition", ...]


Condition = str | Joined


def joined(needs_all: bool, parts: list[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else Joined(needs_all, tuple(parts))


def assets_in(condition: Condition) -> Iterator[str]:
    if isinstance(condition, str):
        yield condition
    else:
        for part in condition.parts:
            yield from assets_in(part)


def is_met(condition: Condition, is_updated: Callable[[str], bool]) -> bool:
    if isinstance(condition, str):
        return is_updated(condition)
    met = (is_met(part, is_updated) for part in condition.parts)
    return all(met) if condition.needs_all else any(met)


def written(condition: Condition) -> str:
    if isinstance(condition, str):
        is_plain = condition == condition.strip() and not re.search(r'[&|()"]', condition)
        return condition if is_plain else json.dumps(condition, ensure_ascii=False)
    parts = [written(part) if isinstance(part, str) else f"({written(part)})" for part in condition.parts]
    return (" & " if condition.needs_all else " | ").join(parts)


def check_condition(value: Any) -> Any:
    """A list needs all of its assets, as in Airflow."""
    if isinstance(value, list) and value and all(isinstance(name, str) and name for name in value):
        return written(joined(True, value))
    if isinstance(value, str):
        return written(read_condition(value))
    return value


@lru_cache(maxsize=4096)
def read_condition(text: str) -> Condition:
    text, tokens, position = text.strip(), [], 0
    while match := TOKEN.match(text, position):
        tokens.append(match[1].strip())
        position = match.end()
    reader = _Reader(tokens)
    condition = reader.any_of(depth=0)
    if reader.tokens or position < len(text):
        raise ValueError(f"This is not a condition on assets. {EXAMPLE}")
    return condition


class _Reader:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def _takes(self, sign: str) -> bool:
        if self.tokens and self.tokens[-1] == sign:
            self.tokens.pop()
            return True
        return False

    def any_of(self, depth: int) -> Condition:
        if depth > DEEPEST:
            raise ValueError(f"Brackets are nested more than {DEEPEST} deep.")
        parts = [self._all_of(depth)]
        while self._takes("|"):
            parts.append(self._all_of(depth))
        return joined(False, parts)

    def _all_of(self, depth: int) -> Condition:
        parts = [self._one(depth)]
        while self._takes("&"):
            parts.append(self._one(depth))
        return joined(True, parts)

    def _one(self, depth: int) -> Condition:
        if self._takes("("):
            inner = self.any_of(depth + 1)
            if not self._takes(")"):
                raise ValueError("A bracket is not closed.")
            return inner
        if not self.tokens or self.tokens[-1] in (*SIGNS, '""'):
            raise ValueError(f"An asset's name is missing. {EXAMPLE}")
        token = self.tokens.pop()
        return json.loads(token) if token.startswith('"') else token
