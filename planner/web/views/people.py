"""People, their roles, and API tokens."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.db import IntegrityError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from planner.plan.problems import BadInput
from planner.sources.loose import whole
from planner.store import accounts
from planner.store.models import ApiToken
from planner.store.roles import Role, admin_only, needs, role_of
from planner.web import seen
from planner.web.once import RESULT_HEADER, once
from planner.web.views.base import back_or


def _role_field() -> forms.Field:
    return forms.TypedChoiceField(
        choices=[(role.name, role.name) for role in Role],
        coerce=Role.__getitem__,
        help_text="A viewer reads. An editor changes plans, runs jobs and opens cases. "
        "An admin also manages people and connections, and deletes plans and cases.",
    )


class AccountForm(UserCreationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = self.fields["password2"].help_text = ""
        self.fields["password1"].help_text = "At least 8 characters, and not a common one."


class NewPersonForm(AccountForm):
    role = _role_field()


class PersonForm(forms.Form):
    role = _role_field()
    active = forms.BooleanField(required=False, help_text="Without it, neither their login nor their tokens work.")
    password = forms.CharField(
        label="New password",
        required=False,
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Leave it empty to keep theirs.",
    )


class TokenForm(forms.Form):
    label = forms.CharField(max_length=100, help_text="What will use it, such as “deploy pipeline”.")
    days = forms.IntegerField(
        label="Expires in days", required=False, min_value=1, max_value=3650, help_text="Empty means never."
    )
    read_only = forms.BooleanField(label="Read-only", required=False, help_text="Right for Prometheus.")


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


@needs(Role.viewer)
@never_cache
@once
def tokens(request: HttpRequest) -> HttpResponse:
    user, form = cast(User, request.user), TokenForm(request.POST or None)
    if not form.is_valid():
        made_id = whole(request.GET.get("made"))
        made = user.api_tokens.filter(pk=made_id).first() if made_id else None
        return render(request, "accounts/tokens.html", {"form": form, "made": made})
    # A redirect would need the token to be stored until the next request, so this answer shows it.
    token = accounts.new_token(user, **form.cleaned_data)
    response = render(request, "accounts/tokens.html", {"form": TokenForm(), "token": token})
    response[RESULT_HEADER] = f"{reverse('tokens')}?made={user.api_tokens.latest('pk').pk}"
    return response


@needs(Role.viewer)
@require_POST
@once
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = ApiToken.objects.filter(pk=token_id).first()
    if token is None:
        messages.info(request, "That token had been revoked already.")
    elif token.user == request.user or role_of(request.user) is Role.admin:
        token.delete()
        messages.info(request, f"Revoked {token}.")
    else:
        raise Http404
    return redirect(back_or(request, "tokens"))
