"""The result of the backfill planner."""

from dataclasses import dataclass, field

from planner.forecast.results.forecast import EndsRange, IsoTime


@dataclass(frozen=True)
class BackfillDelay:
    """How much later a DAG's most delayed run ends because of the backfill."""

    dag_id: str
    later_by_s: int
    deadline_s: float | None


@dataclass(kw_only=True)
class CapTried:
    """One value of max_active_runs. `refusal` says why it does not work, and is empty if it does."""

    max_active_runs: int
    ends: IsoTime | None = None
    ends_range: EndsRange | None = None
    refusal: str


@dataclass(kw_only=True)
class BackfillPlan:
    """`max_active_runs` and `command` are null if no setting works."""

    summary: str = ""
    dag_id: str
    runs: int
    runs_not_due: int = 0
    from_date: IsoTime | None = None  # Both are None in a result that was stored by 0.1.
    to_date: IsoTime | None = None
    start: IsoTime
    max_active_runs: int | None = None
    ends: IsoTime | None = None
    ends_range: EndsRange | None = None
    delays: list[BackfillDelay] = field(default_factory=list)
    first_step: str | None = None  # What to do before running the command.
    command: str | None = None
    tried: list[CapTried]  # The largest first.
    assumptions: list[str]
