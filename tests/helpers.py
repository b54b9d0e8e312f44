from pathlib import Path

from planner.plan.read import validate
from planner.rules.review import review

DATA = Path(__file__).parent / "data"
FIVE_SLOTS = (DATA / "cases" / "five-slots-and-reports.yaml").read_text()
GENERAL = {"name": "general", "queues": ["default"], "concurrency": 16, "replicas": 2}


def task(task_id, *upstream, **fields):
    return {"task_id": task_id, "upstream": list(upstream), **fields}


def dag(dag_id, *tasks, **fields):
    return {"dag_id": dag_id, "tasks": list(tasks), **fields}


def document(*dags, pools=None, workers=(GENERAL,), **fields):
    """A plan with complete lists. `pools` maps names to slots, and unknown keywords are Airflow settings."""
    lists = {
        key: fields.pop(key) for key in ("name", "partial", "backfills", "dependencies", "waivers") if key in fields
    }
    return {
        "airflow": fields,
        "pools": [{"name": name, "slots": slots} for name, slots in (pools or {}).items()],
        "workers": None if workers is None else list(workers),
        "dags": list(dags),
        **lists,
    }


def reviewed(*dags, **fields):
    return review(validate(document(*dags, **fields)))


def flagged(result, rule):
    return sorted(task.name for finding in result.findings if finding.rule == rule for task in finding.tasks)


def only(result, rule):
    (finding,) = [finding for finding in result.findings if finding.rule == rule]
    return finding


def verdicts(result):
    return {row.task: row.verdict for row in result.verdicts}


def ceiling(result, name):
    return next((row.max_concurrent, row.binding_limit) for row in result.verdicts if row.task == name)
