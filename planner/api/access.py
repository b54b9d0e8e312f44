"""Who is asking, whether they may, and how often."""

from typing import Any

from django.conf import settings
from huey.contrib.djhuey import HUEY
from huey.exceptions import RateLimitExceeded
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from planner.store import roles
from planner.store.accounts import find_token
from planner.store.models import ApiToken


class HashedTokenAuthentication(TokenAuthentication):
    def authenticate(self, request: Request) -> Any:
        # Prometheus says Bearer unless it is told otherwise.
        self.keyword = "Bearer" if request.headers.get("Authorization", "").startswith("Bearer ") else "Token"
        return super().authenticate(request)

    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        token = find_token(key)
        if token is None:
            raise AuthenticationFailed("This token is not valid.")
        if token.has_expired:
            raise AuthenticationFailed(f"This token expired on {token.expires_at:%Y-%m-%d}.")
        return token.user, token


class HasRole(IsAuthenticated):
    def has_permission(self, request: Request, view: Any) -> bool:
        if is_known := super().has_permission(request, view):
            token = request.auth if isinstance(request.auth, ApiToken) else None
            roles.check(request.user, request.method, getattr(view, str(request.method).lower(), None), token)
        return is_known


class SharedThrottle(BaseThrottle):
    """The count is in the queue's storage: all processes share that, and no import holds it locked."""

    def allow_request(self, request: Request, view: Any) -> bool:
        try:
            HUEY.rate_limit(f"api.{request.user.pk}", settings.API_RATE, 60).acquire()
        except RateLimitExceeded as error:
            raise Throttled(error.delay, f"The limit is {settings.API_RATE:,} requests a minute.") from None
        return True
