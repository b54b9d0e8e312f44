import gc
import io
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from planner.cli.main import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


def slotwise(*arguments, cwd=".", stdin=""):
    """The command, without the cost of starting Python."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    typed = io.BytesIO(stdin.encode())
    typed.name = "<stdin>"
    thresholds = gc.get_threshold()
    try:
        with (
            patch.object(sys, "argv", ["slotwise", *map(str, arguments)]),
            patch.object(sys, "stdin", io.TextIOWrapper(typed, "utf-8")),
            redirect_stdout(out),
            redirect_stderr(err),
            chdir(cwd),
        ):
            main()
    except SystemExit as ending:
        status = ending.code
    finally:
        gc.set_threshold(*thresholds)
    return Done(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
