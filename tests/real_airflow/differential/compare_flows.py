"""Put the same plans with branches, order between runs, assets and teams to Airflow and to Slotwise."""

from typing import NamedTuple, TypedDict

from planner.plan.read import validate
from planner.rules import blocked_arm
from planner.rules.review import Review, TaskVerdict, review
from tests.real_airflow.differential.compare import Driver
from tests.real_airflow.environments import NEWEST

VERSIONS = ("2.11.2", NEWEST)
DRIVER = Driver("flow_driver", scheduler_makes_runs=True)


class Answer(TypedDict):
    admitted: list[str]  # With some choice of the branches.
    left_waiting: list[str]  # For ever, with some choice, in a run that started.
    peaks: dict[str, int]  # Of tasks that depend on the past.


class Disagreement(NamedTuple):
    seed: int
    airflow: str
    said: TaskVerdict

    def __str__(self) -> str:
        said = self.said
        return (
            f"seed {self.seed}, {said.task}: Airflow {self.airflow}; "
            f"Slotwise says {said.verdict}, {said.max_concurrent} ({said.binding_limit})"
        )


def disagreements(plans: list[dict], answers: list[Answer], first_seed: int = 0) -> list[Disagreement]:
    found = []
    for seed, (plan, answer) in enumerate(zip(plans, answers, strict=True), first_seed):
        result = review(validate(plan))
        warned = _warned_of_waiting(result)
        for said in result.verdicts:
            objection = _objection(said, said.task in warned, answer)
            if objection:
                found.append(Disagreement(seed, objection, said))
    return found


def _warned_of_waiting(result: Review) -> set[str]:
    """Any stuck task puts its whole DAG at risk, so a task's verdict alone would prove little.

    Without order between runs, only a branch can make a task both run and wait for ever, and its rule must say so.
    """
    warned = set()
    for finding in result.findings:
        for task in finding.tasks:
            if finding.verdict == "at-risk" and (finding.rule == blocked_arm.RULE or task.dag.serial_tasks):
                warned.add(task.name)
    return warned


def _objection(said: TaskVerdict, is_warned: bool, answer: Answer) -> str | None:
    if said.task not in answer["admitted"]:
        return None if said.verdict == "blocked" else "never admits it"
    if said.verdict == "blocked":
        return "admits it"
    if said.task in answer["left_waiting"] and not is_warned:
        return "can leave it waiting for ever"
    peak = answer["peaks"].get(said.task)
    if peak is not None and peak != said.max_concurrent:
        return f"admits {peak} at once"
    return None
