"""Airflow passes a team's asset events to another team only if that one asks for them."""

import pytest

from tests.helpers import dag, only, reviewed, task, verdicts

TEAMS = [{"name": "sales"}, {"name": "risk"}]


def producer(team, **fields):
    return dag(f"of_{team.strip('()')}", task("t", outlets=["orders"], **fields), schedule="@daily", team_name=team)


def consumer(team, **fields):
    return dag("consumer", task("t"), assets="orders", team_name=team, **fields)


@pytest.mark.parametrize(
    ("source", "team", "accepted", "verdict"),
    [
        ("sales", "risk", [], "blocked"),
        ("sales", "risk", None, "at-risk"),
        ("sales", "risk", ["sales"], "ok"),
        ("sales", "sales", [], "ok"),
        ("sales", "(none)", [], "ok"),
        ("(none)", "risk", [], "ok"),
    ],
)
def test_events_cross_teams_only_when_accepted(source, team, accepted, verdict):
    result = reviewed(producer(source), consumer(team, producer_teams=accepted), teams=TEAMS)
    assert verdicts(result)["consumer/t"] == verdict


def test_another_teams_producer_does_not_stand_in_for_a_blocked_one():
    dags = producer("sales"), producer("risk", pool="gone"), consumer("risk", producer_teams=[])
    finding = only(reviewed(*dags, teams=TEAMS), "never-triggered")
    assert finding.verdict == "blocked"
    assert "only if producer_teams lists sales" in finding.message
