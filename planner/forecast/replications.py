"""Run the simulation several times, on every core."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from planner.forecast.kernel import engine, is_compiled
from planner.forecast.kernel.records import Column, scratch
from planner.forecast.kernel.world import Attempt, Cell, Event, Instance, OutOfRoom, World
from planner.forecast.tables import Tables
from planner.forecast.widths import width_draws
from planner.plan.problems import BadInput
from planner.wording import COMPILING

Progress = Callable[[float, str], None]
MOST_WORK = 2_000_000_000
MOST_ROOM = 5_000_000  # Each takes about 150 bytes, on every core.
MOST_THREADS = 8
WORTH_THREADS = 2000  # Instances in a replication.


def silent(share: float, message: str) -> None:
    pass


def replicate(tables: Tables, seed: int, number: int, traced: bool | Column = False) -> World:
    """One replication. `traced` says which runs have their attempts logged."""
    room = 4096 + 2 * len(tables.deployment.tasks) + len(tables.initial.seen)
    log_size = 1024
    if np.any(traced):
        log_size += int(1.2 * tables.instances * np.mean(traced))
    while True:
        world = _new_world(tables, room, log_size)
        world.clock[0].seed = zlib.crc32(f"{seed}/{number}".encode()) >> 1
        world.runs["is_traced"] = traced
        varying = tables.runs_that_vary
        if len(varying):
            world.runs["width_draw"][varying] = width_draws(world.runs[varying], seed, number)
        try:
            engine.simulate(world, float(tables.window.seconds))
            return world
        except OutOfRoom:
            if world.clock[0].logged == log_size:
                log_size *= 4
            elif room < MOST_ROOM:
                room = min(room * 4, MOST_ROOM)
            else:
                raise BadInput.because(f"More than {MOST_ROOM:,} task instances would be under way at once.") from None


def _new_world(tables: Tables, room: int, log_size: int) -> World:
    """The tables that are not named here are only read, so replications share them."""
    initial = tables.initial
    return initial._replace(
        clock=initial.clock.copy(),
        dags=initial.dags.copy(),
        runs=initial.runs.copy(),
        cohorts=initial.cohorts.copy(),
        limits=initial.limits.copy(),
        claims=initial.claims.copy(),
        lines=initial.lines.copy(),
        routes=initial.routes.copy(),
        groups=initial.groups.copy(),
        waits=initial.waits.copy(),
        conditions=initial.conditions.copy(),
        dependencies=initial.dependencies.copy(),
        tallies=initial.tallies.copy(),
        bins=np.zeros(initial.bins.shape),
        hours=np.zeros(initial.hours.shape),
        active=initial.active.copy(),
        cells=scratch(Cell, tables.cells),
        instances=scratch(Instance, room),
        events=scratch(Event, room),
        log=scratch(Attempt, log_size),
    )


def replications(tables: Tables, seed: int, count: int, progress: Progress) -> Iterator[World]:
    """They come in order, so that totals do not depend on which core ends first."""
    if tables.instances * count > MOST_WORK:
        raise BadInput.because(
            f"This is more than the limit of {MOST_WORK:,} attempts. Use fewer replications or days."
        )
    progress(0, "Simulating" if is_compiled() else COMPILING)
    cores = min(os.cpu_count() or 1, MOST_THREADS) if tables.instances > WORTH_THREADS else 1
    with ThreadPoolExecutor(cores) as threads:
        running = [threads.submit(replicate, tables, seed, number) for number in range(min(cores, count))]
        for done in range(count):
            world = running.pop(0).result()
            if done + cores < count:
                running.append(threads.submit(replicate, tables, seed, done + cores))
            yield world
            progress((done + 1) / count, f"Simulated {done + 1:,} of {count:,} replications")
