"""The commands that need the database."""

import os
from collections.abc import Sequence
from importlib.resources import files

import click
import django
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import call_command, execute_from_command_line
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
        call_command("migrate", verbosity=0)
    except (OSError, DatabaseError) as error:
        raise BadInput.because(f"Cannot open the data folder (SLOTWISE_DATA_DIR): {error}") from None


def serve_app(host: str, port: int, demo: bool) -> None:
    start_django()
    from planner.site.wsgi import application
    from planner.store.data_dir import data_dir
    from planner.store.worker import start_beside_server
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
            max_request_body_size=LARGEST_UPLOAD,
        )
    except (OSError, ValueError) as error:
        raise BadInput.because(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    url = f"http://{address}:{getattr(server, 'effective_port', port)}"
    click.echo(f"Slotwise is running at {url}/ with its data in {data_dir()}")
    if notice := setup_notice(url):
        click.echo(notice)
    with start_beside_server():
        server.run()


def run_worker(until_input_ends: bool) -> None:
    start_django()
    from planner.store.worker import work

    work(until_input_ends)


def _load_demo() -> None:
    from planner.store.plans import import_plan, named

    demo = read_plan((files("planner") / "demo.yaml").read_bytes())
    if not named(demo.name).pk:  # Edits to the demo outlast a restart.
        import_plan(demo, author="demo")


def new_token(username: str, create: bool, label: str) -> str:
    start_django()
    from django.contrib.auth.models import User

    from planner.store import accounts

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
        accounts.add_user(user)
        click.echo(f"Added {username}. To log in as them, run: slotwise manage changepassword {username}", err=True)
    return accounts.new_token(user, label[:100])


def run_django_command(arguments: Sequence[str]) -> None:
    start_django()
    execute_from_command_line(["slotwise manage", *arguments])
