"""Bytes to plain values, for YAML and JSON alike.

YAML is built from parser events because the stock loaders retype `no`, `3.10` and `12:30`, let a
repeated key win silently and expand alias bombs. Scalars stay text; the schema converts them.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from bs4.dammit import UnicodeDammit

from planner.plan.problems import BadInput, Location, Problem

MAX_BYTES = 100 * 2**20
ENCODINGS = ["utf-8", "cp1252"]
MAX_DEPTH = 50
TOO_DEEP = f"Nesting is deeper than the limit of {MAX_DEPTH} levels."
MAX_VALUES = 10_000_000
NULLS = frozenset(["", "~", "null", "Null", "NULL"])
NO_KEY = object()
SURROGATE = re.compile("[\ud800-\udfff]")
HOLDS_NUL = "holds a NUL character (U+0000), which cannot be stored."
HOLDS_SURROGATE = "holds half of a surrogate pair (U+D800 to U+DFFF), which is not a character."
SLIPS = {
    "```": "Remove the Markdown fence (```).",
    "\u00a0": "There is a no-break space on or just above this line; retype it as a plain space.",
    "\t": "Indent with spaces, not tabs.",
}


def encoding_of(sample: bytes) -> str:
    if not sample:
        return "utf-8"
    return UnicodeDammit(sample, user_encodings=ENCODINGS).original_encoding or "utf-8"


def decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise BadInput.because(f"The file is larger than the limit of {MAX_BYTES // 2**20} MB.")
    if not content:
        return ""
    return UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""


def load(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        try:
            # Numbers with a point stay text too, or version 2.10 would become 2.1.
            return json.loads(text, parse_float=str, object_pairs_hook=_unique_keys)
        except (ValueError, RecursionError):
            pass  # It may be flow-style YAML; if it is not, the YAML parser names the line.
    return _build(text)


def unusable_character(text: str) -> str | None:
    """Why a database could not store or look up this text, as the end of a sentence."""
    if "\0" in text:
        return HOLDS_NUL
    if not text.isascii() and SURROGATE.search(text):
        return HOLDS_SURROGATE
    return None


def unusable_text(value: Any, location: Location = ()) -> Iterator[Problem]:
    """A problem for each key and each text within a value that has an unusable character."""
    if len(location) > MAX_DEPTH:
        yield Problem(TOO_DEEP, location[:1])
    elif isinstance(value, str):
        if cause := unusable_character(value):
            yield Problem(f"This {cause}", location)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from unusable_text(key, (*location, key))
            yield from unusable_text(item, (*location, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from unusable_text(item, (*location, index))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("repeated key")
    return mapping


def _events(text: str) -> Iterator[Any]:
    try:
        yield from iter(yaml.CSafeLoader(text).get_event, None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if "nesting depth" in str(error.problem):
            raise BadInput.because(TOO_DEEP, line=line) from None
        cause = " ".join(filter(None, [error.problem, error.context]))
        raise BadInput.because(
            f"This is not valid YAML or JSON: {cause}.{_likely_slip(text, line)}", line=line
        ) from None
    except UnicodeEncodeError as error:
        raise BadInput.because(f"This {HOLDS_SURROGATE}", line=text.count("\n", 0, error.start) + 1) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise BadInput.because(f"This is not valid YAML or JSON: {error.reason}.", line=line) from None


def _likely_slip(text: str, line: int | None) -> str:
    """Name what cannot be seen in an editor. The lines themselves are never quoted: they may hold secrets."""
    if not line:
        return ""
    this_line_and_the_last = "".join(text.split("\n", line)[max(line - 2, 0) : line])
    for mark, advice in SLIPS.items():
        if mark in this_line_and_the_last:
            return f" {advice}"
    return ""


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read yet."""

    value: Any
    anchor: str | None = None
    values_before: int = 0
    key: Any = NO_KEY

    def add(self, value: Any, event: Any) -> None:
        if type(self.value) is list:
            self.value.append(value)
        elif self.key is not NO_KEY:
            self.value[self.key] = value
            self.key = NO_KEY
        elif type(value) is not str:
            raise _refusal("A key must be plain text.", event)
        elif value in self.value:
            raise _refusal(f"The key {value!r} appears twice.", event)
        else:
            self.key = value

    def close(self, event: Any) -> Any:
        if type(self.value) is dict and "<<" in self.value:
            merged = self.value.pop("<<")
            if not isinstance(merged, list):
                merged = [merged]
            for source in merged:
                if not isinstance(source, dict):
                    raise _refusal("The merge key << needs a mapping or a list of mappings.", event)
                self.value = source | self.value
        return self.value


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _refusal(message: str, event: Any) -> BadInput:
    return BadInput.because(message, line=_line(event))


def _build(text: str) -> Any:
    documents: list[Any] = []
    stack = [_Open(documents)]
    anchors: dict[str, tuple[Any, int]] = {}
    values = 0
    for event in _events(text):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = None if not event.style and event.value in NULLS else event.value
            if event.anchor:
                anchors[event.anchor] = value, 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) > MAX_DEPTH:
                raise _refusal(TOO_DEEP, event)
            stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, values))
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            ended = stack.pop()
            value = ended.close(event)
            if ended.anchor:
                anchors[ended.anchor] = value, values - ended.values_before + 1
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _refusal(f"The alias *{event.anchor} has no anchor before it.", event)
            value, size = anchors[event.anchor]
            values += size - 1
        else:
            if kind is yaml.DocumentEndEvent and documents[-1] is None:
                documents.pop()
            if len(documents) > 1:
                raise _refusal("The file holds more than one YAML document.", event)
            continue
        values += 1
        if values > MAX_VALUES:
            raise _refusal(f"With aliases expanded, this passes the limit of {MAX_VALUES:,} values.", event)
        stack[-1].add(value, event)
    return documents[0] if documents else None


def find_lines(text: str, locations: list[Location]) -> list[int | None]:
    """The line of each location or, where it is not written out, of the nearest part around it."""
    wanted = {location[:end] for location in locations for end in range(len(location) + 1)}
    lines: dict[Location, int] = {}
    try:
        for location, line in _walk(text):
            if location in wanted:
                lines.setdefault(location, line)
    except BadInput:
        pass  # JSON allows a few things that YAML does not; what follows them gets no line.
    return [_nearest_line(location, lines) for location in locations]


def _nearest_line(location: Location, lines: dict[Location, int]) -> int | None:
    while location and location not in lines:
        location = location[:-1]
    return lines.get(location)


def _walk(text: str) -> Iterator[tuple[Location, int]]:
    path: list[Any] = []  # For each open level: the list index, the key, or NO_KEY before a key.
    for event in _events(text):
        if isinstance(event, yaml.NodeEvent):
            is_key = bool(path) and path[-1] is NO_KEY
            if is_key:
                path[-1] = getattr(event, "value", "")
            yield tuple(path), _line(event)
            if isinstance(event, yaml.CollectionStartEvent):
                path.append(NO_KEY if isinstance(event, yaml.MappingStartEvent) else 0)
                continue
            if is_key:
                continue
        elif isinstance(event, yaml.CollectionEndEvent):
            path.pop()
        else:
            continue
        if path:
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else NO_KEY
