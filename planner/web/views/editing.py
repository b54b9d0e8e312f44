"""Adding, changing and deleting the parts of a plan, and restoring a revision."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from operator import itemgetter

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from pydantic_core import from_json

from planner.plan.parts import KINDS, Data, change_json, describe
from planner.plan.problems import BadInput
from planner.serializing import as_json
from planner.store import models
from planner.store.edits import Conflict, Edit, Outcome
from planner.store.override_effects import threshold_changes
from planner.store.plans import Missing, stored_part
from planner.web import links, seen
from planner.web.forms.parts import PartForm, RevisionForm
from planner.web.once import once
from planner.web.views.base import back_or, plan_view, saved, show


@dataclass
class Question:
    """What a confirmation page asks."""

    title: str
    button: str
    tab: str
    is_dangerous: bool = False


@once
@plan_view
def add_part(request: HttpRequest, plan: models.Plan, kind: str) -> HttpResponse:
    if kind not in KINDS:
        raise Http404
    return _part_form(request, plan, kind, None, _prefilled(request))


@once
@plan_view
def edit_part(request: HttpRequest, plan: models.Plan, kind: str) -> HttpResponse:
    if kind not in links.HOMES:
        raise Http404
    key = request.GET.get("key", "") if kind in KINDS else ""
    try:
        current = stored_part(plan, kind, key)
    except Missing:
        if request.method != "POST":
            raise
        current = {}  # It has gone since the form was opened. Saving says so, and keeps what was typed.
    return _part_form(request, plan, kind, key, current)


def _prefilled(request: HttpRequest) -> Data:
    try:
        return dict(from_json(request.GET.get("values", "{}")))
    except (ValueError, TypeError):
        return {}


def _part_form(request: HttpRequest, plan: models.Plan, kind: str, key: str | None, data: Data) -> HttpResponse:
    """With no `key`, the form adds a part."""
    form = PartForm(request.POST or None, plan, kind, data, adding=key is None)
    conflict: Exception | None = None
    preview: dict[str, object] = {}
    if form.is_valid():
        part = form.typed(keep_untouched=key is not None)
        dag_id = ""
        if kind == "task":  # Only the form that adds a task asks for its DAG.
            dag_id = part.pop("dag_id") if key is None else _dag_in(key)
        edit = Edit(plan, request.user.get_username(), form.cleaned_data["base"])
        try:
            with form.catching():
                if kind == "alert_override":
                    dry_run = replace(edit, dry_run=True).put(kind, key, lambda _: part)
                    preview = _unseen_thresholds(request, dry_run)
                if not preview:
                    outcome = edit.put(kind, key, lambda _: part, dag_id)
                    return saved(request, outcome, _after_saving(request, outcome, kind, key, dag_id))
        except (Conflict, Missing) as error:
            conflict = error
    return show(
        request,
        plan,
        "settings" if kind == "settings" else links.HOMES[kind],
        "part_form",
        form=form,
        kind=kind,
        key=key,
        title=_title(kind, key),
        conflict=conflict,
        cancel=back_or(request, links.page(links.HOMES[kind], plan)),
        **preview,
    )


def _dag_in(key: str) -> str:
    """From the key of a DAG or of a task."""
    return key.partition("/")[0]


def _title(kind: str, key: str | None) -> str:
    if key is not None:
        return f"Edit {describe((kind, key))}"
    label = KINDS[kind].label
    return f"Add an {label}" if label[0] in "aeiou" else f"Add a {label}"


def _unseen_thresholds(request: HttpRequest, preview: Outcome) -> dict[str, object]:
    """What an override would do, unless the page that sent it showed just that."""
    changes = threshold_changes(preview)
    levels = [change.after and asdict(change.after) for change in changes]
    previewed = seen.seal([seen.Fact("Thresholds", "", levels)])
    if not changes or request.POST.get("previewed") == previewed:
        return {}
    return {"threshold_changes": changes, "previewed": previewed}


def _after_saving(request: HttpRequest, outcome: Outcome, kind: str, old_key: str | None, dag_id: str) -> str:
    assert outcome.part
    if "another" in request.POST:
        return links.add_form(outcome.plan, kind, {"dag_id": dag_id} if dag_id else {})
    new_key, _ = outcome.part
    listing = _page_listing(outcome.plan, kind, new_key)
    if old_key is not None and old_key != new_key:
        return listing  # The page that a renamed part came from may no longer exist.
    return back_or(request, listing)


def _page_listing(plan: models.Plan, kind: str, key: str) -> str:
    if kind in ("dag", "task"):
        return links.page("dag", plan, key=_dag_in(key))
    return links.page(links.HOMES[kind], plan)


@once
@plan_view
def delete_part(request: HttpRequest, plan: models.Plan, kind: str) -> HttpResponse:
    if kind not in KINDS:
        raise Http404
    key = request.GET.get("key", "")
    stored_part(plan, kind, key)  # Raises Missing if there is no such part.
    home = _page_listing(plan, kind, key) if kind == "task" else links.page(links.HOMES[kind], plan)
    question = Question(f"Delete {describe((kind, key))}?", button="Delete", tab=links.HOMES[kind], is_dangerous=True)
    return confirm(request, plan, lambda edit: edit.remove((kind, key)), home, question)


@once
@plan_view
def restore(request: HttpRequest, plan: models.Plan, number: int) -> HttpResponse:
    question = Question(f"Restore revision {number}?", button="Restore", tab="revisions")
    return confirm(request, plan, lambda edit: edit.restore(number), links.page("revisions", plan), question)


def confirm(
    request: HttpRequest,
    plan: models.Plan,
    change: Callable[[Edit], Outcome],
    home: str,
    question: Question,
) -> HttpResponse:
    """Show what a change would do and, once that is confirmed, make it."""
    author = request.user.get_username()
    form = RevisionForm(request.POST or None)
    context: dict[str, object] = {}
    try:
        if form.is_valid():
            try:
                # Making the change and undoing it if it differs from the preview reviews the plan only once.
                with transaction.atomic():
                    outcome = change(Edit(plan, author, form.cleaned_data["base"]))
                    seen.refuse_if_changed(request, _preview_facts(outcome))
                return saved(request, outcome, home)
            except (Conflict, seen.Stale) as conflict:
                context["conflict"] = conflict
                plan.refresh_from_db()
        preview = change(Edit(plan, author, dry_run=True))
        context["outcome"] = preview
        context["seen"] = seen.seal(_preview_facts(preview))
        context["threshold_changes"] = threshold_changes(preview)
    except BadInput as error:
        context["problems"] = error.problems
    return show(request, plan, question.tab, "confirm", cancel=home, question=question, **context)


def _preview_facts(outcome: Outcome) -> list[seen.Fact]:
    changes = sorted(map(change_json, outcome.changes), key=itemgetter("kind", "key"))
    facts = [seen.Fact("Changes to the plan", f"{len(changes):,}", changes)]
    for name, verb in (("added", "appear"), ("cleared", "clear"), ("changed", "change")):
        effect = as_json(outcome.effects)[name]
        findings = sorted(effect["findings"], key=itemgetter("rule", "resource", "message"))
        facts.append(seen.Fact(f"Findings that would {verb}", f"{effect['count']:,}", findings))
    return facts
