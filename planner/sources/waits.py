"""ExternalTaskSensor and TriggerDagRunOperator. What is not known of one is never taken to be its default."""

from collections.abc import Callable
from datetime import timedelta

from planner.layers.unmodelled import Unmodelled
from planner.plan.parts import Data, checked
from planner.plan.problems import BadInput
from planner.sources.code_values import FUNCTION, HIDDEN
from planner.sources.dag_code import Arguments
from planner.sources.dag_facts import TaskFacts, as_number, seconds

# Gives the names, for waits_for, of the tasks in a group of a DAG. None if the source cannot tell.
Groups = Callable[[str, str], list[str] | None]
DAG_ARGUMENTS = ("external_dag_id", "trigger_dag_id")
TASK_ARGUMENTS = ("external_task_id", "external_task_ids")
GROUP_ARGUMENT = "external_task_group_id"


def describe_sensor(arguments: Arguments, task: Data, groups: Groups, facts: TaskFacts) -> list[Unmodelled]:
    _describe_date(arguments, facts)
    _describe_mode(arguments, facts)
    _describe_timeout(arguments.get("timeout"), task, facts)
    reasons = _describe_failure(arguments, [], facts)
    targets = _targets(arguments, groups)
    if targets is Unmodelled.TEMPLATED_TARGET:
        facts.fields["waits_for"] = None
    if isinstance(targets, Unmodelled):
        return [*reasons, targets]
    facts.fields["waits_for"] = targets
    return reasons


def describe_trigger(arguments: Arguments, task: Data, facts: TaskFacts) -> list[Unmodelled]:
    dag_id, waits = arguments.get("trigger_dag_id"), arguments.get("wait_for_completion", False)
    if _is_templated(dag_id) or _is_templated(waits):
        facts.fields |= {"triggers": None, "waits_for": None}
        return [Unmodelled.TEMPLATED_TARGET]
    if not isinstance(dag_id, str) or waits is HIDDEN:
        return [Unmodelled.HIDDEN_TARGET]
    facts.fields |= {"triggers": dag_id, "waits_for": [dag_id] if waits else None}
    if not waits:
        facts.fields["sensor"] = None
        return []
    facts.fields["sensor"] = "deferred" if arguments.get("deferrable") is True else "poke"
    _describe_timeout(None, task, facts)
    return _describe_failure(arguments, ["failed"], facts)


def from_rendered_fields(rendered: Data) -> Data:
    """What an attempt was told to wait for or to trigger."""
    fields: Data = {}
    if "trigger_dag_id" in rendered and "wait_for_completion" in rendered:
        dag_id = rendered["trigger_dag_id"]
        waits = rendered["wait_for_completion"] in (True, "True")
        fields = {"triggers": dag_id, "waits_for": [dag_id] if waits else None}
    elif "external_task_ids" in rendered:
        targets = _targets(Arguments(rendered, has_all=True), lambda dag_id, group: None)
        if not isinstance(targets, Unmodelled):
            fields = {"waits_for": targets}
    try:
        return checked("task", fields) if fields else {}
    except BadInput:
        return {}


def _is_templated(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _targets(arguments: Arguments, groups: Groups) -> list[str] | Unmodelled:
    dag_id, group = arguments.get("external_dag_id"), arguments.get(GROUP_ARGUMENT)
    task_ids = _task_ids(arguments)
    if any(_is_templated(value) for value in (dag_id, group, *task_ids)):
        return Unmodelled.TEMPLATED_TARGET
    if not isinstance(dag_id, str):
        return Unmodelled.HIDDEN_TARGET
    # Airflow refuses a sensor that has both tasks and a group, so one that is known rules the other out.
    if isinstance(group, str) and group:
        names = groups(dag_id, group)
        return Unmodelled.HIDDEN_TARGET if names is None else [f"{dag_id}/{name}" for name in names]
    if task_ids and all(isinstance(task_id, str) for task_id in task_ids):
        return sorted({f"{dag_id}/{task_id}" for task_id in task_ids})
    if task_ids or group:
        return Unmodelled.HIDDEN_TARGET
    return [dag_id]


def _task_ids(arguments: Arguments) -> list[object]:
    values = [arguments.get(name) for name in TASK_ARGUMENTS]
    for value in values:
        if value and value is not HIDDEN:
            return list(value) if isinstance(value, list) else [value]
    return [HIDDEN] if HIDDEN in values else []


def _describe_date(arguments: Arguments, facts: TaskFacts) -> None:
    """Airflow refuses a sensor that has both a delta and a function."""
    delta, function = arguments.get("execution_delta"), arguments.get("execution_date_fn")
    if isinstance(delta, timedelta):
        facts.fields |= {"execution_delta": delta.total_seconds(), "execution_date_fn": False}
    elif delta is None and function is None:
        facts.fields |= {"execution_delta": 0, "execution_date_fn": False}
    elif function is FUNCTION:
        facts.fields |= {"execution_delta": None, "execution_date_fn": True}
    else:
        facts.guesses["execution_date_fn"] = True


def _describe_mode(arguments: Arguments, facts: TaskFacts) -> None:
    mode = arguments.get("mode", "poke")
    if arguments.get("deferrable") is True:
        facts.fields["sensor"] = "deferred"
    elif "sensor" in facts.fields:
        return
    elif mode in ("poke", "reschedule"):
        facts.fields["sensor"] = mode
    else:
        facts.guesses["sensor"] = "poke"


def _describe_timeout(timeout: object, task: Data, facts: TaskFacts) -> None:
    limits = [timeout.total_seconds() if isinstance(timeout, timedelta) else as_number(timeout)]
    if facts.fields.get("sensor") != "reschedule":  # There it limits each poke, and not the wait.
        limits.append(as_number(seconds(task.get("execution_timeout"))))
    shortest = min((limit for limit in limits if limit and limit > 0), default=None)
    if timeout is not HIDDEN:
        facts.fields["timeout"] = shortest
    elif shortest:
        facts.guesses["timeout"] = shortest


def _describe_failure(arguments: Arguments, failed_by_default: list[str], facts: TaskFacts) -> list[Unmodelled]:
    """A wait that ends by skipping counts as failing: either way it is over, and what follows it does not run."""
    allowed = arguments.get("allowed_states") or ["success"]
    failed = arguments.get("failed_states")
    if failed is None:
        failed = failed_by_default
    skipped = arguments.get("skipped_states") or []
    if _has(allowed, "failed"):
        facts.fields["if_awaited_fails"] = "proceed"
    elif _has(failed, "failed") or _has(skipped, "failed"):
        facts.fields["if_awaited_fails"] = "fail"
    elif all(isinstance(states, list) for states in (allowed, failed, skipped)):
        facts.fields["if_awaited_fails"] = "wait"
    else:
        facts.guesses["if_awaited_fails"] = "fail" if failed_by_default else "wait"
    if isinstance(allowed, list) and "success" not in allowed:
        return [Unmodelled.AWAITED_STATE]
    return []


def _has(states: object, state: str) -> bool:
    return isinstance(states, list) and state in states
