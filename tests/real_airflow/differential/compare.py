"""Put the same plans to Airflow and to Slotwise."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypedDict

from planner.plan.read import validate
from planner.rules import hidden_by_stuck_task
from planner.rules.review import Review, review
from tests.real_airflow.environments import NEWEST, airflow_python

VERSIONS = ("2.11.2", "3.1.8", NEWEST)
ROOT = Path(__file__).parents[3]
SETTINGS = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
    "PYTHONHASHSEED": "0",
    "PYTHONWARNINGS": "ignore",
}


class Driver(NamedTuple):
    module: str
    scheduler_makes_runs: bool


DRIVER = Driver("driver", scheduler_makes_runs=False)


class Answer(TypedDict):
    peaks: dict[str, int]
    by_definition: list[str]  # Tasks with a peak of 0 that a parent's failure or skip would free of a stuck task.


class Disagreement(NamedTuple):
    seed: int
    task: str
    airflow: int
    verdict: str
    max_concurrent: int
    binding_limit: str

    def __str__(self) -> str:
        return (
            f"seed {self.seed}, {self.task}: Airflow admits {self.airflow}; "
            f"Slotwise says {self.verdict}, {self.max_concurrent} ({self.binding_limit})"
        )


def ask_airflow(version: str, plans: list[dict], driver: Driver = DRIVER) -> list:
    """For each plan, what this driver sees Airflow do."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    with TemporaryDirectory() as home:
        questions, answers = Path(home, "plans.jsonl"), Path(home, "answers.jsonl")
        questions.write_text("\n".join(map(json.dumps, plans)))
        command = [airflow_python(version), "-m", f"{__package__}.{driver.module}", questions, answers]
        env = inherited | SETTINGS | {"AIRFLOW_HOME": home}
        env["AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE"] = str(driver.scheduler_makes_runs)
        subprocess.run(command, cwd=ROOT, env=env, check=True)
        return [json.loads(line) for line in answers.read_text().splitlines()]


def hidden(result: Review) -> set[str]:
    """Tasks that are not blocked, yet are predicted never to be admitted while their DAG is alone."""
    findings = [finding for finding in result.findings if finding.rule == hidden_by_stuck_task.RULE]
    return {task.name for finding in findings for task in finding.tasks}


def disagreements(plans: list[dict], answers: list[Answer], first_seed: int = 0) -> list[Disagreement]:
    found = []
    for seed, (plan, answer) in enumerate(zip(plans, answers, strict=True), first_seed):
        result = review(validate(plan))
        verdicts, unseen = {verdict.task: verdict for verdict in result.verdicts}, hidden(result)
        assert verdicts.keys() == answer["peaks"].keys()
        for task, peak in answer["peaks"].items():
            said = verdicts[task]
            verdict, most = ("hidden", 0) if task in unseen else (said.verdict, said.max_concurrent)
            if (verdict in ("blocked", "hidden"), most) != (peak == 0, peak):
                found.append(Disagreement(seed, task, peak, verdict, most, said.binding_limit))
    return found
