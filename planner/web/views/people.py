"""People and their roles."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import IntegrityError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from planner.plan.problems import BadInput
from planner.store import accounts
from planner.store.roles import admin_only, role_of
from planner.web import seen
from planner.web.forms.people import NewPersonForm, PersonForm
from planner.web.once import once


@admin_only
@once
def people(request: HttpRequest) -> HttpResponse:
    form = NewPersonForm(request.POST or None)
    form.fields["username"].widget.attrs.pop("autofocus")
    if form.is_valid():
        try:
            added = accounts.add_user(form.save(commit=False), form.cleaned_data["role"])
        except IntegrityError:
            form.add_error("username", "Another admin has just added someone with that username.")
        else:
            messages.info(request, f"Added {added}.")
            return redirect("people")
    return render(request, "accounts/people.html", {"form": form, "people": User.objects.order_by("username")})


def _account_facts(user: User) -> list[seen.Fact]:
    return [
        seen.Fact("Role", role_of(user).name),
        seen.Fact("Account", "active" if user.is_active else "deactivated"),
        seen.Fact("Password", "set", user.password),
    ]


@admin_only
@once
def person(request: HttpRequest, user_id: int) -> HttpResponse:
    found = accounts.locked_user(user_id) if request.method == "POST" else get_object_or_404(User, pk=user_id)
    if found is None:
        raise Http404
    form = PersonForm(request.POST or None, initial={"role": role_of(found).name, "active": found.is_active})
    facts = _account_facts(found)
    seen.add_to(form, facts)
    context = {"form": form, "person": found}
    if form.is_valid():
        typed = form.cleaned_data
        try:
            seen.refuse_if_changed(request, facts)
            accounts.change_user(found, typed["role"], typed["active"], typed["password"])
        except seen.Stale as stale:
            return render(request, "accounts/person.html", context | {"conflict": stale}, status=409)
        except BadInput as error:
            form.add_error("role", str(error))
        else:
            messages.info(request, f"Saved {found}.")
            return redirect("plans" if found == request.user else "people")
    return render(request, "accounts/person.html", context)
