"""The commands that need the database."""

import os
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import execute_from_command_line
from django.db import DatabaseError
from waitress.server import create_server

from planner.plan.problems import BadInput
from planner.plan.read import read_plan

LARGEST_UPLOAD = 2 * 2**30
EVERY_ADDRESS = ("0.0.0.0", "::")


def start_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "planner.site.settings"
    try:
        django.setup()
        from planner.store.database import migrate

        migrate()
    except (OSError, ValueError, DatabaseError, ImproperlyConfigured) as error:
        place = "DATABASE_URL" if os.environ.get("DATABASE_URL") else "SLOTWISE_DATA_DIR"
        raise BadInput.because(f"Cannot start on the data in {place}: {error}") from None


def serve_app(host: str, port: int, demo: bool) -> None:
    start_django()
    from planner.site.wsgi import application
    from planner.store.data_dir import data_dir
    from planner.store.worker import keep_one_running
    from planner.web.views.accounts import setup_notice

    if demo:
        _load_demo()
    address = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(address)
    try:
        server = create_server(
            application,
            host=host,
            port=port,
            threads=8,
            url_scheme=settings.PUBLIC_URL.scheme or "http",
            # Only a proxy on this machine is believed about the client's address.
            trusted_proxy="127.0.0.1" if settings.PUBLIC_URL.hostname else None,
            trusted_proxy_headers="x-forwarded-for" if settings.PUBLIC_URL.hostname else "",
            max_request_body_size=LARGEST_UPLOAD,
        )
    except (OSError, ValueError) as error:
        raise BadInput.because(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    url = f"http://{address}:{getattr(server, 'effective_port', port)}"
    click.echo(f"Slotwise is running at {url}/ with its data in {data_dir()}")
    if notice := setup_notice(settings.PUBLIC_URL.geturl().rstrip("/") or url):
        click.echo(notice)
    threading.Thread(target=keep_one_running, daemon=True).start()
    server.run()


def run_worker(until_input_ends: bool) -> None:
    start_django()
    from planner.store.worker import work

    if not until_input_ends:
        click.echo("This worker is waiting for jobs.")
    work(until_input_ends)


def _load_demo() -> None:
    from planner.store.plans import import_plan, named

    demo = read_plan((files("planner") / "demo.yaml").read_bytes())
    if not named(demo.name).pk:  # Edits to the demo outlast a restart.
        import_plan(demo, author="demo")


def new_token(username: str, create: bool, role: str, label: str, read_only: bool, days: int | None) -> str:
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


def back_up(folder: Path) -> None:
    start_django()
    from planner.store import database

    database.back_up(folder)


def run_django_command(arguments: Sequence[str]) -> None:
    start_django()
    execute_from_command_line(["slotwise manage", *arguments])
