"""Replace files whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import click

from planner.plan.problems import BadInput

Writer = Callable[[BinaryIO], object]


def write_all(writers: Mapping[Path, Writer]) -> None:
    """No file is replaced until every one has been written beside its place. The path `-` is standard output."""
    drafts: dict[Path, Path] = {}
    try:
        for path, write in writers.items():
            if str(path) == "-" or (path.exists() and not path.is_file()):  # A pipe or a device cannot be replaced.
                with click.open_file(str(path), "wb") as stream:
                    write(stream)  # type: ignore[arg-type]
                    stream.flush()
            else:
                target = path.resolve()
                drafts[target] = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
                _write_draft(drafts[target], target, write)
        for path, draft in drafts.items():
            draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput.because(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _write_draft(draft: Path, target: Path, write: Writer) -> None:
    with draft.open("xb") as file:
        if target.exists():
            shutil.copymode(target, draft)
        write(file)
        file.flush()
        os.fsync(file.fileno())
