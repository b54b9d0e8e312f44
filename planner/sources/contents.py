"""One file in the forms that readers look at. Each form is made when it is first asked for."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

from planner.plan import text
from planner.sources import tables
from planner.sources.history_file import start_of

LOG_LINES = re.compile(
    r"\A(?:(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:|/\S+\.py:\d+|\s*warnings\.warn|\s*$)[^\n]*\n)+", re.MULTILINE
)
JSON_START = re.compile(r'\s*(\{|\[\s*[{"])')
# A line of YAML such as `- {name: a, slots: 1}` or `[name, slots]` is not a table's header.
YAML_LINE = re.compile(r"(?m)^.*(: |[{\[]).*$")
HEADER_SEARCH_LENGTH = 200_000


@dataclass
class Contents:
    name: str
    stream: IO[bytes]

    @cached_property
    def first_bytes(self) -> bytes:
        start = self.stream.read(8)
        self.stream.seek(0)
        return start

    @cached_property
    def header(self) -> tables.Header | None:
        """It takes only the file's start, since history can be too large to hold as text."""
        start, _ = start_of(self.stream)
        if JSON_START.match(start):
            return None
        return tables.find_csv_header(YAML_LINE.sub("", start[:HEADER_SEARCH_LENGTH]))

    @cached_property
    def text(self) -> str:
        return text.decode(self.stream.read(text.MAX_BYTES + 1))

    @cached_property
    def body(self) -> str:
        """The text with the log lines at its start blanked. They are not cut, so that line numbers stay true."""
        return LOG_LINES.sub(lambda found: "\n" * found[0].count("\n"), self.text + "\n")

    @cached_property
    def document(self) -> Any:
        """The body as YAML or JSON."""
        lines = self.body.strip().split("\n", 2)
        if len(lines) > 1 and all(line.startswith("{") and line.rstrip().endswith("}") for line in lines[:2]):
            with suppress(ValueError, RecursionError):  # One JSON row on each line, as psql prints them.
                return [json.loads(line) for line in self.body.split("\n") if line.strip()]
        return text.load(self.body)
