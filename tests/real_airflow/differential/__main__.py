"""The full comparison: `python -m tests.real_airflow.differential`."""

import json
import sys
from pathlib import Path

import click

from planner.plan.read import validate
from planner.rules.review import review
from tests.real_airflow.differential.compare import VERSIONS, Answer, ask_airflow, disagreements, hidden
from tests.real_airflow.differential.generate import deployment


@click.command()
@click.argument("versions", nargs=-1)
@click.option("--count", default=1000, help="Deployments for each version.")
@click.option("--keep", type=click.Path(path_type=Path), help="Save Airflow's answers here, and reuse them.")
def main(versions: tuple[str, ...], count: int, keep: Path | None) -> None:
    agreed = True
    for version in versions or VERSIONS:
        plans = [deployment(version, seed) for seed in range(count)]
        answers = _kept_answers(version, plans, keep) if keep else ask_airflow(version, plans)
        found = disagreements(plans, answers)
        peaks = [peak for answer in answers for peak in answer["peaks"].values()]
        by_definition = sum(len(answer["by_definition"]) for answer in answers)
        unseen = sum(len(hidden(review(validate(plan)))) for plan in plans)
        click.echo(
            f"Airflow {version}: {count:,} deployments, {len(peaks):,} tasks, {peaks.count(0):,} never admitted "
            f"({by_definition} by definition, {unseen} predicted hidden); "
            f"disagreements: {len(found)} tasks in {len({each.seed for each in found})} deployments"
        )
        for each in found:
            click.echo(f"  {each}")
        agreed &= not found
    sys.exit(not agreed)


def _kept_answers(version: str, plans: list[dict], folder: Path) -> list[Answer]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{version}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if new := [plan for plan in plans if json.dumps(plan) not in known]:
        known.update(zip(map(json.dumps, new), ask_airflow(version, new), strict=True))
        path.write_text(json.dumps(known))
    return [known[json.dumps(plan)] for plan in plans]


if __name__ == "__main__":
    main()
