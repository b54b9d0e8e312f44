"""Logging in, changing one's password, and the first owner."""

from typing import Any, cast

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from planner.store import accounts
from planner.store.roles import Role, needs
from planner.web.forms.people import AccountForm
from planner.web.once import once


class Login(LoginView):
    template_name = "accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(has_owner=accounts.has_owner(), **kwargs)


@needs(Role.viewer)
@once
def change_password(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        # Django's form saves the whole user, which would undo what an admin has changed since this request began.
        cast(User, request.user).refresh_from_db(from_queryset=User.objects.select_for_update())
    view = PasswordChangeView.as_view(template_name="accounts/password.html", success_url=reverse("plans"))
    return cast(HttpResponse, view(request))


def setup_notice(site: str) -> str:
    code = accounts.setup_code()
    if not code:
        return ""
    return f"Create the owner's account at {site}{reverse('setup', args=[code])} (this works once)"


@login_not_required
@never_cache
@once
def setup(request: HttpRequest, code: str) -> HttpResponse:
    if not accounts.is_setup_code(code):
        return render(request, "accounts/setup.html", status=404)
    form = AccountForm(request.POST or None)
    if form.is_valid():
        owner = accounts.add_user(form.save(commit=False))
        auth.login(request, owner, "django.contrib.auth.backends.ModelBackend")
        return redirect("plans")
    return render(request, "accounts/setup.html", {"form": form})
