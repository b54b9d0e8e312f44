"""What a forecast is asked for. Forms, the API and the command line all validate with these."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import Field

from planner.plan.schema import Part, Positive, about
from planner.plan.values import Id, Moment, Name


def coming_midnight() -> str:
    return (datetime.now(UTC) + timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0).isoformat()


@dataclass(kw_only=True)
class ForecastOptions(Part):
    start: Moment | None = about("In UTC unless it names a zone. Unstated, the coming midnight.")
    days: Annotated[float, Field(gt=0, le=92)] = about("How long runs keep arriving.", 7)
    replications: Annotated[int, Field(ge=1, le=1000)] = about("More of them give surer ranges.", 20)
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = about("The same seed gives the same result.", 1)


@dataclass(kw_only=True)
class PlanChange(Part):
    kind: Literal["pool", "worker", "dag", "task", "backfill", "dependency", "settings", "load"]
    name: Name | None = about("The part's name. For load, a DAG, or nothing for all.")
    field: Name | None = about("The field to set. For load, leave it out.")
    value: Any = about("The new value, or the factor for load.")
    remove: bool = about("Take the whole part away.", False)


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
    from_date: Annotated[Moment, Field(description="The first logical date, in UTC unless it names a zone.")]
    to_date: Annotated[Moment, Field(description="The last logical date.")]
    start: Moment | None = about("When you would start it, in UTC unless it names a zone. Unstated, now.")
    replications: Annotated[int, Field(ge=1, le=1000)] = about("More of them give surer ranges.", 20)
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = about("The same seed gives the same result.", 1)


@dataclass(kw_only=True)
class AdviceOptions(ForecastOptions):
    wait_goal: Positive | None = about("The p95 wait to stay under, such as 5m. Unstated, the goal is the deadlines.")
    resource: Name | None = about("Hold only this pool or queue to the wait goal.")
    dag_id: Id | None = about("Count only this DAG's deadline.")
