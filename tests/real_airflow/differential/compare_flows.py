"""Put the same plans with branches, order between runs, assets and teams to Airflow and to Slotwise."""

from typing import NamedTuple, TypedDict

from planner.plan.read import validate
from planner.rules.review import TaskVerdict, review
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
        for said in review(validate(plan)).verdicts:
            objection = _objection(said, answer)
            if objection:
                found.append(Disagreement(seed, objection, said))
    return found


def _objection(said: TaskVerdict, answer: Answer) -> str | None:
    if said.task not in answer["admitted"]:
        return None if said.verdict == "blocked" else "never admits it"
    if said.verdict == "blocked":
        return "admits it"
    if said.task in answer["left_waiting"] and said.verdict != "at-risk":
        return "can leave it waiting for ever"
    peak = answer["peaks"].get(said.task)
    if peak is not None and peak != said.max_concurrent:
        return f"admits {peak} at once"
    return None
