"""What a forecast is asked for. Forms, the API and the command line all validate with these."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PlainSerializer, ValidatorFunctionWrapHandler, WithJsonSchema, WrapValidator

from planner.plan.schema import Part, Positive, about
from planner.plan.values import Id, Moment, Name


def coming_midnight() -> datetime:
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0)


def this_minute() -> datetime:
    return datetime.now(UTC).replace(second=0, microsecond=0)


def _day_or_moment(stated: Any, as_moment: ValidatorFunctionWrapHandler) -> date | datetime:
    """A date with no time stays one, since it means a whole day in a time zone that is not known here."""
    moment: datetime = as_moment(stated)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(stated)):
        return moment.date()
    return moment


if TYPE_CHECKING:
    DayOrMoment = date | datetime
else:
    DayOrMoment = Annotated[
        Moment,
        WrapValidator(_day_or_moment),
        PlainSerializer(lambda value: value.isoformat().replace("+00:00", "Z")),
        WithJsonSchema({"anyOf": [{"type": "string", "format": "date"}, {"type": "string", "format": "date-time"}]}),
    ]
Reprocess = Literal["completed", "failed", "none"]
LOGICAL_DATE = "A date is that whole day in the DAG's time zone. A time is in UTC unless it names a zone."


@dataclass(kw_only=True)
class ForecastOptions(Part):
    start: Moment | None = about("In UTC unless it names a zone. The default is the next midnight.")
    days: Annotated[float, Field(gt=0, le=92)] = about("How long runs keep arriving.", 7)
    replications: Annotated[int, Field(ge=1, le=1000)] = about(
        "How many times to simulate. More give more reliable ranges.", 20
    )
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = about("The same seed gives the same result.", 1)


@dataclass(kw_only=True)
class PlanChange(Part):
    kind: Literal["pool", "worker", "dag", "task", "backfill", "dependency", "settings", "load"]
    name: Name | None = about("Which one to change. For load, a DAG, or empty for all DAGs.")
    field: Name | None = about("The field to set. For load, leave it out.")
    value: Any = about("The new value, or the factor for load.")
    remove: bool = about("Remove it from the plan.", False)


@dataclass(kw_only=True)
class ScenarioOptions(ForecastOptions):
    changes: Annotated[
        list[PlanChange],
        Field(
            min_length=1,
            max_length=200,
            description="Such as: pool, warehouse, slots, 8. Or: worker, general, and remove. Or: load, "
            "and a value of 2.",
        ),
    ]


@dataclass(kw_only=True)
class BackfillOptions(Part):
    dag_id: Id
    from_date: Annotated[DayOrMoment, Field(description=f"The first logical date. {LOGICAL_DATE}")]
    to_date: Annotated[DayOrMoment, Field(description="The last logical date, which is included.")]
    reprocess_behavior: Reprocess = about(
        "Which dates that have run already are run again: all, those that failed, or none.", "completed"
    )
    start: Moment | None = about("When you would start it, in UTC unless it names a zone. The default is now.")
    replications: Annotated[int, Field(ge=1, le=1000)] = about(
        "How many times to simulate. More give more reliable ranges.", 20
    )
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = about("The same seed gives the same result.", 1)


@dataclass(kw_only=True)
class AdviceOptions(ForecastOptions):
    wait_goal: Positive | None = about("The p95 wait to stay under, such as 5m. Without it, the goal is the deadlines.")
    resource: Name | None = about("Apply the wait goal only to this pool or queue.")
    dag_id: Id | None = about("Count only this DAG's deadline.")

    def covers_dag(self, dag_id: str) -> bool:
        return self.dag_id in (None, dag_id)
