"""API tokens."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from planner.sources.loose import whole
from planner.store import accounts
from planner.store.models import ApiToken
from planner.store.roles import Role, needs, role_of
from planner.web.forms.people import TokenForm
from planner.web.once import RESULT_HEADER, once
from planner.web.views.base import back_or


@needs(Role.viewer)
@never_cache
@once
def tokens(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = TokenForm(request.POST or None)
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
