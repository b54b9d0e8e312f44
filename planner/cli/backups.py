"""The `backup` and `restore` commands."""

import signal
from pathlib import Path

import click

from planner.plan.problems import BadInput


def _tidy_up_when_terminated() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def backup(folder: Path) -> None:
    """Copy the SQLite database and the keys to a new FOLDER, which `restore` can put back."""
    from planner.store.backups import back_up
    from planner.store.data_dir import configured_data_dir

    _tidy_up_when_terminated()
    contents = back_up(folder)
    click.echo(f"Backed up to {folder}: {contents} from {configured_data_dir()}.")
    click.echo("It holds the keys too, so keep it private.")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--yes", is_flag=True, help="Do not ask first.")
def restore(folder: Path, yes: bool) -> None:
    """Put the backup in FOLDER in place of the data in SLOTWISE_DATA_DIR. The replaced data is kept aside."""
    from planner.store import restoring
    from planner.store.backups import Contents

    def confirm(contents: Contents, data: Path) -> bool:
        if yes:
            return True
        try:
            return click.confirm(f"{folder} is intact, and holds {contents}. Replace the data in {data} with it?")
        except click.Abort:
            raise BadInput.because("\nNothing was changed. To restore without being asked, add --yes.") from None

    _tidy_up_when_terminated()
    restored = restoring.restore(folder, confirm)
    click.echo(f"Restored {restored.contents} from {folder} into {restored.data}.")
    if restored.aside:
        click.echo(f"The replaced data and its keys are in {restored.aside}")
        click.echo("To go back, restore that folder. Delete it when you no longer need it.")
    if restored.lacks_credentials_key:
        click.echo(
            "The backup has no credentials-key. Unless its key is in use here, enter Airflow's credentials again."
        )
