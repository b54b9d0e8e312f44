"""How a task or a DAG is tied to others, as short sentences with links."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.html import format_html, format_html_join

from planner.plan.assets import assets_in, read_condition
from planner.plan.parts import Data
from planner.plan.values import as_list
from planner.store import models
from planner.web import links
from planner.web.cells import linked_name
from planner.wording import span

MOST_NAMES = 20
BRANCHES = {
    "choose": "Chooses among",
    "short_circuit": "Can skip everything downstream, starting with",
    "short_circuit_children": "Can skip",
}
IF_AWAITED_FAILS = {"fail": "it fails too", "wait": "it goes on waiting", "proceed": "it succeeds anyway"}


class Fact(NamedTuple):
    label: str
    text: str  # Escaped when it is shown, unless `format_html` made it.


def task_facts(task: models.Task) -> list[Fact]:
    data = task.data
    facts = []
    if data.get("waits_for"):
        facts.append(Fact("Waits for", _wait(task)))
    if data.get("triggers"):
        facts.append(Fact("Triggers", _dags(task.plan, [data["triggers"]])))
    if data.get("outlets"):
        facts += _outlets(task.plan, data["outlets"])
    if data.get("branch"):
        facts.append(Fact("Branch", format_html("{} {}", BRANCHES[data["branch"]], _children(task))))
    if data.get("branch_rate") is not None:
        facts.append(Fact("How often", f"The branch before it goes this way in {_percent(data)} of runs"))
    if data.get("wait_for_downstream"):
        facts.append(Fact("Depends on past", "It waits for itself and its children in the previous run"))
    elif data.get("depends_on_past"):
        facts.append(Fact("Depends on past", "It waits for itself in the previous run"))
    return facts


def dag_facts(dag: models.Dag) -> list[Fact]:
    facts = []
    if dag.data.get("start_date"):
        facts.append(Fact("Start date", _moment(dag.data["start_date"])))
    if dag.data.get("end_date"):
        facts.append(Fact("End date", _moment(dag.data["end_date"])))
    if dag.data.get("assets"):
        label = "Its scheduled runs wait for" if dag.data.get("waits_for_assets") else "Started by assets"
        facts.append(Fact(label, _name(dag.data["assets"])))
    ties = ["waits_for", "triggers", "outlets", "branch"]
    tied = list(models.Task.objects.filter(plan=dag.plan, data__has_any_keys=ties).only("key", "dag_id", "data"))
    facts += _from_other_tasks(dag, tied)
    facts += _from_own_tasks(dag, [task for task in tied if task.dag_id == dag.key])
    return facts


def _from_other_tasks(dag: models.Dag, tasks: list[models.Task]) -> list[Fact]:
    needed = _assets_needed(dag)
    found = {
        "Those assets are updated by": [task.key for task in tasks if needed.intersection(_listed(task, "outlets"))],
        "Triggered by": [task.key for task in tasks if task.data.get("triggers") == dag.key],
        "Waited for by": [task.key for task in tasks if _awaited_dag(task) == dag.key],
    }
    return [Fact(label, _tasks(dag.plan, sorted(keys))) for label, keys in found.items() if keys]


def _from_own_tasks(dag: models.Dag, tasks: list[models.Task]) -> list[Fact]:
    facts = []
    awaited = sorted({_awaited_dag(task) for task in tasks} - {""})
    if awaited:
        facts.append(Fact("Waits for", _dags(dag.plan, awaited)))
    triggered = sorted({task.data["triggers"] for task in tasks if task.data.get("triggers")})
    if triggered:
        facts.append(Fact("Triggers", _dags(dag.plan, triggered)))
    outlets = sorted({asset for task in tasks for asset in _listed(task, "outlets")})
    if outlets:
        facts += _outlets(dag.plan, outlets)
    branches = sorted(task.key for task in tasks if task.data.get("branch"))
    if branches:
        facts.append(Fact("Branches at", _tasks(dag.plan, branches)))
    return facts


def _listed(task: models.Task, field: str) -> list[str]:
    return list(as_list(task.data.get(field) or []))


def _awaited_dag(task: models.Task) -> str:
    targets = _listed(task, "waits_for")
    return targets[0].partition("/")[0] if targets else ""


def _assets_needed(dag: models.Dag) -> set[str]:
    if not dag.data.get("assets"):
        return set()
    return set(assets_in(read_condition(dag.data["assets"])))


def _wait(task: models.Task) -> str:
    data = task.data
    targets = _listed(task, "waits_for")
    dag_id = _awaited_dag(task)
    if dag_id in targets:
        awaited = format_html("A whole run of {}", _dags(task.plan, [dag_id]))
    else:
        awaited = format_html("{} in {}", _tasks(task.plan, targets), _dags(task.plan, [dag_id]))
    sentences = [_which_run(data, dag_id)]
    if data.get("timeout"):
        sentences.append(f"It gives up after {span(data['timeout'])}.")
    sentences.append(f"If that work fails, {IF_AWAITED_FAILS[data.get('if_awaited_fails', 'fail')]}.")
    return format_html("{}. {}", awaited, " ".join(sentences))


def _which_run(data: Data, dag_id: str) -> str:
    delta = data.get("execution_delta")
    if data.get("triggers") == dag_id:
        return "It waits for the run that it triggers."
    if data.get("execution_date_fn"):
        return "A function picks the run."
    if delta is None:
        return "It waits for the nearest run."
    if delta == 0:
        return "The run must have the same logical date."
    direction = "before" if delta > 0 else "after"
    return f"The run's logical date must be {span(abs(delta), units=4)} {direction} its own."


def _outlets(plan: models.Plan, assets: list[str]) -> list[Fact]:
    facts = [Fact("Updates assets", _joined([_name(asset) for asset in assets]))]
    consumers = models.Dag.objects.filter(plan=plan, data__has_key="assets").order_by("key")
    dag_ids = [dag.key for dag in consumers if _assets_needed(dag).intersection(assets)]
    if dag_ids:
        facts.append(Fact("Those assets are needed by", _dags(plan, dag_ids)))
    return facts


def _children(branch: models.Task) -> str:
    children = []
    for task in models.Task.objects.filter(plan=branch.plan, dag_id=branch.dag_id).order_by("key"):
        if branch.data["task_id"] not in task.data.get("upstream", ()):
            continue
        link = linked_name(links.page("task", branch.plan, key=task.key), task.data["task_id"])
        if task.data.get("branch_rate") is not None:
            link = format_html("{} (taken in {} of runs)", link, _percent(task.data))
        children.append(link)
    return _joined(children) or "nothing: no task follows it"


def _percent(data: Data) -> str:
    return f"{100 * data['branch_rate']:.3g}%"


def _moment(stored: str) -> str:
    if "T" not in stored:
        return stored
    return datetime.fromisoformat(stored).strftime("%Y-%m-%d %H:%M %Z")


def _name(text: str) -> str:
    return format_html('<span class="name">{}</span>', text)


def _dags(plan: models.Plan, keys: list[str]) -> str:
    return _linked(plan, "dag", models.Dag.objects.filter(plan=plan), keys)


def _tasks(plan: models.Plan, keys: list[str]) -> str:
    return _linked(plan, "task", models.Task.objects.filter(plan=plan), keys)


def _linked(plan: models.Plan, page: str, rows: QuerySet[models.Task] | QuerySet[models.Dag], keys: list[str]) -> str:
    existing = set(rows.filter(key__in=keys[:MOST_NAMES]).values_list("key", flat=True))
    names = []
    for key in keys:
        if key in existing:
            names.append(linked_name(links.page(page, plan, key=key), key))
        elif key.endswith(".*"):
            names.append(format_html("group {}", _name(key.removesuffix(".*"))))
        else:
            names.append(format_html("{} (not in the plan)", _name(key)))
    return _joined(names)


def _joined(names: Iterable[str]) -> str:
    listed = list(names)
    if len(listed) > MOST_NAMES:
        listed[MOST_NAMES:] = [f"and {len(listed) - MOST_NAMES:,} more"]
    return format_html_join(", ", "{}", ([name] for name in listed))
