"""The first owner, and API tokens."""

import hashlib
import secrets
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from planner.store.data_dir import data_dir, secret
from planner.store.models import ApiToken

SETUP_FILE = "setup-code"


def has_owner() -> bool:
    return User.objects.filter(is_superuser=True).exists()


def is_admin(user: Any) -> bool:
    return user.is_superuser


def setup_code() -> str | None:
    """The secret in the one-time link, for as long as there is no owner."""
    return None if has_owner() else secret(SETUP_FILE)


def is_setup_code(code: str) -> bool:
    expected = setup_code()
    return expected is not None and secrets.compare_digest(code.encode(), expected.encode())


@transaction.atomic
def add_user(user: User) -> User:
    """Save a new user, who is the owner if there is none."""
    if not has_owner():
        user.is_superuser = user.is_staff = True
        (data_dir() / SETUP_FILE).unlink(missing_ok=True)
    user.save()
    return user


def _digest(token: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def new_token(user: User, label: str) -> str:
    token = "slotwise_" + secrets.token_hex(24)
    ApiToken.objects.create(user=user, label=label, digest=_digest(token), ending=token[-4:])
    return token


def find_token(token: str) -> ApiToken | None:
    return ApiToken.objects.select_related("user").filter(digest=_digest(token), user__is_active=True).first()
