"""A plan's stored history."""

import io
import time

import polars as pl
from django.db.models import Sum
from polars import col

from planner.history import attempts
from planner.history.profiles import observed_waits
from planner.store import models, rows

DAY = 86400
UNFINISHED = models.HistoryDay.UNFINISHED


def _unpack(blob: bytes | memoryview) -> pl.DataFrame:
    return pl.read_parquet(io.BytesIO(blob))


def _joined(blobs: list[bytes | memoryview]) -> pl.DataFrame:
    return pl.concat([attempts.none(), *map(_unpack, blobs)])


def load(plan: models.Plan) -> pl.DataFrame:
    return _joined(list(plan.history.order_by("day").values_list("attempts", flat=True)))


def size(plan: models.Plan) -> int:
    return plan.history.aggregate(total=Sum("count", default=0))["total"]


def first_day_kept(plan: models.Plan) -> int:
    return int(time.time() // DAY) - plan.history_days


class Update:
    """The stored history with new attempts laid over it. Nothing is written until `save`."""

    def __init__(self, plan: models.Plan, new: pl.DataFrame) -> None:
        stored = plan.history.values_list("day", "attempts") if plan.pk else ()
        self.days = dict(stored)
        self.changed: dict[int, int] = {}  # The number of attempts in each day that changed.
        first_day = first_day_kept(plan)
        for day in [day for day in self.days if UNFINISHED < day < first_day]:
            self._set(day, attempts.none())
        is_recent = pl.coalesce("ended_at", "seen_at").fill_null(time.time()) >= first_day * DAY
        self.too_old = new.select((~is_recent).sum()).item()
        day_of = new.select((col("ended_at") // DAY).fill_null(UNFINISHED).cast(pl.Int32)).to_series()
        for day in day_of.unique().filter(day_of.unique() >= first_day):
            self._set(day, self._merged(day, new.filter(day_of == day)))
        unfinished = self._merged(UNFINISHED, new.filter(day_of == UNFINISHED)).filter(is_recent)
        if len(unfinished):
            since = (attempts.earliest_time(unfinished) or 0) // DAY
            for day in [day for day in self.days if day >= since]:
                unfinished = unfinished.join(_unpack(self.days[day]), attempts.KEY, how="anti")
        self._set(UNFINISHED, unfinished)

    def _stored(self, day: int) -> pl.DataFrame:
        return _unpack(self.days[day]) if day in self.days else attempts.none()

    def _merged(self, day: int, new: pl.DataFrame) -> pl.DataFrame:
        return attempts.newest(pl.concat([self._stored(day), new]))

    def _set(self, day: int, frame: pl.DataFrame) -> None:
        if not frame.hash_rows().sort().equals(self._stored(day).hash_rows().sort()):
            blob = io.BytesIO()
            frame.write_parquet(blob)
            self.days[day], self.changed[day] = blob.getvalue(), len(frame)

    def frame(self) -> pl.DataFrame:
        return _joined([self.days[day] for day in sorted(self.days)])

    def save(self, plan: models.Plan, whole: pl.DataFrame) -> None:
        for day, count in self.changed.items():
            plan.history.filter(day=day).delete()
            if count:
                plan.history.create(day=day, count=count, attempts=self.days[day])
        if self.changed:
            rows.sync(models.ObservedWait, plan, {f"{w['state']}/{w['resource']}": w for w in observed_waits(whole)})
