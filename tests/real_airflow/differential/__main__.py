"""The full comparison: `python -m tests.real_airflow.differential`."""

import json
import sys
from pathlib import Path

import click

from planner.plan.read import validate
from planner.rules.review import review
from tests.real_airflow.differential import compare, compare_flows
from tests.real_airflow.differential.generate import deployment
from tests.real_airflow.differential.generate_flows import flow


@click.command()
@click.argument("versions", nargs=-1)
@click.option("--family", type=click.Choice(["limits", "flows"]), help="Compare only this family of deployments.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--count", type=int, help="Deployments for each version. By default 1,000 of limits and 200 of flows.")
@click.option("--keep", type=click.Path(path_type=Path), help="Save Airflow's answers here, and reuse them.")
def main(versions: tuple[str, ...], family: str | None, first: int, count: int | None, keep: Path | None) -> None:
    agreed = True
    if family != "flows":
        for version in versions or compare.VERSIONS:
            agreed &= _compare_limits(version, range(first, first + (count or 1000)), keep)
    if family != "limits":
        for version in versions or compare_flows.VERSIONS:
            if version in compare_flows.VERSIONS:
                agreed &= _compare_flows(version, range(first, first + (count or 200)), keep)
            else:
                click.echo(f"Airflow {version}, flows: the driver does not support this release")
    sys.exit(not agreed)


def _compare_limits(version: str, seeds: range, keep: Path | None) -> bool:
    plans = [deployment(version, seed) for seed in seeds]
    answers = _answers(version, plans, compare.DRIVER, keep)
    peaks = [peak for answer in answers for peak in answer["peaks"].values()]
    by_definition = sum(len(answer["by_definition"]) for answer in answers)
    unseen = sum(len(compare.hidden(review(validate(plan)))) for plan in plans)
    summary = (
        f"Airflow {version}, limits: {len(plans):,} deployments, {len(peaks):,} tasks, "
        f"{peaks.count(0):,} never admitted ({by_definition} by definition, {unseen} predicted hidden)"
    )
    return _report(summary, compare.disagreements(plans, answers, seeds.start))


def _compare_flows(version: str, seeds: range, keep: Path | None) -> bool:
    plans = [flow(version, seed) for seed in seeds]
    answers = _answers(version, plans, compare_flows.DRIVER, keep)
    tasks = sum(len(dag["tasks"]) for plan in plans for dag in plan["dags"])
    admitted = sum(len(answer["admitted"]) for answer in answers)
    at_risk = sum(len(set(answer["admitted"]) & set(answer["left_waiting"])) for answer in answers)
    peaks = sum(len(answer["peaks"]) for answer in answers)
    summary = (
        f"Airflow {version}, flows: {len(plans):,} deployments, {tasks:,} tasks, {tasks - admitted:,} never admitted, "
        f"{at_risk:,} both admitted and left waiting, {peaks:,} peaks"
    )
    return _report(summary, compare_flows.disagreements(plans, answers, seeds.start))


def _report(summary: str, found: list) -> bool:
    click.echo(f"{summary}; disagreements: {len(found)} tasks in {len({each.seed for each in found})} deployments")
    for each in found:
        click.echo(f"  {each}")
    return not found


def _answers(version: str, plans: list[dict], driver: compare.Driver, folder: Path | None) -> list:
    if folder is None:
        return compare.ask_airflow(version, plans, driver)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{version}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if new := [plan for plan in plans if json.dumps(plan) not in known]:
        known.update(zip(map(json.dumps, new), compare.ask_airflow(version, new, driver), strict=True))
        path.write_text(json.dumps(known))
    return [known[json.dumps(plan)] for plan in plans]


if __name__ == "__main__":
    main()
