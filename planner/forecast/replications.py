"""Run a model several times, on every core, and keep only running totals."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from planner.forecast.kernel import CACHE, engine
from planner.forecast.kernel import world as k
from planner.forecast.model import Model
from planner.forecast.widths import width_draws
from planner.plan.problems import BadInput

Progress = Callable[[float, str], None]
MOST_WORK = 2_000_000_000
MOST_ROOM = 5_000_000  # Each takes about 150 bytes, on every core.
CONSTANT = ("failures", "delays", "uses", "widths", "lists")


def silent(share: float, message: str) -> None:
    pass


def replicate(model: Model, seed: int, number: int, traced: Any = False) -> k.World:
    """One replication. `traced` says which runs have their attempts logged."""
    resources, hours = len(model.resources), int(np.ceil(model.window.seconds / 3600))
    room, log_size = 4096 + 2 * len(model.deployment.tasks), 1024
    if np.any(traced):
        log_size += int(1.2 * model.instances * np.mean(traced))
    while True:
        tables = {name: table if name in CONSTANT else table.copy() for name, table in model.tables.items()}
        tables["clock"]["seed"] = zlib.crc32(f"{seed}/{number}".encode()) >> 1
        tables["runs"]["is_traced"] = traced
        if len(varying := model.runs_that_vary):
            tables["runs"]["width_draw"][varying] = width_draws(tables["runs"][varying], seed, number)
        world = k.World(
            **tables,
            cells=np.zeros(model.cells, k.CELL),
            instances=np.zeros(room, k.INSTANCE),
            events=np.zeros(room, k.EVENT),
            active=np.zeros(len(tables["classes"]), np.int32),
            tallies=np.zeros(resources, k.TALLY),
            bins=np.zeros((resources, k.BINS, 2)),
            hours=np.zeros((resources, hours)),
            log=np.zeros(log_size, k.LOGGED),
        )
        try:
            engine.simulate(world, float(model.window.seconds))
            return world
        except k.OutOfRoom:
            if world.clock[0].logged == log_size:
                log_size *= 4
            elif room < MOST_ROOM:
                room = min(room * 4, MOST_ROOM)
            else:
                raise BadInput.because(f"More than {MOST_ROOM:,} task instances would be under way at once.") from None


def replications(model: Model, seed: int, count: int, progress: Progress) -> Iterator[k.World]:
    """They come in order, so that totals do not depend on which core ends first."""
    if model.instances * count > MOST_WORK:
        raise BadInput.because(
            f"This is more than the limit of {MOST_WORK:,} attempts. Use fewer replications or days."
        )
    progress(
        0, "Simulating" if any(CACHE.glob("*/*.nbc")) else "Compiling the simulation, which takes up to a minute, once"
    )
    cores = min(os.cpu_count() or 1, 8) if model.instances > 2000 else 1
    with ThreadPoolExecutor(cores) as threads:
        running = [threads.submit(replicate, model, seed, number) for number in range(min(cores, count))]
        for done in range(count):
            world = running.pop(0).result()
            if done + cores < count:
                running.append(threads.submit(replicate, model, seed, done + cores))
            yield world
            progress((done + 1) / count, f"Simulated {done + 1:,} of {count:,} replications")
