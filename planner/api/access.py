"""Who is asking, whether they may, and how often."""

import logging
import time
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
from planner.store.outages import outage_of

log = logging.getLogger(__name__)
SECONDS_UNCOUNTED = 10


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
        if not super().has_permission(request, view):
            return False
        token = request.auth if isinstance(request.auth, ApiToken) else None
        handler = getattr(view, str(request.method).lower(), None)
        roles.check(request.user, request.method, handler, token)
        return True


class SharedThrottle(BaseThrottle):
    """The count is in the queue's storage: all processes share that, and no import holds it locked.

    While that cannot be written to, requests go uncounted, so that plans can be read and Prometheus can scrape.
    """

    uncounted_until = 0.0

    def allow_request(self, request: Request, view: Any) -> bool:
        if time.monotonic() < SharedThrottle.uncounted_until:
            return True
        try:
            HUEY.rate_limit(f"api.{request.user.pk}", settings.API_RATE, 60).acquire()
        except RateLimitExceeded as error:
            raise Throttled(error.delay, f"The limit is {settings.API_RATE:,} requests a minute.") from None
        except Exception as error:
            if outage_of(error) is None:
                raise
            log.warning("API requests are not counted for %s seconds: %s", SECONDS_UNCOUNTED, error)
            SharedThrottle.uncounted_until = time.monotonic() + SECONDS_UNCOUNTED
        return True
