"""Filters that the pages and the API share."""

from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet

from planner.rules.finding import SEVERITIES, VERDICTS
from planner.rules.review import RULES
from planner.store import models

TASK_COLUMNS = {"dag": "dag_id", "owner": "owner", "pool": "pool", "queue": "queue"}


def one_of(values: Any, label: str, **options: Any) -> filters.ChoiceFilter:
    choices = [(value, value) for value in values]
    return filters.ChoiceFilter(choices=choices, label=label, empty_label="Any", **options)


def exactly(label: str, **options: Any) -> filters.CharFilter:
    widget = forms.TextInput({"list": f"known-{label.split()[0]}", "autocomplete": "off"})
    return filters.CharFilter(label=label, strip=False, widget=widget, **options)


def search() -> filters.CharFilter:
    # SQLite fails on a pattern of more than 50,000 bytes, and no name comes near this length.
    return filters.CharFilter(field_name="key", lookup_expr="icontains", label="Name contains", max_length=2000)


class PlanFilter(filters.FilterSet):
    name = exactly("Name")


class PartFilter(filters.FilterSet):
    q = search()


class DagFilter(PartFilter):
    owner = exactly("Owner")


class TaskFilter(PartFilter):
    verdict = one_of(VERDICTS, "Verdict", method="by_verdict")
    dag = exactly("DAG", field_name="dag_id")
    owner = exactly("Owner")
    pool = exactly("Pool")
    queue = exactly("Queue")
    counted_as = one_of((*VERDICTS, "waived", "paused"), "Counted as")
    finding = exactly("Finding", field_name="links__finding__key")

    def by_verdict(self, tasks: QuerySet[Any], name: str, verdict: Any) -> QuerySet[Any]:
        return tasks.filter(verdict_order=VERDICTS.index(verdict))


class FindingFilter(filters.FilterSet):
    severity = one_of(SEVERITIES, "Severity")
    rule = one_of(RULES, "Rule")
    dag = exactly("DAG")
    owner = exactly("Owner")
    pool = exactly("Pool")
    queue = exactly("Queue")

    def task_conditions(self) -> dict[str, str]:
        chosen = self.form.cleaned_data
        return {f"task__{column}": chosen[name] for name, column in TASK_COLUMNS.items() if chosen.get(name)}

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        """The conditions on tasks must all hold for one and the same task."""
        chosen = self.form.cleaned_data
        found = queryset.filter(**{name: chosen[name] for name in ("severity", "rule") if chosen.get(name)})
        conditions = self.task_conditions()
        if not conditions:
            return found
        links = models.FindingTask.objects.filter(task__plan__in=queryset.values("plan")[:1], **conditions)
        matching = Q(id__in=links.values("finding"))
        if not (chosen.get("dag") or chosen.get("owner")):  # What a pool or queue causes belongs to it too.
            matching |= Q(caused_by__in=queryset.filter(matching).values("key"))
        return found.filter(matching)


class AlertFilter(filters.FilterSet):
    state = one_of(("scheduled", "queued"), "Waiting in")
    resource = exactly("Pool or queue")
