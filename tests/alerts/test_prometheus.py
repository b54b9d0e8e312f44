"""The exported rules, run by Prometheus itself."""

import subprocess
from datetime import datetime

import httpx
import numpy as np
import polars as pl
import pytest
import yaml

from planner.alerts import prometheus, replay
from planner.alerts.ages import STEP, waits_by_resource
from planner.alerts.gauges import AGE, POLL_AGE, SINCE_START, Reading, exposition
from planner.plan.read import validate
from tests.alerts.test_history import suggestions_for
from tests.alerts.test_polling import ago, one_waiting
from tests.alerts.test_thresholds import suggestions
from tests.alerts.workloads import DAY, history, plan_document
from tests.helpers import dag, document, task
from tests.servers import eventually, free_port, running, slotwise_server
from tests.stand_in import TOKEN, StandIn, serving

pytestmark = pytest.mark.prometheus
ODD = """it's "a" {{ $queue }} \\ é"""


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[:3000]


def oddly_named(attempts):
    return attempts.with_columns(pl.col("queue").replace("etl", ODD))


def series_of(every, times):
    """As Slotwise serves them, so that its own escaping of names is what Prometheus reads."""
    for waits in every:
        readings = dict(zip((AGE, SINCE_START), waits.gauges(times), strict=True))
        gauge = Reading(waits.state, waits.resource, 0, 0, 0)
        for line in exposition(ODD, [gauge], 0, True).splitlines():
            name = line.partition("{")[0]
            if name in readings or (name == POLL_AGE and waits is every[0]):
                values = " ".join(map(str, readings.get(name, np.zeros(len(times))).tolist()))
                yield {"series": line.rpartition(" ")[0], "values": values}


def test_promtool_agrees_with_the_replay(tmp_path):
    # promtool's clock starts at the epoch.
    zone, times = "America/St_Johns", np.arange(0, DAY, STEP)
    stated = plan_document(zone)
    stated["workers"][0]["queues"] = [ODD]
    for own in stated["dags"][0]["tasks"][:2]:
        own["queue"] = ODD
    suggestions = suggestions_for(oddly_named(history("nightly", 1, 14, -14 * DAY, zone=zone)), validate(stated))
    assert any(alert.windows for alert in suggestions.alerts)
    faults = ("workers", "etl", 3600), ("pool", "warehouse", 7.7 * 3600), ("slow", "api", 15 * 3600)
    every = list(waits_by_resource(oddly_named(history("nightly", 2, 1, 0, faults, zone))))
    fired = replay.firings(replay.rule_sets(suggestions, None)[replay.OURS], every, times)
    assert {(f.resource, f.rule) for f in fired} >= {(ODD, "no-progress"), ("warehouse", "no-progress")}
    spans = [(f, f.start.timestamp(), f.end.timestamp()) for f in fired]
    edges = {int(edge + shift) for _, *own in spans for edge in own for shift in (-STEP, 0)}

    def expected(moment):
        firing = {(f.state, f.resource, f.severity) for f, start, end in spans if start <= moment < end}
        paging = {own[:2] for own in firing if own[2] == "page"}
        return [
            {"labels": f'{{state="{state}",resource={prometheus.quoted(name)},severity="{severity}"}}', "value": 1}
            for state, name, severity in firing
            if severity == "page" or (state, name) not in paging
        ]

    pages, warns = (f'group by (state, resource, severity) (ALERTS{{severity="{own}"}})' for own in ("page", "warn"))
    checks = [
        {"expr": f"{pages} or on (state, resource) {warns}", "eval_time": f"{moment}s", "exp_samples": expected(moment)}
        for moment in sorted(edges | set(range(0, DAY, 600)))
        if 0 <= moment < DAY
    ]
    test = {"interval": "30s", "input_series": list(series_of(every, times)), "promql_expr_test": checks}
    (tmp_path / "rules.yaml").write_text(prometheus.rules_file(suggestions, ODD, "http://slotwise/w/", clocks_from=0))
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yaml"], "evaluation_interval": "30s", "tests": [test]})
    )
    promtool("check", "rules", "--lint-fatal", "rules.yaml", cwd=tmp_path)
    promtool("test", "rules", "test.yaml", cwd=tmp_path)


def test_no_two_rules_are_duplicates_and_each_keeps_its_name(tmp_path):
    names = ["default", "{{", "a }} {{ b", ODD, '{{ "{{" }}']
    tasks = [task(f"t{n}", pool=name, queue=name) for n, name in enumerate(names)]
    workers = [{"name": "w", "queues": names}]
    found = suggestions(dag("d", *tasks), pools=dict.fromkeys(names, 1), workers=workers)
    (tmp_path / "rules.yaml").write_text(prometheus.rules_file(found, "p"))
    promtool("check", "rules", "--lint-fatal", "rules.yaml", cwd=tmp_path)
    labels = [f'state="queued",resource={prometheus.quoted(name)}' for name in [*names, "unplanned"]]
    check = {
        "expr": 'group by (state, resource) (ALERTS{severity="page",state="queued"})',
        "eval_time": "0s",
        "exp_samples": [{"labels": f"{{{own}}}", "value": 1} for own in labels],
    }
    series = [{"series": f'{AGE}{{plan="p",{own}}}', "values": "9999"} for own in labels]
    test = {
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(test))
    promtool("test", "rules", "test.yaml", cwd=tmp_path)


def test_prometheus_follows_a_change_of_the_clocks(tmp_path):
    suggestions = suggestions_for(
        history("nightly", 1, 7, zone="Europe/Paris"), validate(plan_document("Europe/Paris"))
    )
    (clock,) = yaml.safe_load(prometheus.rules_file(suggestions, "p", clocks_from=0))["groups"][0]["rules"][:1]
    noon_utc_on_mondays = {"1977-03-28": 13 * 60, "1977-04-04": 14 * 60, "1977-09-26": 13 * 60}
    checks = [
        {
            "expr": clock["expr"].replace(f'{POLL_AGE}{{plan="p"}}', "vector(0)"),
            "eval_time": f"{datetime.fromisoformat(f'{day}T12:00Z').timestamp():.0f}s",
            "exp_samples": [{"labels": "{}", "value": minute}],
        }
        for day, minute in noon_utc_on_mondays.items()
    ]
    test = {"evaluation_interval": "1y", "tests": [{"interval": "1y", "promql_expr_test": checks}]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(test))
    promtool("test", "rules", "test.yaml", cwd=tmp_path)


def test_a_real_prometheus_fires_for_a_task_on_an_unserved_queue(tmp_path):
    with slotwise_server(tmp_path / "data") as site, serving(StandIn()) as airflow:
        one_waiting(airflow, queue=ODD, queued_when=ago(400))
        plan = document(dag("finance", task("report", queue=ODD)), name="prod")
        url = f"/api/v1/plans/{site.api.post('/api/v1/plans/import/', json=plan).json()['id']}"
        site.api.put(f"{url}/connection/", json={"url": airflow.url, "token": TOKEN}).raise_for_status()
        (tmp_path / "rules.yaml").write_text(site.api.get(f"{url}/alerts/prometheus/").text)
        promtool("check", "rules", "--lint-fatal", "rules.yaml", cwd=tmp_path)
        scraping = {
            "job_name": "slotwise",
            "metrics_path": f"{url}/metrics/",
            "authorization": {"credentials": site.token},
            "static_configs": [{"targets": [site.url.removeprefix("http://")]}],
        }
        often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (tmp_path / "config.yaml").write_text(
            yaml.safe_dump({"global": often, "rule_files": ["rules.yaml"], "scrape_configs": [scraping]})
        )
        address = f"127.0.0.1:{free_port()}"
        options = "--config.file=config.yaml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"

        def firing():
            alerts = httpx.get(f"http://{address}/api/v1/alerts").json()["data"]["alerts"]
            return [alert for alert in alerts if alert["state"] == "firing"]

        with running(["prometheus", *options], "ready to receive", cwd=tmp_path):
            (alert,) = eventually(firing)
        assert (alert["labels"]["resource"], alert["labels"]["severity"]) == (ODD, "page")
        assert alert["annotations"]["summary"].startswith(f"Queue {ODD} has a task that has waited")
        assert alert["annotations"]["oldest_attempt"].startswith(f"{site.url}/plans/1/waiting/")
        promtool("check", "metrics", input=site.api.get(f"{url}/metrics/").text)
