"""Slotwise's verdicts and ceilings against Airflow's own scheduler. See docs/proof.md."""

from copy import deepcopy
from functools import cache
from itertools import product

import pytest

from planner.limits.versions import Behaviour
from tests.real_airflow.differential import compare_flows
from tests.real_airflow.differential.compare import VERSIONS, ask_airflow, disagreements
from tests.real_airflow.differential.generate import deployment
from tests.real_airflow.differential.generate_flows import flow
from tests.real_airflow.environments import NEWEST

pytestmark = pytest.mark.airflow
DEPLOYMENTS = 300
FLOWS = 30


@cache
def observed(version):
    plans = [deployment(version, seed) for seed in range(DEPLOYMENTS)]
    return plans, ask_airflow(version, plans)


@pytest.mark.parametrize("version", VERSIONS)
def test_slotwise_agrees_with_the_scheduler(version):
    found = disagreements(*observed(version))
    assert not found, "\n".join(map(str, found))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_wrong_version_rule_is_caught(version, monkeypatch):
    before = disagreements(*observed(version))
    right = Behaviour.counts_tasks_per_run.fget
    monkeypatch.setattr(Behaviour, "counts_tasks_per_run", property(lambda self: not right(self)))
    assert set(disagreements(*observed(version))) - set(before)


@cache
def observed_flows(version):
    plans = [flow(version, seed) for seed in range(FLOWS)]
    return plans, ask_airflow(version, plans, compare_flows.DRIVER)


@pytest.mark.parametrize("version", compare_flows.VERSIONS)
def test_slotwise_agrees_on_branches_order_assets_and_teams(version):
    found = compare_flows.disagreements(*observed_flows(version))
    assert not found, "\n".join(map(str, found))


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        *product(compare_flows.VERSIONS, [["branch"], ["depends_on_past", "wait_for_downstream"], ["assets"]]),
        (NEWEST, ["team_name"]),
        (NEWEST, ["producer_teams"]),
    ],
    ids=str,
)
def test_ignoring_a_feature_is_caught(version, fields):
    plans, answers = observed_flows(version)
    stripped = deepcopy(plans)
    for plan in stripped:
        for dag in plan["dags"]:
            for part, field in product([dag, *dag["tasks"]], fields):
                part.pop(field, None)
    assert set(compare_flows.disagreements(stripped, answers)) - set(compare_flows.disagreements(plans, answers))
