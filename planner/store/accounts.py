"""People, the first owner, and API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from planner.plan.problems import BadInput
from planner.store.data_dir import data_dir, secret
from planner.store.models import ApiToken
from planner.store.roles import Role, give_role

SETUP_FILE = "setup-code"


def has_owner() -> bool:
    return User.objects.filter(is_superuser=True).exists()


def setup_code() -> str | None:
    """The secret in the one-time link, for as long as there is no owner."""
    return None if has_owner() else secret(SETUP_FILE)


def is_setup_code(code: str) -> bool:
    expected = setup_code()
    return expected is not None and secrets.compare_digest(code.encode(), expected.encode())


@transaction.atomic
def add_user(user: User, role: Role = Role.viewer) -> User:
    """Save a new user, who is the owner if there is none."""
    if not has_owner():
        role = Role.admin
        (data_dir() / SETUP_FILE).unlink(missing_ok=True)
    give_role(user, role)
    user.save()
    return user


def locked_user(user_id: int) -> User | None:
    """The user as stored now, held until the transaction ends."""
    # `change_user` locks the admins. Taking them here, in the same order, keeps two admins from deadlocking.
    wanted = Q(pk=user_id) | Q(is_superuser=True, is_active=True)
    users = User.objects.select_for_update().filter(wanted).order_by("pk")
    return next((user for user in users if user.pk == user_id), None)


@transaction.atomic
def change_user(user: User, role: Role, active: bool, password: str) -> None:
    admins = User.objects.select_for_update().filter(is_superuser=True, is_active=True).order_by("pk")
    if list(admins) == [user] and not (active and role is Role.admin):
        raise BadInput.because("This is the only admin. Make another first.")
    give_role(user, role)
    user.is_active = active
    if password:
        user.set_password(password)
    user.save()


def _digest(token: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def new_token(user: User, label: str, read_only: bool = False, days: int | None = None) -> str:
    token = "slotwise_" + secrets.token_hex(24)
    expires_at = timezone.now() + timedelta(days=days) if days else None
    user.api_tokens.create(
        label=label, digest=_digest(token), ending=token[-4:], read_only=read_only, expires_at=expires_at
    )
    return token


def find_token(token: str) -> ApiToken | None:
    return ApiToken.objects.select_related("user").filter(digest=_digest(token), user__is_active=True).first()
