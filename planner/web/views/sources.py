"""Where a plan comes from: importing files, and syncing from Airflow."""

import io
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect
from pydantic_core import to_json

from planner.layers.readings import PASTED
from planner.plan.parts import with_defaults
from planner.plan.problems import BadInput, Problem
from planner.rules.headlines import of_reviews
from planner.sources.files import Files, Upload, read_files
from planner.sources.intake import Intake
from planner.sources.loose import whole
from planner.store import connections, edits, headlines, jobs, models, plans, sources, syncing
from planner.web import links
from planner.web.diffs import CHANGES_PER_PAGE
from planner.web.forms.plans import ImportForm
from planner.web.once import do_once, once
from planner.web.views.base import page_of, plan_view, saved, show
from planner.web.views.editing import Question, confirm
from planner.web.views.plans import attachment


def import_files(request: HttpRequest) -> HttpResponse:
    posted = request.method == "POST"
    form = ImportForm(request.POST, request.FILES) if posted else ImportForm(initial={"plan": request.GET.get("plan")})
    context: dict[str, Any] = {"form": form, "plans": models.Plan.objects.values_list("name", flat=True)[:200]}
    if form.is_valid():
        try:
            files = _read(request, form)
            if "confirm" not in request.POST:
                context |= _preview(request, _import(request, form, files, dry_run=True))
            else:
                return do_once(request, lambda: _imported(request, _import(request, form, files, dry_run=False)))
        except BadInput as error:
            context["problems"] = error.problems
        except edits.Conflict as conflict:
            context["problems"] = [Problem(f"{conflict} Preview it again.")]
    return render(
        request, "plans/import_result.html" if "HX-Request" in request.headers else "plans/import.html", context
    )


def _read(request: HttpRequest, form: ImportForm) -> Files:
    uploads = [Upload(str(file.name), file.file) for file in request.FILES.getlist("file") if file.file]
    if form.cleaned_data["text"].strip():
        uploads.append(Upload(PASTED, io.BytesIO(form.cleaned_data["text"].encode())))
    if not uploads:
        raise BadInput.because("Choose files, or paste one.")
    return read_files(uploads)


def _import(request: HttpRequest, form: ImportForm, files: Files, dry_run: bool) -> sources.Imported:
    stated = form.cleaned_data
    name = stated["plan"] or files.plan_name
    if not name:
        raise BadInput.because("Say which plan this is for. A new name makes a new plan.")
    plan = plans.named(with_defaults("settings", {"name": name})["name"])
    edit = edits.Edit(plan, request.user.get_username(), stated["base"], dry_run)
    return sources.import_sources(edit, Intake(files, version=stated["airflow_version"] or None))


def _preview(request: HttpRequest, imported: sources.Imported) -> dict[str, Any]:
    outcome = imported.outcome
    return {
        "outcome": outcome,
        "sources": imported.sources,
        "summary": of_reviews([outcome.review]).given(headlines.gap_after(outcome)).text,
        "page": Paginator(outcome.changes, CHANGES_PER_PAGE).get_page(request.POST.get("page")),
    }


def _imported(request: HttpRequest, imported: sources.Imported) -> HttpResponse:
    outcome = imported.outcome
    done = saved(request, outcome, links.page("overview", outcome.plan), "Imported. The plan did not change.")
    return HttpResponseClientRedirect(done["Location"]) if "HX-Request" in request.headers else done


@plan_view
def source_list(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    jobs.fail_silent_jobs()
    listed = sources.listed(plan)
    return show(
        request,
        plan,
        "sources",
        sources=listed,
        unknowns=sum(len(source.unknown) for source in listed),
        connection=models.Connection.objects.filter(plan=plan).first(),
        error=syncing.failure(plan),
        jobs=plan.jobs.filter(kind="sync").defer("result")[:5],
    )


@plan_view
def airflow_pools(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    pools = sources.pools_for_airflow(plan)
    # Airflow opens the file in the machine's own encoding, so only ASCII is safe.
    return attachment(
        HttpResponse(to_json(pools, indent=2, ensure_ascii=True), "application/json"), plan, "-pools.json"
    )


def start_sync(request: HttpRequest, plan: models.Plan, dry_run: bool) -> HttpResponse:
    connections.connection_of(plan)
    arguments = syncing.arguments(dry_run, whole(request.POST.get("allow_removals")) or 0)
    job = jobs.start(plan, "sync", arguments, request.user.get_username())
    return redirect(links.page("job", plan, job.pk))


@require_POST
@plan_view
def sync(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    return start_sync(request, plan, dry_run="preview" in request.POST)


def sync_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    return {"page": page_of(request, syncing.changes_of(job), CHANGES_PER_PAGE)}


@once
@plan_view
def forget(request: HttpRequest, plan: models.Plan, source_id: int) -> HttpResponse:
    asked = Question(f"Forget {sources.source_of(plan, source_id)}?", button="Forget", tab="sources")
    return confirm(request, plan, lambda edit: sources.forget(edit, source_id), links.page("sources", plan), asked)
