"""The sentence that leads a forecast. It is made from the result's own rows, so it cannot disagree with them."""

from typing import Any

from planner.wording import count, listing, resource_name, shown, span, verb

Json = dict[str, Any]
ACCEPTABLE_MISS_CHANCE = 0.05


def percent(share: float) -> str:
    """Only what never happens is 0%."""
    if 0 < share < 0.01:
        return f"{max(share, 0.001):.1%}"
    return f"{share:.0%}"


def sentence(clauses: list[str]) -> str:
    text = "; ".join(clauses)
    return text[0].upper() + text[1:]


def is_late(dag: Json) -> bool:
    return (dag["miss_chance"] or 0) > ACCEPTABLE_MISS_CHANCE


def unfinished_runs(dag: Json) -> float:
    return dag["unfinished"] + dag["never_started"] + dag["timed_out"]


def lost_runs(dag: Json) -> float:
    return unfinished_runs(dag) + dag["failed"] + dag["skipped"]


def is_fine(result: Json) -> bool:
    """It decides the exit status. A run that is lost now and then is in the headline, but is no reason to fail."""
    dags = result["dags"]
    if result["deadlocks"] or result["blocked_tasks"] or result["expired_tokens"]:
        return False
    if not any(dag["runs"] for dag in dags):
        return False
    return not any(is_late(dag) or lost_runs(dag) > ACCEPTABLE_MISS_CHANCE * dag["runs"] for dag in dags)


def not_judged(dag_ids: list[str]) -> str:
    names, number = listing([shown(dag_id) for dag_id in dag_ids]), len(dag_ids)
    return (
        f"the {verb(number, 'deadline', 'deadlines')} of {names} {verb(number, 'is', 'are')} not judged, "
        f"because {verb(number, 'it has', 'they have')} no run in this time"
    )


def troubles(result: Json) -> list[str]:
    """Everything in a forecast that is worse than a wait, a clause for each."""
    dags, clauses = result["dags"], []
    if result["deadlocks"]:
        clauses.append("the deployment can deadlock")
    if blocked := result["blocked_tasks"]:
        clauses.append(f"{count(blocked, 'task')} can never run")
    if stuck := sum(unfinished_runs(dag) > 0 for dag in dags):
        clauses.append(f"{count(stuck, 'DAG')} cannot finish all runs")
    if failing := sum(dag["failed"] > 0 for dag in dags):
        clauses.append(f"{count(failing, 'DAG')} {verb(failing, 'has', 'have')} runs that fail")
    if result["expired_tokens"]:
        clauses.append("attempts fail because they are queued for longer than task_token_lifetime")
    if skipping := sum(dag["skipped"] > 0 for dag in dags):
        clauses.append(f"{count(skipping, 'DAG')} {verb(skipping, 'skips', 'skip')} runs")
    if result["never_started"] and not (blocked or stuck or failing):
        clauses.append("some tasks never start")
    if always := sum(dag["miss_chance"] == 1 for dag in dags):
        clauses.append(f"{count(always, 'deadline')} {verb(always, 'is', 'are')} missed every time")
    if sometimes := sum(is_late(dag) for dag in dags) - always:
        clauses.append(f"{count(sometimes, 'more deadline' if always else 'deadline')} can be missed")
    return clauses


def forecast_headline(result: Json) -> str:
    clauses = troubles(result)
    if without_runs := result["deadlines_without_runs"]:
        clauses.append(not_judged([entry["dag_id"] for entry in without_runs]))
    served = [wait for wait in result["waits"] if not wait["never_started"]]
    if served and not result["deadlocks"]:
        worst = served[0]
        clauses.append(
            f"{'otherwise tasks' if result['never_started'] else 'tasks'} wait longest for "
            f"{resource_name(worst['state'], worst['resource'])}, {span(worst['p95_s'])} at p95"
        )
    if not any(dag["runs"] for dag in result["dags"]):
        clauses.insert(0, "no run is due in this time")
    elif not clauses:
        clauses.append("no task needs a slot")
    return sentence(clauses)
