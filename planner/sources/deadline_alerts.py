"""A DAG's deadline from its DeadlineAlerts. It is only a guess, so that a typed deadline stays."""

from typing import Any

from planner.layers.layer import Layer, Place, Question
from planner.plan.intervals import interval_of
from planner.plan.parts import Ref
from planner.plan.schedule import cadence
from planner.plan.values import LONGEST_SECONDS, whole_if_possible
from planner.sources.loose import mapping
from planner.sources.timetables import number_of

FROM_QUEUED = "DagRunQueuedAtDeadline"
FROM_LOGICAL_DATE = "DagRunLogicalDateDeadline"
WHAT = "The deadline of {}"
ONLY_AN_ID = "The rows hold only the id of its DeadlineAlert. Sync with Airflow, or type in a deadline."
NOT_A_LENGTH = "Its DeadlineAlert is not a fixed time after a run is due. Type in a deadline."


def add_deadline(dag_id: str, alerts: Any, layer: Layer) -> None:
    """`alerts` is as a row or the API has it. The DAG must already be in the layer."""
    if not alerts:
        return
    ref = "dag", dag_id
    listed = alerts if isinstance(alerts, list) else [alerts]
    deadlines = []
    for alert in listed:
        if deadline := _seconds_after_due(mapping(alert, "__var") or mapping(alert), ref, layer):
            deadlines.append(deadline)
    if deadlines:
        layer.guess(ref, deadline=whole_if_possible(min(deadlines)))
    elif all(isinstance(alert, str) for alert in listed):
        _ask(ref, ONLY_AN_ID, layer)
    else:
        _ask(ref, NOT_A_LENGTH, layer)


def _seconds_after_due(alert: dict[str, Any], ref: Ref, layer: Layer) -> float | None:
    reference = (mapping(alert, "reference") or alert).get("reference_type")
    interval = number_of(mapping(alert, "interval").get("__data__", alert.get("interval")))
    if reference not in (FROM_QUEUED, FROM_LOGICAL_DATE) or interval is None:
        return None
    if not 0 < interval <= LONGEST_SECONDS:
        return None
    if reference == FROM_LOGICAL_DATE:
        interval -= _from_logical_date_to_due(ref, layer)
    return interval if interval > 0 else None


def _from_logical_date_to_due(ref: Ref, layer: Layer) -> float:
    dag = layer.values_of(ref)
    if dag.get("logical_date_lag"):
        return interval_of(dag["logical_date_lag"]).mean_seconds
    ticks = cadence(dag.get("schedule"))
    if ticks and dag.get("data_intervals"):
        return ticks.shortest_span(1)
    return 0


def _ask(ref: Ref, how: str, layer: Layer) -> None:
    place = Place(*ref, "deadline")
    for question in layer.questions:
        if question.how == how:
            question.places.append(place)
            return
    layer.questions.append(Question(WHAT, how, [place], names_its_parts=True))
