"""Who may do what. Pages and the API both ask here."""

from enum import IntEnum
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from planner.store.models import ApiToken

READING = ("GET", "HEAD", "OPTIONS")


class Role(IntEnum):
    """Kept in Django's own two flags, so that `createsuperuser` makes an admin."""

    viewer = 0
    editor = 1
    admin = 2


def role_of(user: Any) -> Role:
    if user.is_superuser:
        return Role.admin
    if user.is_staff:
        return Role.editor
    return Role.viewer


def give_role(user: User, role: Role) -> None:
    user.is_staff = role >= Role.editor
    user.is_superuser = role >= Role.admin


def needs(role: Role, *, to_read: Role = Role.viewer) -> Any:
    """Mark a view. Without a mark, a viewer may read and an editor may change."""

    def mark(view: Any) -> Any:
        view.roles = to_read, role
        return view

    return mark


admin_only = needs(Role.admin, to_read=Role.admin)


def check(user: Any, method: str | None, view: Any, token: ApiToken | None = None) -> None:
    to_read, to_change = getattr(view, "roles", (Role.viewer, Role.editor))
    needed = to_read if method in READING else to_change
    if role_of(user) < needed:
        raise PermissionDenied(f"This needs the {needed.name} role, and yours is {role_of(user).name}.")
    if token and token.read_only and needed > Role.viewer:
        raise PermissionDenied("This token is read-only.")
