"""Slotwise's verdicts and ceilings against Airflow's own scheduler. See docs/proof.md."""

from functools import cache

import pytest

from planner.limits.versions import Behaviour
from tests.real_airflow.differential.compare import VERSIONS, ask_airflow, disagreements
from tests.real_airflow.differential.generate import deployment

pytestmark = [pytest.mark.airflow, pytest.mark.parametrize("version", VERSIONS)]
DEPLOYMENTS = 300


@cache
def observed(version):
    plans = [deployment(version, seed) for seed in range(DEPLOYMENTS)]
    return plans, ask_airflow(version, plans)


def test_slotwise_agrees_with_the_scheduler(version):
    found = disagreements(*observed(version))
    assert not found, "\n".join(map(str, found))


def test_a_wrong_version_rule_is_caught(version, monkeypatch):
    before = disagreements(*observed(version))
    right = Behaviour.counts_tasks_per_run.fget
    monkeypatch.setattr(Behaviour, "counts_tasks_per_run", property(lambda self: not right(self)))
    assert set(disagreements(*observed(version))) - set(before)
