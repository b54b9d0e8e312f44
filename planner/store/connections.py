"""A plan's connection to a live Airflow."""

import base64
import hashlib
import json
import os
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction

from planner.sources.airflow.client import AirflowError, Client, Credentials, check_url, connect
from planner.store import models
from planner.store.data_dir import secret
from planner.store.plans import Missing


def _cipher() -> Fernet:
    key = os.environ.get("SLOTWISE_CREDENTIALS_KEY") or secret("credentials-key")
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))


def connection_of(plan: models.Plan) -> models.Connection:
    if found := models.Connection.objects.filter(plan=plan).first():
        return found
    raise Missing("This plan has no connection to Airflow.")


@transaction.atomic
def set_connection(
    plan: models.Plan, url: str, token: str, username: str, password: str, **options: Any
) -> models.Connection:
    """Blank credentials keep the stored ones, unless the address has changed."""
    url, credentials = check_url(url), Credentials(token, username, password)
    connection = models.Connection.objects.filter(plan=plan).first() or models.Connection(plan=plan)
    if url != connection.url:
        connection.url, connection.credentials, connection.history_until, connection.error = url, "", None, ""
        connection.polled_at, connection.poll_error = None, ""
    if credentials != Credentials():
        connection.credentials = _cipher().encrypt(json.dumps([url, asdict(credentials)]).encode()).decode()
    for name, value in options.items():
        setattr(connection, name, value)
    connection.save()
    return connection


def public(connection: models.Connection) -> dict[str, Any]:
    return {field: getattr(connection, field) for field in ("url", "sync_every", "poll")}


def opened(connection: models.Connection) -> AbstractContextManager[Client]:
    if not connection.credentials:
        return connect(connection.url, Credentials())
    try:
        url, credentials = json.loads(_cipher().decrypt(connection.credentials))
    except InvalidToken:
        raise AirflowError("The credentials were encrypted with another key. Enter them again.") from None
    return connect(url, Credentials(**credentials))
