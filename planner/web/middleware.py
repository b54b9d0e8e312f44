from collections.abc import Callable

from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin

from planner.store import roles


class Roles(MiddlewareMixin):
    """Every page that needs a login needs a role too. The API checks its own requests."""

    def process_view(self, request: HttpRequest, view: Callable[..., object], *_: object) -> None:
        if getattr(view, "login_required", True):
            roles.check(request.user, request.method, view)
