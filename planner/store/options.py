"""Options that are not part of a plan. Forms and the API both validate with these."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from planner.forecast.options import AdviceOptions, BackfillOptions, ForecastOptions, ScenarioOptions
from planner.forecast.results.advice import Advice
from planner.forecast.results.backfill import BackfillPlan
from planner.forecast.results.forecast import StoredForecast
from planner.forecast.results.scenario import ScenarioResult
from planner.plan.schema import Part, about
from planner.plan.values import Version

Secret = Annotated[str, Field(max_length=20_000, json_schema_extra={"format": "password"})]


@dataclass(kw_only=True)
class ConnectionOptions(Part):
    url: Annotated[str, Field(max_length=2000, description="Airflow's web address. Slotwise only reads from it.")]
    token: Secret = about("A bearer token, or else a user with the Viewer role.", "")
    username: Annotated[str, Field(max_length=500)] = ""
    password: Secret = about("If a token is stored too, the password is used once Airflow refuses that.", "")
    forget_credentials: bool = about(
        "Delete the stored token, user name and password. What is given here is kept.", False
    )
    sync_every: Annotated[int, Field(ge=0, le=10_080)] = about("Minutes between syncs. 0 is on demand only.", 0)
    poll: bool = about("Read the waiting attempts every 30 seconds, for the Waiting page and Prometheus.", True)


@dataclass(kw_only=True)
class Retention(Part):
    keep_days: Annotated[int, Field(ge=1, le=3650, description="Attempts that ended longer ago are deleted.")]


@dataclass(kw_only=True)
class UpgradeOptions(Part):
    from_version: Version | None = about("The default is the plan's version.")
    to_version: Version | None = about("The default is the newest version.")


@dataclass(kw_only=True)
class ReplayOptions(Part):
    days: Annotated[float, Field(gt=0, le=365)] = about("The last days of history to replay, up to half of it.", 7)


# By the kind of job: what it is started with, and what its stored result is read back as.
OPTIONS: dict[str, type[Part]] = {
    "upgrade": UpgradeOptions,
    "forecast": ForecastOptions,
    "scenario": ScenarioOptions,
    "backfill-plan": BackfillOptions,
    "advice": AdviceOptions,
    "replay": ReplayOptions,
}
RESULTS: dict[str, type] = {
    "forecast": StoredForecast,
    "scenario": ScenarioResult,
    "backfill-plan": BackfillPlan,
    "advice": Advice,
}
