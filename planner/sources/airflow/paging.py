"""Listing task instances without losing any.

Airflow 2 pages them in no order, and on any release a row that leaves the list moves the others between pages.
So every listing is checked against the total that Airflow gives.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import ceil
from typing import Any

from planner.sources.airflow.client import PAGE_SIZE, WRONG_SHAPE, AirflowError, Client, Unavailable
from planner.sources.loose import mappings

EVERY_INSTANCE = "/dags/~/dagRuns/~/taskInstances"
# What tells task instances apart. In a loop of Airflow 3.4 only the region does.
COORDINATES = ("dag_id", "dag_run_id", "task_id", "map_index", "region_id", "region_index")
LARGEST_BATCH = 5000
# A period with more rows than this is split before it is paged, as a short list is likelier to hold still.
SHORT_LIST = 1000
SHORTEST_PERIOD = 0.01  # Seconds.
MOST_PASSES = 3
MOST_FAILURES_IN_A_ROW = 3
Instance = dict[str, Any]
Query = dict[str, Any]


def identity(instance: Instance) -> int:
    """A hash, since a first sync holds millions of these."""
    return hash(tuple(str(instance.get(name)) for name in COORDINATES))


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


@dataclass
class Page:
    instances: list[Instance] = field(default_factory=list)
    total: int = 0  # Of the whole list.
    unreadable: int = 0  # Rows that Airflow failed to give.
    failure: AirflowError | None = None

    @property
    def size(self) -> int:
        return len(self.instances) + self.unreadable

    def extend(self, piece: "Page") -> None:
        self.instances += piece.instances
        self.total = piece.total or self.total
        self.unreadable += piece.unreadable
        self.failure = self.failure or piece.failure


@dataclass
class Listing:
    instances: list[Instance]
    complete: bool  # If not, an instance that is not listed may still be there.


def _page_of(reply: Any) -> Page:
    try:
        return Page(mappings(reply["task_instances"]), int(reply.get("total_entries") or 0))
    except WRONG_SHAPE:
        raise AirflowError("Airflow's list of task instances was not in the shape expected.") from None


def _fetch(client: Client, query: Query, offset: int = 0, limit: int = PAGE_SIZE) -> Page:
    order = {"order_by": "id"} if client.is_v2 else {}
    return _page_of(client.get(EVERY_INSTANCE, limit=limit, offset=offset, **order, **query))


def list_instances(client: Client, most: int | None = None, **query: Any) -> Listing:
    """One pass over a list that is changing as it is read."""
    first = _fetch(client, query)
    wanted = min(first.total, most or first.total)
    pages = [first]
    if 0 < first.size < wanted:
        batch = _batch(client, query, wanted)
        if batch and batch.size >= batch.total:
            pages = [batch]
        else:
            offsets = range(first.size, wanted, first.size)
            pages += client.each(lambda offset: _fetch(client, query, offset), offsets)
    unique = {identity(instance): instance for page in pages for instance in page.instances}
    # A total that moved means that rows moved too.
    held_still = len({page.total for page in pages}) == 1
    return Listing(list(unique.values()), complete=held_still and len(unique) >= pages[0].total)


def _batch(client: Client, query: Query, rows: int) -> Page | None:
    """The whole list in one answer. Airflow 2's batch endpoint has no order either, but it has no page limit."""
    if client.is_v2 or rows > LARGEST_BATCH:
        return None
    body = query | {"page_limit": rows + PAGE_SIZE}
    try:
        return _page_of(client.request("POST", f"{client.api}{EVERY_INSTANCE}/list", json=body))
    except Unavailable:
        raise
    except AirflowError:
        return None  # A proxy may let only GET through.


@dataclass
class Period:
    start: float
    end: float

    @property
    def query(self) -> Query:
        return {"updated_at_gte": timestamp(self.start), "updated_at_lte": timestamp(self.end)}

    @property
    def can_split(self) -> bool:
        return self.end - self.start > SHORTEST_PERIOD

    def halves(self) -> list["Period"]:
        middle = (self.start + self.end) / 2
        return [Period(self.start, middle), Period(middle, self.end)]


class ChangedInstances:
    """Hands `take` the instances that changed after a moment, page by page. Some may come twice."""

    def __init__(self, client: Client, take: Callable[[list[Instance]], None]) -> None:
        self.client = client
        self.take = take
        self.seen: set[int] = set()
        self.pages = 0
        self.unreadable = 0  # Rows that Airflow answered with an error.
        self.failure: AirflowError | None = None

    def read(self, since: float) -> bool:
        """Whether all were read, other than those that changed meanwhile, which are the next sync's."""
        began, everything = time.time(), {"updated_at_gte": timestamp(since)}
        first = self._fetch_what_works(everything, 0, PAGE_SIZE)
        self._walk(everything, first)
        if self.failure:
            return False
        if first.size >= first.total or self._has_all(everything):
            return True
        # Often the only rows missing are those that joined the list while it was read.
        newest = {"updated_at_gte": timestamp(began)}
        self._walk(newest, self._fetch_what_works(newest, 0, PAGE_SIZE))
        return self._has_all(everything) or self._read_in_periods(Period(since, began), everything)

    def _has_all(self, query: Query) -> bool:
        return len(self.seen) >= _fetch(self.client, query, limit=1).total

    def _read_in_periods(self, whole: Period, everything: Query) -> bool:
        """Rows can leave a past period but not join it, so one whose rows add up has lost none."""
        most_pages = 10 * self.pages + 200
        periods, is_complete = [whole], True
        while periods and self.pages < most_pages and not self.failure:
            period = periods.pop()
            if self._adds_up(period):
                continue
            if period.can_split:
                periods += period.halves()
            else:
                is_complete = False
        if self.failure:
            return False
        return (is_complete and not periods) or self._has_all(everything)

    def _adds_up(self, period: Period) -> bool:
        found: set[int] = set()
        for _ in range(1 if period.can_split else MOST_PASSES):
            first = self._fetch_what_works(period.query, 0, PAGE_SIZE)
            if first.total > SHORT_LIST and period.can_split:
                self._note(first)
                return False
            found |= self._walk(period.query, first)
            if len(found) >= first.total:
                return True
        return False

    def _walk(self, query: Query, first: Page) -> set[int]:
        found = self._note(first)
        if not first.size:
            return found
        # Airflow may clamp the page size without saying so.
        offsets = range(first.size, first.total, first.size)
        failures_in_a_row = 0
        for page in self.client.each(lambda at: self._fetch_fully(query, at, first.size), offsets):
            found |= self._note(page)
            failures_in_a_row = failures_in_a_row + 1 if page.failure and not page.instances else 0
            if page.failure and failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                raise page.failure
        return found

    def _note(self, page: Page) -> set[int]:
        found = set(map(identity, page.instances))
        self.seen |= found
        self.pages += 1
        self.unreadable += page.unreadable
        self.failure = self.failure or page.failure
        self.take(page.instances)
        return found

    def _fetch_fully(self, query: Query, offset: int, limit: int) -> Page:
        """A first page that was read in pieces can be longer than any that Airflow gives in one."""
        page = self._fetch_what_works(query, offset, limit)
        while page.size < limit and offset + page.size < page.total:
            piece = self._fetch_what_works(query, offset + page.size, limit - page.size)
            if not piece.size:
                break
            page.extend(piece)
        return page

    def _fetch_what_works(self, query: Query, offset: int, limit: int) -> Page:
        """One row that Airflow cannot serialize fails its whole page, so such a page is asked for in pieces."""
        try:
            return _fetch(self.client, query, offset, limit)
        except AirflowError as error:
            if isinstance(error, Unavailable) or error.status != 500:
                raise
            failure = error
        if limit == 1:
            return Page(unreadable=1, failure=failure)
        page, failures_in_a_row = Page(), 0
        while page.size < limit:
            rest = limit - page.size
            if failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                page.unreadable += rest
                break
            piece = self._fetch_what_works(query, offset + page.size, min(ceil(limit / 10), rest))
            if not piece.size:
                break
            page.extend(piece)
            failures_in_a_row = 0 if piece.instances else failures_in_a_row + 1
        return page
