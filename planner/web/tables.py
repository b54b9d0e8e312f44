"""The sortable tables. Each is given its `plan` before it is drawn."""

from functools import cached_property

from django.db.models import QuerySet
from django.utils.html import format_html
from django_tables2 import Column, Table

from planner.alerts.model import Window
from planner.plan.parts import Data, with_defaults
from planner.plan.schema import UNLIMITED
from planner.store import models
from planner.web import links
from planner.web.badges import alert_flags, badge
from planner.web.cells import (
    NAME,
    ONE_LINE,
    PROSE,
    blanks_last,
    chips,
    computed,
    demand_of_slots,
    linked_name,
    name_chips,
    numeric,
)
from planner.web.formatting import NO_VALUE, exact_span, number, spaces
from planner.wording import count, resource_kind, span

AlertRows = QuerySet[models.Alert]


class PlanTable(Table):
    plan: models.Plan

    def edit_link(self, kind: str, key: str) -> str:
        url = links.page("edit", self.plan, kind, key=key)
        return format_html('<a href="{}" aria-label="Edit {}">Edit</a>', url, key)

    def tasks_link(self, task_count: int, **query: str) -> str:
        return format_html('<a href="{}">{}</a>', links.page("tasks", self.plan, **query), f"{task_count:,}")


class Tasks(PlanTable):
    key = Column("Task")
    verdict = Column(order_by=("verdict_order", "key"))
    owner = Column()
    pool = Column()
    pool_slots = numeric("Slots")
    queue = Column()
    max_concurrent = numeric("Max at once")
    binding_limit = Column("Limited by")
    edit = computed("Edit")

    class Meta:
        order_by = "verdict"
        empty_text = "No tasks here."

    def render_key(self, value: str) -> str:
        return linked_name(links.page("task", self.plan, key=value), value)

    def render_verdict(self, record: models.Task) -> str:
        if record.counted_as == record.verdict:
            return badge(record.verdict)
        return format_html("{} {}", badge(record.verdict), badge(record.counted_as))

    def render_pool(self, value: str) -> str:
        return spaces(value)

    def render_queue(self, value: str) -> str:
        return spaces(value)

    def render_edit(self, record: models.Task) -> str:
        return self.edit_link("task", record.key)


class Dags(PlanTable):
    key = Column("DAG")
    blocked_count = computed("State", order_by=("blocked_count", "-key"))
    owner = Column()
    schedule = Column(attrs=NAME)
    task_count = numeric("Tasks")
    max_active_runs = numeric("Max active runs")
    max_active_tasks = numeric("Max active tasks")
    edit = computed("Edit")

    class Meta:
        order_by = "-blocked_count"
        empty_text = "No DAGs here."

    def render_key(self, value: str) -> str:
        return linked_name(links.page("dag", self.plan, key=value), value)

    def render_blocked_count(self, record: models.Dag) -> str:
        if record.paused:
            return badge("paused")
        if record.blocked_count:
            return format_html("{} {}", badge("blocked"), count(record.blocked_count, "task"))
        return ""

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
        return linked_name(links.page("dag", self.plan, key=value), value)

    def render_runs(self, record: models.Backfill) -> str:
        return record.data.get("runs", "not set")

    def render_max_active_runs(self, record: models.Backfill) -> str:
        return with_defaults("backfill", record.data)["max_active_runs"]

    def render_edit(self, record: models.Backfill) -> str:
        return self.edit_link("backfill", record.key)


def _pool_size(slots: int) -> str:
    return "unlimited" if slots == UNLIMITED else count(slots, "slot")


class Pools(PlanTable):
    key = Column("Pool", attrs=ONE_LINE)
    pressure = computed("Peak demand", order_by=("pressure", "-key"))
    task_count = numeric("Tasks")
    top_dags = computed("Used by (peak slots)")
    edit = computed("Edit")

    class Meta:
        order_by = "-pressure"
        empty_text = "No pools here."

    def render_key(self, record: models.PoolUse) -> str:
        name = format_html('<span class="name">{}</span>', spaces(record.key))
        if record.status != "known":
            return format_html("{} {}", name, badge(record.status))
        if record.slots == 0:
            return format_html("{} {}", name, badge("closed"))
        return name

    def render_pressure(self, record: models.PoolUse) -> str:
        peak = self._peak_against_size(record)
        policies = self.policies.get(record.key)
        if not policies:
            return peak
        sizes = [f"{_pool_size(policy['slots'])} at {policy['recurrence']}" for policy in policies]
        note = '{}<div class="muted">That is its largest size. It is resized, in UTC: {}</div>'
        return format_html(note, peak, name_chips(sizes))

    @cached_property
    def policies(self) -> dict[str, list[Data]]:
        resized = models.Pool.objects.filter(plan=self.plan, data__has_key="policies")
        return {pool.key: pool.data["policies"] for pool in resized}

    def _peak_against_size(self, record: models.PoolUse) -> str:
        if record.slots is not None:
            return demand_of_slots(record.demand, record.slots)
        if record.status == "known":
            return f"{count(record.demand, 'slot')} of an unlimited pool"
        if record.status == "unknown":
            return f"{count(record.demand, 'slot')} of a pool of unknown size"
        return "The pool does not exist"

    def render_task_count(self, record: models.PoolUse) -> str:
        return self.tasks_link(record.task_count, pool=record.key)

    def render_top_dags(self, record: models.PoolUse) -> str:
        users: list[str] = []
        for dag_id, slots in record.top_dags:
            url = links.page("dag", self.plan, key=dag_id)
            users.append(format_html("{} {}", linked_name(url, dag_id), number(slots)))
        unlisted = record.dag_count - len(record.top_dags)
        if unlisted:
            users.append(count(unlisted, "more DAG"))
        if record.blocked_count:
            url = links.page("tasks", self.plan, pool=record.key, verdict="blocked")
            blocked = count(record.blocked_count, "blocked task")
            users.append(format_html('<a class="bad" href="{}">{}</a>', url, blocked))
        return chips(users) or "No DAG"

    def render_edit(self, record: models.PoolUse) -> str:
        if record.status == "known":
            return self.edit_link("pool", record.key)
        return format_html('<a href="{}">Add</a>', links.add_form(self.plan, "pool", {"name": record.key}))


class Queues(PlanTable):
    queue = Column(attrs=NAME)
    status = Column(order_by=("status_order", "queue"))
    executor = Column()
    task_count = numeric("Tasks")
    demand = computed("Peak demand", order_by=("demand",))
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
            return number(record.demand) if record.demand else NO_VALUE
        cell = demand_of_slots(record.demand, record.slots)
        if record.share and record.share < min(record.slots, record.demand):
            return format_html("{}; {} when other queues are busy too", cell, number(record.share))
        return cell

    def render_groups(self, value: list[str]) -> str:
        return name_chips(value) or NO_VALUE


class Groups(PlanTable):
    key = Column("Worker group", attrs=NAME)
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
        return name_chips(record.queues) or "none"

    def render_max_replicas(self, record: models.WorkerGroup) -> str:
        if record.min_replicas == record.max_replicas:
            return f"{record.max_replicas:,}"
        return f"{record.min_replicas:,} to {record.max_replicas:,}"

    def render_edit(self, record: models.WorkerGroup) -> str:
        return self.edit_link("worker", record.key)


class Alerts(PlanTable):
    resource = Column("Pool or queue", attrs=ONE_LINE)
    state = Column("Waiting in", order_by=("-state", "resource"))
    warn_after_s = numeric("Warn")
    page_after_s = numeric("Page")
    no_progress = numeric("Page if stalled", orderable=False)
    basis = computed("Based on")
    reason = computed("Reasoning", order_by=("-capacity_problem", "-state", "resource"), attrs=PROSE)

    class Meta:
        order_by = "reason"
        empty_text = "No thresholds here."

    def order_warn_after_s(self, rows: AlertRows, is_descending: bool) -> tuple[AlertRows, bool]:
        return blanks_last(rows, "warn_after_s", is_descending), True

    def order_page_after_s(self, rows: AlertRows, is_descending: bool) -> tuple[AlertRows, bool]:
        return blanks_last(rows, "page_after_s", is_descending), True

    def render_resource(self, record: models.Alert) -> str:
        kind = resource_kind(record.state)
        if record.page_after_s:
            url = links.page("alert", self.plan, key=record.key)
        else:  # It has no threshold, and its findings say why.
            url = links.page("overview", self.plan, **{kind: record.resource})
        return format_html("{} {}", kind, linked_name(url, record.resource))

    def render_warn_after_s(self, value: float | None) -> str:
        return exact_span(value)

    def render_page_after_s(self, value: float | None) -> str:
        return exact_span(value)

    def render_no_progress(self, record: models.Alert) -> str:
        return exact_span(record.detail.get("no_progress_after_s"))

    def render_basis(self, record: models.Alert) -> str:
        return record.detail.get("basis", NO_VALUE)

    def render_reason(self, record: models.Alert) -> str:
        busy = [Window(**stored) for stored in record.detail.get("windows", ())]
        windows = [f"{window}: page at {exact_span(window.page_after_s)}" for window in busy]
        return format_html("{} {} {}", alert_flags(record.detail), name_chips(windows), record.detail["reason"])


class ObservedWaits(PlanTable):
    resource = Column("Pool or queue", attrs=ONE_LINE)
    state = Column("Waiting in")
    samples = numeric("Attempts")
    unserved = numeric("Never got through")
    p50 = numeric("Median")
    p95 = numeric("p95")
    longest = numeric("Longest")

    class Meta:
        order_by = "-p95"

    def render_resource(self, record: models.ObservedWait) -> str:
        kind = resource_kind(record.state)
        url = links.page("history", self.plan, key=record.key)
        return format_html("{} {}", kind, linked_name(url, record.resource))

    def render_samples(self, value: int) -> str:
        return number(value)

    def render_unserved(self, value: int) -> str:
        return number(value)

    def render_p50(self, value: float) -> str:
        return span(value)

    def render_p95(self, value: float) -> str:
        return span(value)

    def render_longest(self, value: float) -> str:
        return span(value)
