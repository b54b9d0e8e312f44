"""The commands that need the database."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

import click
import django
import psycopg
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import execute_from_command_line
from django.db import DatabaseError
from waitress.server import create_server

from planner.plan.problems import BadInput
from planner.plan.read import read_plan
from planner.plan.text import unusable_text
from planner.store.data_dir import configured_data_dir
from planner.store.outages import causes, outage_of

LARGEST_UPLOAD = 2 * 2**30
EVERY_ADDRESS = ("0.0.0.0", "::")


def _place() -> str:
    """Never the URL itself, which may hold a password."""
    return "DATABASE_URL" if os.environ.get("DATABASE_URL") else f"SLOTWISE_DATA_DIR ({configured_data_dir()})"


@contextmanager
def explaining_outages() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if outage := outage_of(error):
            said = str(next(causes(error))).partition("\n")[0]
            raise BadInput.because(f"Cannot use the data in {_place()}. {outage.cause}: {said}") from None
        raise


def start_django(migrating: bool = True) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "planner.site.settings"
    try:
        with explaining_outages():
            django.setup()
            from planner.store.database import migrate

            if migrating:
                migrate()
    except (OSError, ValueError, DatabaseError, sqlite3.Error, psycopg.Error, ImproperlyConfigured) as error:
        raise BadInput.because(f"Cannot start on the data in {_place()}: {error}") from None


@explaining_outages()
def serve_app(host: str, port: int, demo: bool) -> None:
    start_django()
    from planner.site.middleware import WEB_THREADS
    from planner.site.wsgi import application
    from planner.store.worker import start_processes
    from planner.web.views.accounts import setup_notice

    if demo:
        _load_demo()
    address = _address_in_url(host)
    settings.ALLOWED_HOSTS.append(address)
    try:
        server = create_server(
            application,
            host=host,
            port=port,
            threads=WEB_THREADS,
            url_scheme=settings.PUBLIC_URL.scheme or "http",
            # Only a proxy on this machine is believed about the client's address.
            trusted_proxy="127.0.0.1" if settings.PUBLIC_URL.hostname else None,
            trusted_proxy_headers="x-forwarded-for" if settings.PUBLIC_URL.hostname else "",
            max_request_body_size=LARGEST_UPLOAD,
        )
    except (OSError, ValueError) as error:
        raise BadInput.because(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    url = f"http://{address}:{getattr(server, 'effective_port', port)}"
    click.echo(f"Slotwise is running at {url}/ with its data in {configured_data_dir()}")
    if notice := setup_notice(settings.PUBLIC_URL.geturl().rstrip("/") or url):
        click.echo(notice)
    start_processes()
    server.run()


def _address_in_url(host: str) -> str:
    if host in EVERY_ADDRESS:
        return "127.0.0.1"
    if ":" in host:  # IPv6
        return f"[{host}]"
    return host


def run_worker() -> None:
    start_django()
    from planner.store.worker import start_processes, work

    start_processes(["syncs", "polls"])
    click.echo("This worker is waiting for jobs.")
    work("jobs")


def run_child(duty: str) -> None:
    """One of a worker's processes. Its parent has migrated the database."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    start_django(migrating=False)
    from planner.store.worker import work

    work(duty)


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def _load_demo() -> None:
    from planner.store.edits import import_plan
    from planner.store.plans import named

    demo = read_plan((files("planner") / "demo.yaml").read_bytes())
    if not named(demo.name).pk:  # Edits to the demo outlast a restart.
        import_plan(demo, author="demo")


@explaining_outages()
def new_token(username: str, create: bool, role: str, label: str, read_only: bool, days: int | None) -> str:
    if problems := list(unusable_text({"USER": username, "--label": label})):
        raise BadInput(problems)
    start_django()
    from django.contrib.auth.models import User

    from planner.store import accounts
    from planner.store.roles import Role

    user = User.objects.filter(username=username).first()
    if user is None and not create:
        raise BadInput.because(f"There is no user {username!r}. Add --create to make one.")
    if user is None:
        user = User(username=username)
        user.set_unusable_password()
        try:
            user.full_clean()
        except ValidationError as error:
            raise BadInput.because(" ".join(error.messages)) from None
        accounts.add_user(user, Role[role])
        click.echo(f"Added {username}. To log in as them, run: slotwise manage changepassword {username}", err=True)
    return accounts.new_token(user, label[:100], read_only, days)


@explaining_outages()
def run_django_command(arguments: Sequence[str]) -> None:
    start_django()
    execute_from_command_line(["slotwise manage", *arguments])
