import gc
import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from planner.cli.main import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


def slotwise(*arguments):
    """The command, without the cost of starting Python."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    thresholds = gc.get_threshold()
    try:
        with patch.object(sys, "argv", ["slotwise", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
            main()
    except SystemExit as ending:
        status = ending.code
    finally:
        gc.set_threshold(*thresholds)
    return Done(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
