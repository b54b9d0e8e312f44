"""Logging in, the first owner, and API tokens."""

from typing import Any, cast

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from planner.store import accounts
from planner.store.models import ApiToken


class Login(LoginView):
    template_name = "accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(has_owner=accounts.has_owner(), **kwargs)


def setup_notice(site: str) -> str:
    code = accounts.setup_code()
    return f"Create the owner's account at {site}{reverse('setup', args=[code])} (this works once)" if code else ""


@login_not_required
@never_cache
@transaction.atomic
def setup(request: HttpRequest, code: str) -> HttpResponse:
    if not accounts.is_setup_code(code):
        return render(request, "accounts/setup.html", status=404)
    form: UserCreationForm[User] = UserCreationForm(request.POST or None)
    form.fields["username"].help_text = form.fields["password2"].help_text = ""
    form.fields["password1"].help_text = "At least 8 characters, and not a common one."
    if form.is_valid():
        owner = accounts.add_user(form.save(commit=False))
        auth.login(request, owner, "django.contrib.auth.backends.ModelBackend")
        return redirect("plans")
    return render(request, "accounts/setup.html", {"form": form})


class TokenForm(forms.Form):
    label = forms.CharField(max_length=100, help_text="What will use it, such as “deploy pipeline”.")


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form, token = TokenForm(request.POST or None), None
    if form.is_valid():
        form, token = TokenForm(), accounts.new_token(user, form.cleaned_data["label"])
    listed = user.api_tokens.order_by("-created_at")
    return render(request, "accounts/tokens.html", {"form": form, "token": token, "tokens": listed})


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(ApiToken, pk=token_id, user=request.user)
    token.delete()
    messages.info(request, f"Revoked {token}.")
    return redirect("tokens")
