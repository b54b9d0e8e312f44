"""The sortable tables. Each is given its `plan` before it is drawn."""

from typing import Any

from django.db.models import F, OrderBy, QuerySet
from django.utils.html import format_html, format_html_join
from django_tables2 import Column, Table

from planner.alerts.model import Window
from planner.plan.parts import with_defaults
from planner.store import models
from planner.web import links
from planner.web.tags import alert_flags, badge, gauge, number, spaces
from planner.wording import count, exact_span, resource_kind, span

ONE_LINE = {"td": {"class": "one-line"}}


def numeric(title: str, **options: Any) -> Column:
    return Column(title, attrs={"cell": {"class": "number"}}, empty_values=(), **options)


def computed(title: str, **options: Any) -> Column:
    return Column(title, empty_values=(), **{"orderable": "order_by" in options} | options)


def link(url: str, name: str) -> str:
    return format_html('<a class="name" href="{}">{}</a>', url, spaces(name))


def names(listed: list[str]) -> str:
    return format_html_join(" ", '<span class="chip">{}</span>', ((spaces(name),) for name in listed))


def blanks_last(rows: QuerySet[Any], field: str, is_descending: bool) -> QuerySet[Any]:
    """Left to themselves, SQLite and PostgreSQL put them at opposite ends."""
    return rows.order_by(OrderBy(F(field), descending=is_descending, nulls_last=True), "key")


class PlanTable(Table):
    plan: models.Plan

    def edit_link(self, kind: str, key: str) -> str:
        url = links.page("edit", self.plan, kind, key=key)
        return format_html('<a href="{}" aria-label="Edit {}">Edit</a>', url, key)

    def tasks_link(self, number: int, **query: str) -> str:
        return format_html('<a href="{}">{}</a>', links.page("tasks", self.plan, **query), f"{number:,}")


class Tasks(PlanTable):
    key = Column("Task")
    verdict = Column(order_by=("verdict_order", "key"))
    owner = Column()
    pool = Column()
    pool_slots = numeric("Slots")
    queue = Column()
    max_concurrent = numeric("At once")
    binding_limit = Column("Bound by")
    edit = computed("Edit")

    class Meta:
        order_by = "verdict"
        empty_text = "No tasks here."

    def render_key(self, value: str) -> str:
        return link(links.page("task", self.plan, key=value), value)

    def render_verdict(self, record: models.Task) -> str:
        return format_html(
            "{} {}", badge(record.verdict), badge(record.counted_as) if record.counted_as != record.verdict else ""
        )

    def render_pool(self, value: str) -> str:
        return spaces(value)

    render_queue = render_pool

    def render_edit(self, record: models.Task) -> str:
        return self.edit_link("task", record.key)


class Dags(PlanTable):
    key = Column("DAG")
    blocked_count = computed("State", order_by=("blocked_count", "-key"))
    owner = Column()
    schedule = Column(attrs={"td": {"class": "name"}})
    task_count = numeric("Tasks")
    max_active_runs = numeric("Max active runs")
    max_active_tasks = numeric("Max active tasks")
    edit = computed("Edit")

    class Meta:
        order_by = "-blocked_count"
        empty_text = "No DAGs here."

    def render_key(self, value: str) -> str:
        return link(links.page("dag", self.plan, key=value), value)

    def render_blocked_count(self, record: models.Dag) -> str:
        if record.paused:
            return badge("paused")
        return (
            format_html("{} {}", badge("blocked"), count(record.blocked_count, "task")) if record.blocked_count else ""
        )

    def render_edit(self, record: models.Dag) -> str:
        return self.edit_link("dag", record.key)


class Backfills(PlanTable):
    key = Column("DAG")
    runs = numeric("Runs", orderable=False)
    max_active_runs = numeric("Max active runs", orderable=False)
    edit = computed("Edit")

    class Meta:
        order_by = "key"
        empty_text = "No backfills. Add one to see what it does to your limits before you start it."

    def render_key(self, value: str) -> str:
        return link(links.page("dag", self.plan, key=value), value)

    def render_runs(self, record: models.Backfill) -> str:
        return record.data.get("runs", "not stated")

    def render_max_active_runs(self, record: models.Backfill) -> str:
        return with_defaults("backfill", record.data)["max_active_runs"]

    def render_edit(self, record: models.Backfill) -> str:
        return self.edit_link("backfill", record.key)


class Pools(PlanTable):
    key = Column("Pool", attrs=ONE_LINE)
    pressure = computed("Peak demand", order_by=("pressure", "-key"))
    task_count = numeric("Tasks")
    top_dags = computed("Who draws on it (peak slots)")
    edit = computed("Edit")

    class Meta:
        order_by = "-pressure"
        empty_text = "No pools here."

    def render_key(self, record: models.PoolUse) -> str:
        state = record.status if record.status != "known" else "closed" if record.slots == 0 else ""
        return format_html('<span class="name">{}</span> {}', spaces(record.key), state and badge(state))

    def render_pressure(self, record: models.PoolUse) -> str:
        if record.slots is None:
            size = {"known": "an unlimited pool", "unknown": "a pool of unknown size"}.get(record.status)
            return f"{count(record.demand, 'slot')} of {size}" if size else "The pool does not exist"
        text = f"{number(record.demand)} of {count(record.slots, 'slot')}"
        return format_html("{} {}", gauge(record.demand, record.slots), text)

    def render_task_count(self, record: models.PoolUse) -> str:
        return self.tasks_link(record.task_count, pool=record.key)

    def render_top_dags(self, record: models.PoolUse) -> str:
        dags = [
            format_html("{} {}", link(links.page("dag", self.plan, key=dag_id), dag_id), number(slots))
            for dag_id, slots in record.top_dags
        ]
        if more := record.dag_count - len(dags):
            dags.append(format_html("{}", count(more, "more DAG")))
        if record.blocked_count:
            url = links.page("tasks", self.plan, pool=record.key, verdict="blocked")
            dags.append(
                format_html('<a class="bad" href="{}">{}</a>', url, count(record.blocked_count, "blocked task"))
            )
        return format_html_join(" ", '<span class="chip">{}</span>', zip(dags)) or "Nobody"

    def render_edit(self, record: models.PoolUse) -> str:
        if record.status == "known":
            return self.edit_link("pool", record.key)
        return format_html('<a href="{}">Add</a>', links.add_form(self.plan, "pool", {"name": record.key}))


class Queues(PlanTable):
    queue = Column(attrs={"td": {"class": "name"}})
    status = Column(order_by=("status_order", "queue"))
    executor = Column()
    task_count = numeric("Tasks")
    demand = computed("Peak demand", order_by="demand")
    groups = computed("Read by")

    class Meta:
        order_by = "status"
        empty_text = "No task uses a queue yet."

    def render_queue(self, value: str) -> str:
        return spaces(value)

    def render_status(self, value: str) -> str:
        return badge("needs no worker" if value == "direct" else value)

    def render_task_count(self, record: models.QueueUse) -> str:
        return self.tasks_link(record.task_count, queue=record.queue)

    def render_demand(self, record: models.QueueUse) -> str:
        if not record.slots:
            return number(record.demand) if record.demand else "—"
        share = min(record.share or record.slots, record.slots)
        text = f"{number(record.demand)} of {count(record.slots, 'slot')}"
        shared = f"; {number(share)} when other queues are busy too" if share < min(record.slots, record.demand) else ""
        return format_html("{} {}{}", gauge(record.demand, record.slots), text, shared)

    def render_groups(self, value: list[str]) -> str:
        return names(value) or "—"


class Groups(PlanTable):
    key = Column("Worker group", attrs={"td": {"class": "name"}})
    queues = computed("Reads")
    executor = Column()
    concurrency = numeric("Concurrency")
    max_replicas = numeric("Replicas")
    slots = numeric("Slots", orderable=False)
    edit = computed("Edit")

    class Meta:
        order_by = "key"
        empty_text = "No worker groups. Add one for each set of workers that read the same queues."

    def render_queues(self, record: models.WorkerGroup) -> str:
        if record.queues is None:
            return "every queue" if record.queues_known else badge("unknown")
        return names(record.queues) or "none"

    def render_max_replicas(self, record: models.WorkerGroup) -> str:
        least, most = record.min_replicas, record.max_replicas
        return f"{most:,}" if least == most else f"{least:,} to {most:,}"

    def render_edit(self, record: models.WorkerGroup) -> str:
        return self.edit_link("worker", record.key)


class Alerts(PlanTable):
    resource = Column("Pool or queue", attrs=ONE_LINE)
    state = Column("Age in", order_by=("-state", "resource"))
    warn_after_s = numeric("Warn")
    page_after_s = numeric("Page")
    no_progress = numeric("No start", orderable=False)
    basis = computed("Basis")
    reason = computed(
        "Reasoning", order_by=("-capacity_problem", "-state", "resource"), attrs={"td": {"class": "prose"}}
    )

    class Meta:
        order_by = "reason"
        empty_text = "No thresholds here."

    def order_warn_after_s(self, rows: QuerySet[Any], is_descending: bool) -> tuple[QuerySet[Any], bool]:
        return blanks_last(rows, "warn_after_s", is_descending), True

    def order_page_after_s(self, rows: QuerySet[Any], is_descending: bool) -> tuple[QuerySet[Any], bool]:
        return blanks_last(rows, "page_after_s", is_descending), True

    def render_resource(self, record: models.Alert) -> str:
        kind = resource_kind(record.state)
        url = (
            links.page("alert", self.plan, key=record.key)
            if record.page_after_s
            else links.page("overview", self.plan, **{kind: record.resource})
        )
        return format_html("{} {}", kind, link(url, record.resource))

    def render_warn_after_s(self, value: float | None) -> str:
        return "—" if value is None else exact_span(value)

    render_page_after_s = render_warn_after_s

    def render_no_progress(self, record: models.Alert) -> str:
        return self.render_warn_after_s(record.detail.get("no_progress_after_s"))

    def render_basis(self, record: models.Alert) -> str:
        return record.detail.get("basis", "—")

    def render_reason(self, record: models.Alert) -> str:
        busy = [Window(**own) for own in record.detail.get("windows", ())]
        windows = [f"{window}: page at {exact_span(window.page_after_s)}" for window in busy]
        return format_html("{} {} {}", alert_flags(record.detail), names(windows), record.detail["reason"])


class ObservedWaits(PlanTable):
    resource = Column("Pool or queue", attrs=ONE_LINE)
    state = Column("Wait in")
    samples = numeric("Attempts")
    unserved = numeric("Never got through")
    p50 = numeric("Median")
    p95 = numeric("p95")
    longest = numeric("Longest")

    class Meta:
        order_by = "-p95"

    def render_resource(self, record: models.ObservedWait) -> str:
        kind = resource_kind(record.state)
        return format_html("{} {}", kind, link(links.page("history", self.plan, key=record.key), record.resource))

    def render_samples(self, value: int) -> str:
        return number(value)

    def render_p50(self, value: float) -> str:
        return span(value)

    render_unserved = render_samples
    render_p95 = render_longest = render_p50
