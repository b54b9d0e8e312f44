"""A plan's connection to a live Airflow."""

import base64
import hashlib
import json
import os
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from planner.plan.problems import BadInput
from planner.sources.airflow.client import SYNC, AirflowError, Client, Credentials, Patience, check_url, connect
from planner.store import models
from planner.store.data_dir import secret
from planner.store.models.connections import MissedWait
from planner.store.plans import Missing, locked


def _cipher() -> Fernet:
    key = os.environ.get("SLOTWISE_CREDENTIALS_KEY") or secret("credentials-key")
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))


def _decrypted(connection: models.Connection) -> tuple[str, Credentials]:
    """The credentials, and the address that they were saved for."""
    if not connection.credentials:
        return connection.url, Credentials()
    try:
        url, credentials = json.loads(_cipher().decrypt(connection.credentials))
    except InvalidToken:
        raise AirflowError("The credentials were encrypted with another key. Enter them again.") from None
    return url, Credentials(**credentials)


def connection_of(plan: models.Plan) -> models.Connection:
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None:
        raise Missing("This plan has no connection to Airflow.")
    return connection


def set_connection(
    plan: models.Plan,
    url: str,
    token: str,
    username: str,
    password: str,
    forget_credentials: bool = False,
    **options: Any,
) -> models.Connection:
    """Each credential that is blank keeps the stored one, unless the address has changed."""
    url = check_url(url)
    given = Credentials(token.strip(), username, password)
    with locked(plan):
        connection = models.Connection.objects.select_for_update().filter(plan=plan).first()
        connection = connection or models.Connection(plan=plan)
        if url != connection.url:
            _change_address(connection, url)
        if forget_credentials:
            connection.credentials = ""
        if given != Credentials():
            credentials = _completed(given, connection)
            connection.credentials = _cipher().encrypt(json.dumps([url, asdict(credentials)]).encode()).decode()
        for name, value in options.items():
            setattr(connection, name, value)
        connection.save()
    return connection


def _change_address(connection: models.Connection, url: str) -> None:
    """Nothing that is known of one Airflow holds for another."""
    connection.url = url
    connection.credentials = ""
    connection.history_until = None
    connection.error = ""
    connection.polled_at = None
    connection.poll_error = ""
    for table in (models.Waiting, MissedWait, models.Gauge):
        table.objects.filter(plan=connection.plan).delete()


def _stored_credentials(connection: models.Connection) -> Credentials:
    """Blank if they cannot be decrypted, or were saved for another address."""
    try:
        saved_for, stored = _decrypted(connection)
    except AirflowError:
        return Credentials()
    return stored if saved_for == connection.url else Credentials()


def _completed(given: Credentials, connection: models.Connection) -> Credentials:
    stored = _stored_credentials(connection)
    whole = Credentials(
        given.token or stored.token, given.username or stored.username, given.password or stored.password
    )
    if given.password and not whole.username:
        raise BadInput.because("Give the user name too. None is stored for this address.", ("username",))
    if given.username and not whole.password:
        raise BadInput.because("Give the password too. None is stored for this address.", ("password",))
    return whole


def public(connection: models.Connection) -> dict[str, Any]:
    """The options that may be shown, as a form or a request would state them."""
    return {"url": connection.url, "sync_every": connection.sync_every, "poll": connection.poll}


def opened(connection: models.Connection, patience: Patience = SYNC) -> AbstractContextManager[Client]:
    url, credentials = _decrypted(connection)
    return connect(url, credentials, patience=patience)
