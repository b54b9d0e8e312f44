"""People, their roles, and API tokens."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from planner.plan.problems import BadInput
from planner.store import accounts
from planner.store.models import ApiToken
from planner.store.roles import Role, admin_only, needs, role_of
from planner.web.views.base import back_or


def _role_field() -> forms.Field:
    return forms.TypedChoiceField(
        choices=[(role.name, role.name) for role in Role],
        coerce=Role.__getitem__,
        help_text="A viewer reads. An editor changes plans, runs jobs and opens cases. "
        "An admin also manages people and connections, and deletes plans.",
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
def people(request: HttpRequest) -> HttpResponse:
    form = NewPersonForm(request.POST or None)
    form.fields["username"].widget.attrs.pop("autofocus")
    if form.is_valid():
        messages.info(request, f"Added {accounts.add_user(form.save(commit=False), form.cleaned_data['role'])}.")
        return redirect("people")
    return render(request, "accounts/people.html", {"form": form, "people": User.objects.order_by("username")})


@admin_only
def person(request: HttpRequest, user_id: int) -> HttpResponse:
    found = get_object_or_404(User, pk=user_id)
    form = PersonForm(request.POST or None, initial={"role": role_of(found).name, "active": found.is_active})
    if form.is_valid():
        try:
            accounts.change_user(found, **form.cleaned_data)
        except BadInput as error:
            form.add_error("role", str(error))
        else:
            messages.info(request, f"Saved {found}.")
            return redirect("plans" if found == request.user else "people")
    return render(request, "accounts/person.html", {"form": form, "person": found})


@needs(Role.viewer)
@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    form, token = TokenForm(request.POST or None), None
    if form.is_valid():
        form, token = TokenForm(), accounts.new_token(cast(User, request.user), **form.cleaned_data)
    return render(request, "accounts/tokens.html", {"form": form, "token": token})


@needs(Role.viewer)
@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    own = {} if role_of(request.user) is Role.admin else {"user": request.user}
    token = get_object_or_404(ApiToken, pk=token_id, **own)
    token.delete()
    messages.info(request, f"Revoked {token}.")
    return redirect(back_or(request, "tokens"))
