"""What the lines of logs and events say about one attempt. No text of a line gets past this module."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from planner.triage.evidence import Evidence
from planner.triage.known_messages import KNOWN_MESSAGES, PLAIN_POOL_NAME

LONGEST_LINE = 2000
LONGEST_POD_LABEL = 63
COLOURS_AND_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
LEADING_TIME = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?)", re.ASCII)
NAMED = re.compile(r"<TaskInstance: (\S+) (\S+)(?: map_index=(\d+))?")
KEYED = re.compile(
    r"TaskInstanceKey\(dag_id='(.*?)', task_id='(.*?)', run_id='(.*?)', try_number=(\d+), map_index=(-?\d+)"
)
DAG_NAMED = re.compile(r"(?:\bdag_id=['\"]?|\bDag '(?=[\w.-]+' could not be found))([\w.-]+)")
TASK_NAMED = re.compile(r"\btask_id=['\"]?([\w.-]+)")
POOL_NAMED = re.compile(r"(?:non-existent pool '|open slots in (?:the )?pool |for pool: )([^\s']+)")
PATTERNS = [(re.compile(known.pattern), known) for known in KNOWN_MESSAGES]


@dataclass(frozen=True)
class Signal:
    kind: str
    wording: str
    time: datetime | None

    def __str__(self) -> str:
        if self.time is None:
            return self.wording
        return f"{self.time.isoformat(timespec='seconds')} {self.wording}"


@dataclass
class LineCounts:
    """What became of the lines that were not blank. Only the recognised ones leave anything behind."""

    recognised: int = 0
    about_others: int = 0
    unrecognised: int = 0


@dataclass
class Reading:
    messages: list[Signal] = field(default_factory=list)
    events: list[Signal] = field(default_factory=list)
    lines: LineCounts = field(default_factory=LineCounts)

    def last_of_each_kind(self) -> dict[str, str]:
        return {signal.kind: str(signal) for signal in self.messages + self.events}

    def kept_text(self) -> dict[str, str | None]:
        """What takes the place of the evidence's two fields of text."""
        return {"messages": _as_text(self.messages), "events": _as_text(self.events)}


def _as_text(signals: list[Signal]) -> str | None:
    return "\n".join(dict.fromkeys(map(str, signals))) or None


def read_lines(evidence: Evidence, pool: str | None) -> Reading:
    """Recognise the evidence's messages and events. `pool` is the attempt's, if it is known."""
    reading = Reading()
    for text, kept in ((evidence.messages, reading.messages), (evidence.events, reading.events)):
        for whole_line in COLOURS_AND_CONTROLS.sub("", text or "").splitlines():
            line = whole_line.strip()[:LONGEST_LINE]
            if not line:
                continue
            signals = recognise(line, pool)
            if not signals:
                reading.lines.unrecognised += 1
            elif _names_another_attempt(line, evidence) or _names_another_pool(line, pool):
                reading.lines.about_others += 1
            else:
                reading.lines.recognised += 1
                kept.extend(signals)
    return reading


def recognise(line: str, pool: str | None) -> list[Signal]:
    """At most one signal of each kind."""
    found: dict[str, Signal] = {}
    for pattern, known in PATTERNS:
        match = pattern.search(line)
        if match is None or known.kind in found:
            continue
        pool_name = pool or _plain_pool_name(line)
        if pool_name is None and "{pool}" in known.wording:
            continue
        wording = known.wording.format(pool=pool_name, **match.groupdict())
        found[known.kind] = Signal(known.kind, wording, _time_of(line))
    return list(found.values())


def _time_of(line: str) -> datetime | None:
    match = LEADING_TIME.match(line)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def _plain_pool_name(line: str) -> str | None:
    named = POOL_NAMED.search(line)
    if named and PLAIN_POOL_NAME.fullmatch(named[1].rstrip(".")):
        return named[1].rstrip(".")
    return None


def _names_another_pool(line: str, pool: str | None) -> bool:
    named = POOL_NAMED.search(line)
    if named is None or pool is None or not pool.strip():
        return False
    # In a line, nothing marks the end of a name that holds spaces.
    return named[1].rstrip(".") != pool.split()[0]


def _names_another_attempt(line: str, evidence: Evidence) -> bool:
    index = -1 if evidence.map_index is None else evidence.map_index
    own = f"{evidence.dag_id}.{evidence.task_id}", evidence.run_id, index
    if named := NAMED.search(line):
        named_index = int(named[3][:9]) if named[3] else -1
        if (named[1], named[2], named_index) != own:
            return True
    if keyed := KEYED.search(line):
        is_own_instance = (f"{keyed[1]}.{keyed[2]}", keyed[3], int(keyed[5][:9])) == own
        is_own_try = evidence.try_number in (None, int(keyed[4][:9]))
        return not (is_own_instance and is_own_try)
    if named:
        return False
    return _lacks(DAG_NAMED.findall(line), evidence.dag_id) or _lacks(TASK_NAMED.findall(line), evidence.task_id)


def _lacks(names: list[str], own: str | None) -> bool:
    # A pod's labels shorten long ids, so those cannot be compared.
    if not names or own is None or len(own) > LONGEST_POD_LABEL:
        return False
    return own not in names and f"{own}." not in names
