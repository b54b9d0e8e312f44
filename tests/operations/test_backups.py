"""`slotwise backup` and `slotwise restore`, on the data of the first release."""

import errno
import gzip
import itertools
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from planner.cli import backups as commands
from planner.cli.main import slotwise
from planner.plan.problems import BadInput
from planner.store import backups, data_lock, restoring, swap
from tests.helpers import DATA

DATABASE = "slotwise.sqlite3"
RELEASED = gzip.decompress((DATA / "formats" / "0.1" / f"{DATABASE}.gz").read_bytes())


def sql(folder, statement):
    with closing(sqlite3.connect(folder / DATABASE, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def plan_name(folder):
    return sql(folder, "SELECT name FROM store_plan")[0][0]


def files(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}


def data_folder(path, name):
    path.mkdir()
    (path / DATABASE).write_bytes(RELEASED)
    sql(path, f"UPDATE store_plan SET name = '{name}'")
    for key in ("secret-key", "credentials-key"):
        (path / key).write_text(f"{key} of {name}")
    return path


def run(*arguments, answer=None):
    """What the command printed. Bad input is raised."""
    return CliRunner().invoke(slotwise, list(map(str, arguments)), input=answer, catch_exceptions=False).output


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The data of a server that was killed, so that its last change is only in the write-ahead log."""
    running = data_folder(tmp_path / "running", "older")
    with closing(sqlite3.connect(running / DATABASE, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; UPDATE store_plan SET name = 'current'")
        shutil.copytree(running, tmp_path / "data")
    shutil.rmtree(running)
    monkeypatch.setenv("SLOTWISE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setattr(data_lock, "SECONDS_TO_WAIT", 0)
    monkeypatch.setattr(commands, "_tidy_up_when_terminated", lambda: None)
    return tmp_path / "data"


@pytest.fixture
def backup(tmp_path):
    return data_folder(tmp_path / "backup", "saved")


def test_a_restore_replaces_the_data_and_can_itself_be_undone(data, backup):
    untouched = files(backup)
    printed = run("restore", backup, "--yes")
    (aside,) = data.glob("replaced-*")
    assert str(aside) in printed
    assert files(backup) == untouched
    assert {stat.S_IMODE(path.stat().st_mode) for path in data.iterdir()} == {0o600, 0o700}
    assert (plan_name(data), (data / "credentials-key").read_text()) == ("saved", "credentials-key of saved")
    run("restore", aside, "--yes")
    assert (plan_name(data), (data / "credentials-key").read_text()) == ("current", "credentials-key of older")
    assert len(list(data.glob("replaced-*"))) == 2


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_a_restore_needs_a_yes(data, backup, answer):
    before = files(data)
    with pytest.raises(BadInput, match="Nothing was changed"):
        run("restore", backup, answer=answer)
    assert files(data) == before
    assert "holds 1 plan and" in run("restore", backup, answer="y\n")
    assert plan_name(data) == "saved"


def overwrite_a_page(folder):
    ((page,),) = sql(folder, "SELECT rootpage FROM sqlite_master WHERE name = 'store_change'")
    with (folder / DATABASE).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def other_program(folder):
    (folder / DATABASE).unlink()
    sql(folder, "CREATE TABLE django_migrations (app, name)")


def newer(folder):
    sql(folder, "INSERT INTO django_migrations (app, name, applied) VALUES ('store', '9999_later', '2030-01-01')")


SPOILT = {
    "not a folder": shutil.rmtree,
    "has no slotwise.sqlite3": lambda folder: (folder / DATABASE).unlink(),
    "is empty": lambda folder: (folder / DATABASE).write_bytes(b""),
    "is not a database": lambda folder: (folder / DATABASE).write_text("some text " * 100),
    "is not a Slotwise database": other_program,
    "is damaged": overwrite_a_page,
    "damaged .*malformed": lambda folder: (folder / DATABASE).write_bytes(RELEASED[: len(RELEASED) // 2]),
    "newer release": newer,
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_backup_is_refused_before_anything_is_asked(data, backup, fault):
    SPOILT[fault](backup)
    before = files(data)
    with pytest.raises(BadInput, match=fault):
        restoring.restore(backup, lambda *_: pytest.fail("It asked."))
    assert files(data) == before


def test_the_data_folder_is_not_a_backup_of_itself(data):
    with pytest.raises(BadInput, match="the data folder itself"):
        run("restore", data, "--yes")


def test_damaged_data_is_replaced_and_kept_as_it_was(data, backup):
    (data / DATABASE).write_text("ruined " * 1000)
    (data / "queue.sqlite3").write_text("ruined too")
    before = files(data)
    run("restore", backup, "--yes")
    assert files(next(data.glob("replaced-*"))) == before
    assert plan_name(data) == "saved"


def test_a_restore_onto_a_new_machine_keeps_nothing_aside(data, backup):
    shutil.rmtree(data)
    assert "replaced" not in run("restore", backup, "--yes")
    assert sorted(files(data)) == ["credentials-key", "queue.sqlite3", "secret-key", DATABASE]


def test_a_key_that_the_backup_lacks_is_kept_and_mentioned(data, backup):
    (backup / "credentials-key").unlink()
    assert "no credentials-key" in run("restore", backup, "--yes")
    for folder in (data, *data.glob("replaced-*")):
        assert (folder / "credentials-key").read_text() == "credentials-key of older"


@pytest.mark.parametrize("status", ["queued", "running"])
def test_jobs_that_were_under_way_are_failed_and_the_queue_is_empty(data, backup, status):
    sql(backup, f"UPDATE store_job SET status = '{status}'")
    run("restore", backup, "--yes")
    assert sql(data, "SELECT DISTINCT status, message FROM store_job") == [("failed", restoring.UNFINISHED_JOB)]
    with closing(sqlite3.connect(data / "queue.sqlite3")) as queue:
        assert queue.execute("SELECT * FROM task").fetchall() == []


def test_a_restore_and_a_user_of_the_data_keep_each_other_out(data, backup):
    with closing(data_lock.share(data)), pytest.raises(BadInput, match="Slotwise is running"):
        run("restore", backup, "--yes")
    with pytest.raises(BadInput, match="is being restored"):
        restoring.restore(backup, lambda *_: data_lock.share(data))
    assert plan_name(data) == "current"


def test_a_program_that_only_has_the_database_open_stops_a_restore(data, backup):
    with closing(sqlite3.connect(data / DATABASE)) as other:
        other.execute("SELECT * FROM store_plan").fetchall()
        with pytest.raises(BadInput, match="Another program has"):
            run("restore", backup, "--yes")
    assert plan_name(data) == "current"


def fail_rename(monkeypatch, number, error):
    rename, count = Path.rename, itertools.count()

    def failing(path, target):
        if next(count) == number:
            raise error
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)


@pytest.mark.parametrize("ending", ["an error", "Ctrl-C", "a crash"])
def test_a_restore_that_stops_at_any_step_leaves_the_data_as_it_was(data, backup, monkeypatch, ending):
    before = files(data)
    renames = len(before) + 4 + 2  # The old files, the new ones, and two marks of progress.
    for step in range(renames):
        with monkeypatch.context() as patch:
            fail_rename(patch, step, KeyboardInterrupt() if ending == "Ctrl-C" else OSError(errno.EIO, "I/O error"))
            if ending == "a crash":
                patch.setattr(swap, "undo", lambda folder: None)
            with pytest.raises(BadInput, match="Nothing was changed"):
                run("restore", backup, "--yes")
        if ending == "a crash":
            data_lock.share(data).close()  # As the next process to start does.
        assert files(data) == before, step
    fail_rename(monkeypatch, renames, AssertionError("A step was not tried."))
    run("restore", backup, "--yes")


@pytest.mark.parametrize(("command", "tool"), [("backup", "pg_dump"), ("restore", "pg_restore")])
def test_postgresql_gets_a_pointer(data, backup, monkeypatch, command, tool):
    monkeypatch.setenv("DATABASE_URL", "postgresql://127.0.0.1:1/none")
    with pytest.raises(BadInput, match=tool):
        run(command, backup)


def test_a_backup_has_the_last_change_and_migrates_nothing(data, tmp_path):
    assert "1 plan and" in run("backup", tmp_path / "new" / "copy")
    copy = tmp_path / "new" / "copy"
    assert sorted(files(copy)) == ["credentials-key", "secret-key", DATABASE]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (copy, *copy.iterdir())} == {0o600, 0o700}
    assert plan_name(copy) == "current"
    for folder in (data, copy):
        assert sql(folder, "SELECT name FROM django_migrations WHERE app = 'store'") == [("0001_initial",)]


def test_a_backup_needs_no_room_beside_the_database(data, tmp_path):
    shared = data / f"{DATABASE}-shm"
    shared.unlink()
    shared.symlink_to(tmp_path / "no" / "room")  # As on a full disk, SQLite cannot make this file.
    run("backup", tmp_path / "copy")
    assert plan_name(tmp_path / "copy") == "current"


def test_a_backup_of_the_wrong_folder_creates_nothing(data, tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTWISE_DATA_DIR", str(tmp_path / "mistyped"))
    with pytest.raises(BadInput, match=r"no database in .*mistyped"):
        run("backup", tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [data]


def emptied(folder):
    sql(folder, "DELETE FROM store_plan")
    sql(folder, "DELETE FROM auth_user")


@pytest.mark.parametrize(("spoil", "cause"), [(overwrite_a_page, "malformed"), (emptied, "no plans and no people")])
def test_a_backup_of_useless_data_leaves_nothing_behind(data, tmp_path, spoil, cause):
    spoil(data)
    with pytest.raises(BadInput, match=f"No backup was made.*{cause}"):
        run("backup", tmp_path / "new" / "copy")
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("error", "cause"), [(KeyboardInterrupt(), "interrupted"), (OSError(errno.ENOSPC, "No space left"), "No space")]
)
def test_a_backup_that_stops_after_the_keys_were_copied_leaves_none(data, tmp_path, monkeypatch, error, cause):
    fail_rename(monkeypatch, 0, error)
    with pytest.raises(BadInput, match=cause):
        backups.back_up(tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [data]
