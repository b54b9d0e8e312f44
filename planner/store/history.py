"""A plan's stored history."""

import io
import time

import polars as pl
from django.db.models import Sum
from polars import col

from planner.history import attempts
from planner.history.profiles import observed_waits
from planner.store import models, rows
from planner.wording import count

DAY = 86400
UNFINISHED = models.HistoryDay.UNFINISHED
RUN = pl.struct("dag_id", "run_id").hash()
MERGED_AT_ONCE = 200_000


def _unpack(blob: bytes | memoryview) -> pl.DataFrame:
    return attempts.with_regions(pl.read_parquet(io.BytesIO(blob)))


def _joined(blobs: list[bytes | memoryview]) -> pl.DataFrame:
    return pl.concat([attempts.none(), *map(_unpack, blobs)])


def load(plan: models.Plan) -> pl.DataFrame:
    return _joined(list(plan.history.order_by("day").values_list("attempts", flat=True)))


def size(plan: models.Plan) -> int:
    return plan.history.aggregate(total=Sum("count", default=0))["total"]


def _first_day(keep_days: int) -> int:
    return int(time.time() // DAY) - keep_days


def _is_recent(first_day: int) -> pl.Expr:
    return pl.coalesce("ended_at", "seen_at").fill_null(time.time()) >= first_day * DAY


def count_older(plan: models.Plan, keep_days: int) -> int:
    """How many stored attempts fall outside the last days."""
    first_day = _first_day(keep_days)
    ended = plan.history.filter(day__gt=UNFINISHED, day__lt=first_day).aggregate(total=Sum("count", default=0))
    unfinished = _joined(list(plan.history.filter(day=UNFINISHED).values_list("attempts", flat=True)))
    return ended["total"] + len(unfinished.filter(~_is_recent(first_day)))


class Update:
    """The stored history with new attempts laid over it. Nothing is written until `save`."""

    def __init__(self, plan: models.Plan, new: pl.DataFrame) -> None:
        self.days: dict[int, bytes | memoryview] = {}  # Each day's attempts, as Parquet.
        if plan.pk:
            self.days.update(plan.history.values_list("day", "attempts"))
        self.changed: dict[int, int] = {}  # The number of attempts in each day that changed.
        self.keep_days = plan.history_days
        self.replaced = 0  # Stored attempts of which a new row says something else.
        self.outdated = 0  # New rows that were left out, as the stored attempt had got further.
        first_day = _first_day(plan.history_days)
        self._expire(first_day)
        recent = attempts.with_regions(new).filter(_is_recent(first_day))
        self.too_old = len(new) - len(recent)
        if len(recent):
            self._lay_over(recent)

    def notes(self) -> list[str]:
        notes = []
        if self.replaced:
            notes.append(f"It updates {count(self.replaced, 'stored attempt')} with other values.")
        if self.outdated:
            notes.append(f"It is out of date on {count(self.outdated, 'attempt')}, so what is stored was kept.")
        if self.too_old:
            kept = f"the {count(self.keep_days, 'day')} of history that this plan keeps"
            notes.append(f"{count(self.too_old, 'attempt')} fell outside {kept}.")
        return notes

    def _expire(self, first_day: int) -> None:
        for day in [day for day in self.days if UNFINISHED < day < first_day]:
            self._set(day, attempts.none())
        self._set(UNFINISHED, self._stored(UNFINISHED).filter(_is_recent(first_day)))

    def _lay_over(self, new: pl.DataFrame) -> None:
        # A correction can move an attempt to any other day, so every day is searched for the runs that are new.
        run_of_new = new.select(RUN).to_series()
        runs = run_of_new.unique().implode()
        earlier = []
        of_other_runs = {}
        for day in self.days:
            stored = self._stored(day)
            is_of_these_runs = stored.select(RUN).to_series().is_in(runs)
            if is_of_these_runs.any():
                earlier.append(stored.filter(is_of_these_runs))
                of_other_runs[day] = stored.filter(~is_of_these_runs)
        merged = self._merged(pl.concat([attempts.none(), *earlier]), new, run_of_new) if earlier else new
        day_of = merged.select((col("ended_at") // DAY).fill_null(UNFINISHED).cast(pl.Int32)).to_series()
        for day in of_other_runs.keys() | set(day_of.unique()):
            rest = of_other_runs[day] if day in of_other_runs else self._stored(day)
            self._set(day, pl.concat([rest, merged.filter(day_of == day)]))

    def _merged(self, earlier: pl.DataFrame, new: pl.DataFrame, run_of_new: pl.Series) -> pl.DataFrame:
        """Some runs at a time, since comparing rows takes several times their own memory."""
        shares = len(new) // MERGED_AT_ONCE + 1
        share_of_earlier = earlier.select(RUN % shares).to_series()
        share_of_new = run_of_new % shares
        frames = []
        for share in range(shares):
            merged = attempts.overlay(earlier.filter(share_of_earlier == share), new.filter(share_of_new == share))
            self.replaced += merged.replaced
            self.outdated += merged.outdated
            frames.append(merged.attempts)
        return pl.concat(frames)

    def _stored(self, day: int) -> pl.DataFrame:
        return _unpack(self.days[day]) if day in self.days else attempts.none()

    def _set(self, day: int, frame: pl.DataFrame) -> None:
        if not frame.hash_rows().sort().equals(self._stored(day).hash_rows().sort()):
            blob = io.BytesIO()
            frame.write_parquet(blob)
            self.days[day] = blob.getvalue()
            self.changed[day] = len(frame)

    def frame(self) -> pl.DataFrame:
        return _joined([self.days[day] for day in sorted(self.days)])

    def save(self, plan: models.Plan, whole: pl.DataFrame) -> None:
        for day, number in self.changed.items():
            plan.history.filter(day=day).delete()
            if number:
                plan.history.create(day=day, count=number, attempts=self.days[day])
        if self.changed:
            waits = {f"{wait.state}/{wait.resource}": vars(wait) for wait in observed_waits(whole)}
            rows.sync(models.ObservedWait, plan, waits)
