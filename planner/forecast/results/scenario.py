"""The result of a scenario."""

from dataclasses import dataclass, field

from planner.forecast.results.forecast import DagResult, DeadlineWithoutRun, Deadlock, IsoTime, WaitResult
from planner.plan.parts import ChangeReport
from planner.rules.report import FindingReport


@dataclass(kw_only=True)
class WaitComparison:
    """One wait, without the changes and with them. The difference is in its p95."""

    state: str
    resource: str
    plan: WaitResult | None
    scenario: WaitResult | None
    difference_s: float | None


@dataclass(kw_only=True)
class DagComparison:
    """One DAG, without the changes and with them. The difference is in the mean length of its runs."""

    dag_id: str
    plan: DagResult | None
    scenario: DagResult | None
    difference_s: float | None


@dataclass(kw_only=True)
class ScenarioResult:
    """`plan` and `scenario` are the summaries of the two forecasts. `ok` and `deadlocks` are the scenario's."""

    summary: str
    ok: bool | None = None  # None in a result that was stored by 0.1.
    deadlines_without_runs: list[DeadlineWithoutRun] = field(default_factory=list)
    start: IsoTime
    days: float
    replications: int
    seed: int
    deadlocks: list[Deadlock]
    assumptions: list[str]
    plan: str
    scenario: str
    change_count: int
    changes: list[ChangeReport]
    waits: list[WaitComparison]
    dags: list[DagComparison]
    findings_added: list[FindingReport]
    findings_cleared: list[FindingReport]
