"""The `slotwise` command. Each subcommand imports what it needs, so `check` never loads Django."""

import gc
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from planner.cli import alerting, backups, forecasting, import_command, triaging
from planner.cli.common import output_format, plan_with_tasks, print_json, print_result
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults
from planner.store.options import UpgradeOptions

if TYPE_CHECKING:
    from planner.cli.checking import Checked

# Exit statuses.
FOUND = 1
BAD_INPUT = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="slotwise")
def slotwise() -> None:
    """Find the Airflow tasks that can never run, before they get stuck."""
    # A large plan is millions of objects, and collecting as often as usual doubles the time to build them.
    gc.set_threshold(2_000_000, 50, 50)


@slotwise.command()
@click.argument("files", nargs=-1, required=True, type=click.File("rb"))
@output_format("github", "sarif")
@click.option("--baseline", type=click.File("rb"), help="An earlier plan or JSON report. Only new findings fail.")
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "info", "never"]),
    default="error",
    show_default=True,
    help="Exit with status 1 if a finding is at least this severe.",
)
def check(files: tuple[BinaryIO, ...], form: str, baseline: BinaryIO | None, fail_on: str) -> None:
    """Report the tasks that can never run, and why. FILES are plans, or anything that `import` reads."""
    from planner.cli import checking

    checked = checking.check_files(files)
    if baseline:
        from planner.cli.baselines import apply_baseline

        apply_baseline(checked, baseline)
    _print_check(checked, form, with_baseline=baseline is not None)
    shortfalls = checking.shortfalls_of(checked)
    if shortfalls:
        raise BadInput(shortfalls)
    if any(one.fails(fail_on) for one in checked):
        sys.exit(FOUND)


def _print_check(checked: list["Checked"], form: str, with_baseline: bool) -> None:
    from planner.cli import annotations, checking, printing, reports

    if form == "json":
        print_result(reports.check_report(checked, with_baseline))
    elif form == "sarif":
        print_json(annotations.as_sarif(checked, with_baseline))
    elif form == "github":
        for line in annotations.github_annotations(checked):
            click.echo(line)
        # The runner reads commands from both streams, and scripts count the lines of standard output.
        for line in annotations.github_notices(checked):
            click.echo(line, err=True)
    else:
        for one in checked:
            printing.print_review(one.review, one.known, checking.headline_of([one]), titled=len(checked) > 1)


@slotwise.command()
@click.argument("plan", type=click.File("rb"))
@click.option("--from", "from_version", help="Default: the plan's own version.")
@click.option("--to", "to_version", help="Default: the newest.")
@output_format()
def upgrade(plan: BinaryIO, form: str, **versions: str | None) -> None:
    """Show what changes for PLAN between two Airflow versions."""
    from planner.cli.printing import print_upgrade
    from planner.rules.upgrade import compare_versions

    chosen = fill_defaults(UpgradeOptions, versions)
    comparison = compare_versions(plan_with_tasks(plan), chosen["to_version"], chosen["from_version"])
    if form == "json":
        print_result(comparison)
    else:
        print_upgrade(comparison)


@slotwise.command()
@click.option("--child", type=click.Choice(["jobs", "syncs", "polls"]), hidden=True)
def worker(child: str | None) -> None:
    """Run polls, syncs and background jobs. `serve` starts one worker itself."""
    from planner.cli.app import run_child, run_worker

    if child:
        run_child(child)
    else:
        run_worker()


@slotwise.command()
@click.option("--demo", is_flag=True, help="Load an example deployment with a few faults in it.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(demo: bool, host: str, port: int) -> None:
    """Run the web app. Its data is kept in SLOTWISE_DATA_DIR."""
    from planner.cli.app import serve_app

    serve_app(host, port, demo)


@slotwise.command()
@click.argument("user")
@click.option("--create", is_flag=True, help="Add the user, who becomes the owner if there is none.")
@click.option(
    "--role", type=click.Choice(["viewer", "editor", "admin"]), default="editor", help="With --create. Default editor."
)
@click.option("--read-only", is_flag=True)
@click.option("--days", type=click.IntRange(1, 3650), help="Expire after this many days.")
@click.option("--label", default="command line", help="What the token is for.")
def token(user: str, **options: Any) -> None:
    """Print a new API token for USER."""
    from planner.cli.app import new_token

    click.echo(new_token(user, **options))


@slotwise.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run a Django command, such as changepassword."""
    from planner.cli.app import run_django_command

    run_django_command(arguments)


for command in (
    import_command.import_,
    alerting.alerts,
    backups.backup,
    backups.restore,
    triaging.triage,
    forecasting.forecast,
    forecasting.what_if,
    forecasting.backfill,
    forecasting.advise,
):
    slotwise.add_command(command)


def main() -> None:
    try:
        slotwise()
    except BadInput as error:
        click.secho(str(error), fg="red", err=True)
        sys.exit(BAD_INPUT)
