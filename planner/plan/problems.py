"""Bad input, with the place and the cause."""

from dataclasses import dataclass
from typing import Self

Location = tuple[str | int, ...]


@dataclass
class Problem:
    message: str
    location: Location = ()
    line: int | None = None
    file: str = ""

    @property
    def path(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.location)
        path = "".join(steps).removeprefix(".")
        return path if path.isprintable() else repr(path)

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return ": ".join(filter(None, [self.file, line, self.path, self.message]))


class BadInput(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    @classmethod
    def because(cls, message: str, location: Location = (), line: int | None = None) -> Self:
        return cls([Problem(message, location, line)])

    def in_file(self, name: str) -> Self:
        for problem in self.problems:
            problem.file = problem.file or name
        return self

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
