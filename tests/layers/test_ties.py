"""Waits, assets and broken files through a stored plan's syncs."""

from planner.sources.airflow import client
from tests.sources.ties import rows, stand_in
from tests.stand_in import TOKEN, serving

DAGS = ("waits", "source", "producer", "on_condition")


def test_a_sync_that_finds_nothing_new_or_cannot_read_makes_no_revision(site, transactional_db, monkeypatch):
    monkeypatch.setattr(client.Client, "_sleep", lambda *_: None)
    with serving(stand_in("3.4.1", only=DAGS)) as airflow:
        airflow.body("/importErrors")["import_errors"].append({"filename": "a.py", "stack_trace": "KeyError: 1"})
        site.put("connection", url=airflow.url, token=TOKEN, poll=False)
        site.sync()
        site.upload("dags.json", rows("3.4.1", code=None, only=DAGS))
        assert site.sync()["status"] == "done"
        before = site.export()
        assert site.sync()["result"]["revision"] is None
        for path in ("/assets", "/importErrors", "/dagSources/waits", "/dagSources/source"):
            airflow.faults[path] = [500] * 20
        assert site.sync()["result"]["revision"] is None
    assert site.export() == before
    assert before["airflow"]["import_errors"] == [{"file": "a.py", "error": "KeyError"}]
    wait = site.get("tasks/waits/delta")
    assert (wait["waits_for"], wait["execution_delta"], wait["execution_date_fn"]) == ("source/load", 1800, False)
    assert site.get("tasks/producer/alias")["outlets"] == ["alias:latest"]
