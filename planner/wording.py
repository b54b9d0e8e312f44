"""Small pieces of English that messages share."""

from collections.abc import Collection, Iterable
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
# The one progress message that is printed even into a log, as the pause would look like a hang.
COMPILING = "Compiling the simulation, which takes up to a minute, once"


def count(number: float, noun: str, plural: str = "") -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def verb(number: float, singular: str, plural: str) -> str:
    return singular if number == 1 else plural


def listing(names: Collection[str], most: int = 3) -> str:
    shown = list(islice(names, most))
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shown(name: str) -> str:
    """Quote a name whose spaces would otherwise be lost in a sentence."""
    return f'"{name}"' if not name or any(letter.isspace() for letter in name) else name


def resource_kind(state: str) -> str:
    """A wait in `scheduled` is for a pool, and one in `queued` for a queue."""
    return "pool" if state == "scheduled" else "queue"


def resource_name(state: str, resource: str) -> str:
    return f"{resource_kind(state)} {shown(resource)}"


def spreadsheet_text(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def span(seconds: float, units: int = 2) -> str:
    """A duration such as `1h30m`, cut to its largest units. With all four it reads back exactly."""
    if units < len(UNITS):
        seconds = round(seconds, 0 if seconds >= 10 else 1)
    parts: list[str] = []
    for unit, size in UNITS:
        amount, seconds = divmod(seconds, size) if size > 1 else (round(seconds, 6), 0)
        if amount or parts:
            parts.append(f"{amount:f}".rstrip("0").rstrip(".") + unit if amount else "")
    return "".join(parts[:units]) or "0s"


def exact_span(seconds: float) -> str:
    """For a threshold, which has to read as the rule holds it."""
    return span(seconds, len(UNITS))


class NearMatches:
    """Finds the known name that another is most likely a slip of: case, spaces or a typo."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = sorted(known)
        self.folded = [name.strip().casefold() for name in self.known]

    def find(self, name: str) -> str | None:
        edits = max(len(name) // 4, len(name) > 2)
        match = process.extractOne(name.strip().casefold(), self.folded, scorer=OSA.distance, score_cutoff=edits)
        return self.known[match[2]] if match else None


def near_match(name: str, known: Iterable[str]) -> str | None:
    return NearMatches(known).find(name)
