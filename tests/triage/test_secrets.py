"""No pasted text is stored, shown, exported or quoted in an error."""

import json
from dataclasses import fields
from pathlib import Path

import pytest
from click.testing import CliRunner

from planner.cli.triaging import triage
from planner.plan.problems import BadInput
from planner.store import connections, models
from planner.triage.evidence import Evidence, identified
from planner.triage.known_messages import KNOWN_MESSAGES
from planner.triage.signals import recognise
from planner.web import links
from tests.helpers import DATA
from tests.stand_in import TOKEN, StandIn, serving
from tests.triage.test_boundaries import ATTEMPT, diagnosed
from tests.web.forms import submit

SECRET = "FAKESECRET"
ORDINARY_SECRETS = (Path(__file__).parent / "secrets.log").read_text()
PASTED = f"""{ORDINARY_SECRETS}
key={SECRET}09 ModuleNotFoundError: No module named 'psycopg2' while using {SECRET}10
The conn_id `postgres://etl:{SECRET}11@db/sales` isn't defined
Not executing <TaskInstance: other.task r [scheduled]> {SECRET}12 since the task concurrency per DAG run
"""
FAILED = {"dag_id": "finance", "task_id": "extract", "run_id": "r", "state": "failed"}
COUNTS = "4 lines recognised and 18 dropped (2 about another attempt or pool)"
PLAN_FILE = str(DATA / "cases" / "five-slots-and-reports.yaml")
VALUES = {"pool": "p", "asked": 3, "total": 2, "open": 1, "limit": 4, "active": 4, "event": "running"}
NAMES = {"module": "airflow.providers.amazon", "connection": "s3_logs", "variable": "batch_size"}


def everywhere(web, plan):
    """The plan's newest case as it is stored, shown and exported."""
    pk = plan.cases.first().pk
    api = f"/api/v1/plans/{plan.pk}/cases/{pk}/"
    urls = [links.page("case", plan, pk), links.page("case-markdown", plan, pk), api, f"{api}markdown/"]
    responses = [web.get(url) for url in urls]
    assert {response.status_code for response in responses} == {200}
    return [response.text for response in responses] + [str(list(plan.cases.values()))]


@pytest.mark.parametrize("entrance", ["page", "api"])
def test_a_case_keeps_only_what_was_recognised(entrance, web, api, plan):
    stated = FAILED | {"messages": PASTED, "events": PASTED}
    if entrance == "page":
        submit(web, links.page("triage", plan), **stated)
    else:
        answer = api.post(f"/api/v1/plans/{plan.pk}/cases/", stated).json()
        assert answer["evidence"]["messages"].splitlines() == [
            "No module named 'psycopg2'.",
            "The conn_id that it asked for isn't defined.",
        ]
        assert answer["lines"] == {"recognised": 4, "about_others": 2, "unrecognised": 16}
    views = everywhere(web, plan)
    assert [SECRET in view for view in views] == [False] * 5
    assert all("psycopg2" in view and "start-failed" in view for view in views)
    assert COUNTS in views[0]
    assert COUNTS in views[1]


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_the_command_prints_only_what_was_recognised(form, tmp_path):
    (tmp_path / "log").write_text(PASTED)
    (tmp_path / "evidence").write_text(json.dumps(FAILED | {"events": PASTED}))
    files = ["--messages", str(tmp_path / "log"), "--evidence", str(tmp_path / "evidence")]
    output = " ".join(CliRunner().invoke(triage, [PLAN_FILE, *files, "--format", form]).output.split())
    assert SECRET not in output
    assert "No module named 'psycopg2'" in output
    assert ('"recognised": 4' if form == "json" else COUNTS) in output


@pytest.mark.parametrize("known", KNOWN_MESSAGES, ids=lambda known: known.wording[:40])
def test_a_wording_is_recognised_again_and_nothing_beside_it_survives(known):
    wording = known.wording.format(**VALUES, **NAMES)
    line = f"2027-01-04T03:00:00+00:00 {wording}"
    assert [signal.kind for signal in recognise(line, "p")] == [known.kind]
    words = line.split()
    for at in range(len(words) + 1):
        for rest in (words[at:], words[at + 1 :]):
            assert SECRET not in str(recognise(" ".join([*words[:at], SECRET, *rest]), None))


@pytest.mark.parametrize(
    "secret", [SECRET, "sk_live_4eC39HqLyjWDarjt", "9f86d081884c7d659a2f", "u:pw@db", "two words", "12345678901"]
)
@pytest.mark.parametrize(
    "line",
    [
        "No module named '{}'",
        "The conn_id `{}` isn't defined",
        "Variable {} does not exist",
        "Dag {} could not be found",
        "Bundle {} is not configured",
        "Running <TaskInstance: d.t r {0}> on host {0}",
        "CreateContainer{0}Error Pod creation failed: {0}",
        "max_active_tasks limit of {}",
        "Tasks using non-existent pool '{}' will not be scheduled",
    ],
)
def test_a_secret_in_the_place_of_a_value_is_left_out(line, secret):
    (signal,) = recognise(line.format(secret), None)
    assert secret not in str(signal)


def test_one_word_is_not_taken_for_the_name_of_a_variable_or_a_connection():
    found = diagnosed(messages="Variable hunter2 does not exist\nThe conn_id `hunter2` isn't defined")
    assert found["lines"]["recognised"] == 2
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (
            "[2027-01-02T12:47:19.533+0000] {job.py:462} INFO - Not scheduling since there are 0 open slots in pool p",
            "2027-01-02T12:47:19+00:00 Not scheduling since there are 0 open slots in pool p.",
        ),
        (
            "Requested pool slots (99) are greater than total pool slots: '4' for pool: p. loc=job.py:823",
            "Requested pool slots (99) are greater than total pool slots: '4' for pool: p.",
        ),
        ("AirflowNotFoundException: The conn_id `s3_logs` isn't defined", "The conn_id 's3_logs' isn't defined."),
        ("KeyError: 'Variable batch_size does not exist'", "Variable batch_size does not exist."),
        ("0/3 nodes are available: 3 Insuff\x1b[0micient cpu.", "The container platform reports Insufficient cpu."),
        ("2027-01-02T12:34:44.3Z running", "2027-01-02T12:34:44+00:00 Event: running."),
        ("2027-13-45 99:00:00 Invalid auth token", "Invalid auth token."),
        ("Dag not found during start up dag_id=d path=d.py", "DAG not found on the worker."),
        ("Dag not found during start up dag_id=other path=o.py", None),
        ("Dag 'other' could not be found; either it does not exist or it failed to parse.", None),
        ("Task stuck in queued; will try to requeue. task_id=other", None),
    ],
)
def test_a_line_about_the_attempt_keeps_its_time_and_values(line, kept):
    assert diagnosed(messages=line)["evidence"]["messages"] == kept


def test_the_evidence_of_a_diagnosis_gives_the_same_diagnosis_again():
    first = diagnosed(state="failed", messages=PASTED, events="2027-01-02T12:34:44Z heartbeat timeout and more")
    again = diagnosed(**first["evidence"])
    assert again | {"lines": None} == first | {"lines": None}


def test_the_event_log_of_a_live_airflow_is_reduced_too(web, plan):
    with serving(StandIn()) as airflow:
        entry = {"when": "2027-01-02T12:00:00Z", "event": "state mismatch", "extra": f"Info: --key {SECRET}"}
        airflow.replies["/eventLogs", "unserved_queue/render"] = 200, {"event_logs": [entry]}
        connections.set_connection(plan, airflow.url, TOKEN, "", "")
        submit(web, links.page("triage", plan), dag_id="unserved_queue", task_id="render", run_id="run_1")
    assert all("state mismatch" in view and SECRET not in view for view in everywhere(web, plan))


def test_an_error_from_airflow_is_not_quoted(web, plan):
    with serving(StandIn()) as airflow:
        airflow.redirect_to = f"{airflow.url}/login/{SECRET}"
        airflow.faults["/dags/finance/dagRuns/r/taskInstances/extract"] = [302, 302]
        connections.set_connection(plan, airflow.url, TOKEN, "", "")
        submit(web, links.page("triage", plan), **FAILED)
        arguments = [PLAN_FILE, f"{airflow.url}/dags/finance/runs/r/tasks/extract", "--airflow-url", airflow.url]
        printed = CliRunner().invoke(triage, arguments, env={"AIRFLOW_API_TOKEN": TOKEN}).output
    assert all("answered 302" in view and SECRET not in view for view in [*everywhere(web, plan), printed])


@pytest.mark.parametrize("name", [field.name for field in fields(Evidence)])
def test_a_refusal_names_the_field_and_does_not_quote_it(name):
    for value in ([SECRET], f"{SECRET}\n" * 60_000):
        with pytest.raises(BadInput) as refusal:
            identified(ATTEMPT | {name: value})
        assert str(refusal.value).startswith(name)
        assert SECRET not in str(refusal.value)


def test_a_misspelt_field_is_still_named():
    with pytest.raises(BadInput, match=r"mesages: Unknown key\. The nearest known key is 'messages'"):
        identified(ATTEMPT | {"mesages": "text"})


@pytest.mark.parametrize(
    "body",
    [
        ORDINARY_SECRETS,
        f"mysql -p{SECRET}: failed",
        f"{SECRET}: 1\n{SECRET}: 2",
        f"messages: *{SECRET}",
        f"others: [{{{SECRET}: 1, state: {SECRET}}}]",
        f"url: https://airflow/log?dag_id=d&task_id=t&run_id=r&map_index={SECRET}",
        f"url: https://airflow/dags/d/runs/r/tasks/t,password={SECRET}",
        f'url: "https://airflow/dags/d/runs/r/tasks/t\\n{SECRET}"',
    ],
)
def test_a_log_in_the_wrong_place_is_refused_and_not_quoted(body, api, plan):
    response = api.post(f"/api/v1/plans/{plan.pk}/cases/", body, "application/yaml")
    assert response.status_code == 400
    assert SECRET not in response.text
    assert not models.Case.objects.exists()


def test_the_form_keeps_a_wrong_value_in_its_field_only(web, plan):
    response = submit(web, links.page("triage", plan), **FAILED, try_number=SECRET)
    assert list(response.context["form"].errors) == ["try_number"]
    assert response.text.count(SECRET) == 1


@pytest.mark.parametrize(
    "url",
    [
        f"https://me:{SECRET}@airflow/dags/d/runs/r/tasks/t?token={SECRET}#{SECRET}",
        f"https://airflow/dags/d/runs/r/tasks/t;jsessionid={SECRET}",
        f"https://airflow/dags/d/grid?task_id=t&dag_run_id=r;session={SECRET}",
    ],
)
def test_only_the_ids_of_a_url_are_kept(url):
    found = diagnosed(url=url)
    assert found["attempt"] == "d/t in r"
    assert SECRET not in str(found)
