"""The simulation kernel. With NUMBA_DISABLE_JIT=1 the same functions run as plain Python.

All state is in the tables of a `World`. Lists and heaps are threaded through their members, so the kernel never
allocates. docs/architecture.md has a diagram of an instance's states.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numba
from platformdirs import user_cache_path

from planner.limits import model, scheduler
from planner.plan import trigger_rules

Function = TypeVar("Function", bound=Callable[..., object])

# Numba notices a change only in the file of the function that it caches, so each version gets a folder.
_files = sorted(Path(__file__).parent.glob("*.py"))
_files += [Path(str(module.__file__)) for module in (model, scheduler, trigger_rules)]
_digest = hashlib.sha256(b"".join(file.read_bytes() for file in _files)).hexdigest()
CACHE = user_cache_path("slotwise") / f"kernel-{_digest[:12]}"
numba.config.CACHE_DIR = str(CACHE)  # type: ignore[attr-defined]
# Counting references to every array in every call would cost more than the simulation itself.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def step(function: Function) -> Function:
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)  # type: ignore[call-overload]


def entry(function: Function) -> Function:
    return numba.njit(cache=True, nogil=True, **OPTIONS)(function)  # type: ignore[call-overload]


def is_compiled() -> bool:
    return any(CACHE.glob("*/*.nbc"))
