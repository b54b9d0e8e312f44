"""The runs of a forecast, and what their waiting tasks wait for. Times are seconds from its start."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planner.forecast.kernel import world as k
from planner.forecast.observed import DAY, Observed
from planner.forecast.ticks import Times, ticks_between
from planner.limits.load import Load
from planner.limits.model import DagNode, TaskNode
from planner.plan.problems import BadInput
from planner.plan.schedule import cadence
from planner.wording import shown

MOST_RUNS = 3_000_000
DEEPEST_TRIGGER_CHAIN = 10


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


@dataclass
class Arrivals:
    runs: Any = None
    links: Any = None
    awaiting: Any = None  # Links in order of the run that they wait for.
    on_time: int = 0  # The runs that come due by the clock. They are first.
    learnt: list[str] = field(default_factory=list)
    idle: list[str] = field(default_factory=list)


@dataclass
class Window:
    start: float
    seconds: float
    observed: Observed


def arrivals(load: Load, window: Window, task_ids: Mapping[TaskNode, int]) -> Arrivals:
    deployment, found = load.deployment, Arrivals()
    triggered = {work[0].dag for waiter, work in deployment.awaited.items() if work[0].dag is not waiter.dag}
    _refuse_if_too_many(load, window)
    blocks, made = [], 0
    for index, dag in enumerate(deployment.dags):
        if dag.tasks and not dag.spec.paused:
            own = _runs_of(dag, load, window, dag in triggered, found)
            blocks += [(index, kind, due, logical) for kind, due, logical in own if len(due)]
            # A continuous DAG, or a schedule that comes in bursts, makes more runs than its mean gap says.
            made += sum(len(due) for _, due, _ in own)
            if made > MOST_RUNS:
                raise BadInput.because(f"This makes more than the limit of {MOST_RUNS:,} runs. Forecast fewer days.")
            if not any(len(due) for _, due, _ in own) and not dag.spec.schedule and dag not in triggered:
                found.idle.append(dag.spec.dag_id)
    runs = _run_table(blocks, deployment.dags)
    found.runs, found.on_time = runs[np.argsort(runs["due"], kind="stable")], len(runs)
    _link_waiters(found, load, task_ids)
    return found


def _refuse_if_too_many(load: Load, window: Window) -> None:
    dags = [dag for dag in load.deployment.dags if not dag.spec.paused]
    runs = sum(window.seconds / ticks.mean_gap for dag in dags if (ticks := cadence(dag.spec.schedule)))
    for dag in dags:
        size = _backfill_size(dag, window)
        if dag.backfill and size > MOST_RUNS:
            remedy = "Lower its runs." if dag.backfill.runs else "State its runs, or lower its max_active_runs."
            raise BadInput.because(
                f"The backfill of {shown(dag.spec.dag_id)} makes {size:,} runs; the limit is {MOST_RUNS:,}. {remedy}"
            )
        runs += size
    if runs > MOST_RUNS:
        raise BadInput.because(f"This makes about {runs:,.0f} runs; the limit is {MOST_RUNS:,}. Forecast fewer days.")


def _backfill_size(dag: DagNode, window: Window) -> int:
    backfill = dag.backfill
    if not backfill or (backfill.start and backfill.start.timestamp() >= window.start + window.seconds):
        return 0
    return backfill.runs or backfill.max_active_runs


def _runs_of(
    dag: DagNode, load: Load, window: Window, has_waiters: bool, found: Arrivals
) -> list[tuple[int, Times, Times]]:
    spec, start, end = dag.spec, window.start, window.start + window.seconds
    extra = np.array([time for moment in spec.triggered_at or () if start <= (time := moment.timestamp()) < end])
    ticks = np.empty(0)
    if spec.schedule == "@once":
        ticks = np.array([start])
    elif spec.schedule == "@continuous":
        ticks = np.arange(start, end, max(load.run_length(dag) / 2, 10))
    elif spec.schedule:
        ticks = ticks_between(spec.schedule, spec.timezone, start, end)
    elif not has_waiters and not spec.triggered_at and spec.dag_id in window.observed.run_starts:
        extra = window.observed.arrivals(spec.dag_id, start, end)
        found.learnt.append(spec.dag_id)
    # A run triggered in Airflow 3 has no logical date, and so comes last.
    logical = np.full(len(extra), np.inf) if load.deployment.behaviour.backfills_have_own_cap else extra - start
    runs = [(k.SCHEDULED, ticks - start, ticks - start), (k.TRIGGERED, extra - start, logical)]
    if backfill := dag.backfill:
        begins = max(backfill.start.timestamp() - start, 0) if backfill.start else 0
        count = _backfill_size(dag, window)
        gap = ticks_apart.mean_gap if (ticks_apart := cadence(spec.schedule)) else DAY
        runs.append((k.BACKFILL, np.full(count, float(begins)), -gap * np.arange(count, 0, -1)))
    return runs


def _run_table(blocks: list[tuple[int, int, Times, Times]], dags: list[DagNode]) -> Any:
    sizes = [len(due) for _, _, due, _ in blocks]
    seeds = np.repeat([seed_of(f"{dags[index].spec.dag_id}/{kind}") for index, kind, _, _ in blocks], sizes)
    # A run keeps its draws when its schedule moves, because they follow its number and not its time.
    numbers = np.arange(sum(sizes)) - np.repeat(np.cumsum([0, *sizes])[:-1], sizes)
    return k.table(
        k.RUN,
        sum(sizes),
        dag=np.repeat([block[0] for block in blocks], sizes),
        kind=np.repeat([block[1] for block in blocks], sizes),
        due=np.concatenate([[], *(block[2] for block in blocks)]),
        logical=np.concatenate([[], *(block[3] for block in blocks)]),
        seed=(seeds.astype(np.int64) + numbers.astype(np.int64) * 7919) % 2**31,
        started_at=k.NEVER,
        ended_at=k.NEVER,
    )


def _link_waiters(found: Arrivals, load: Load, task_ids: Mapping[TaskNode, int]) -> None:
    """Each waiter waits for the run that is due nearest to its own, or starts one if that DAG has no runs."""
    deployment = load.deployment
    dag_ids = {dag: index for index, dag in enumerate(deployment.dags)}
    waiters: dict[int, list[TaskNode]] = defaultdict(list)
    for waiter in deployment.awaited:
        waiters[dag_ids[waiter.dag]].append(waiter)
    by_dag = _rows_by_dag(found.runs["dag"]) if waiters else {}
    runs, links, fresh, used = found.runs, [k.table(k.LINK, 0)], 0, 0
    for depth in range(DEEPEST_TRIGGER_CHAIN + 1):
        started: list[Any] = []
        for dag_id, rows in _rows_by_dag(runs["dag"][fresh:]).items() if waiters else ():
            own, rows = waiters.get(dag_id, []), rows + fresh
            _refuse_if_too_many_links(len(runs) + sum(map(len, started)) if own else 0, used + len(rows) * len(own))
            block = k.table(k.LINK, len(rows) * len(own)).reshape(len(rows), len(own))
            for slot, waiter in enumerate(own):
                work = deployment.awaited[waiter]
                target = work[0].dag
                block["task"][:, slot] = task_ids[work[0]] if "/" in str(waiter.spec.waits_for) else k.NONE
                if target is waiter.dag:
                    block["run"][:, slot] = rows
                elif (theirs := by_dag.get(dag_ids[target])) is not None:
                    block["run"][:, slot] = _nearest(runs, theirs, rows)
                    block["is_done"][:, slot] = block["run"][:, slot] == k.NONE
                elif target.spec.schedule or depth == DEEPEST_TRIGGER_CHAIN:
                    block["is_done"][:, slot] = not target.spec.paused
                elif not target.spec.paused:
                    block["run"][:, slot] = len(runs) + sum(map(len, started)) + np.arange(len(rows))
                    started.append(_started_by(runs[rows], dag_ids[target], waiter))
            runs["links_from"][rows] = used + np.arange(len(rows)) * len(own)
            links.append(block.ravel())
            used += block.size
        fresh, runs = len(runs), np.concatenate([runs, *started], dtype=k.RUN)
        _refuse_if_too_many_links(len(runs), used)
    found.runs, found.links = runs, np.concatenate(links, dtype=k.LINK)
    found.awaiting = np.argsort(found.links["run"], kind="stable")
    for name, side in (("awaited_from", "left"), ("awaited_to", "right")):
        runs[name] = np.searchsorted(found.links["run"][found.awaiting], np.arange(len(runs)), side)  # type: ignore[call-overload]


def _refuse_if_too_many_links(runs: int, links: int) -> None:
    if runs > MOST_RUNS or links > 4 * MOST_RUNS:
        raise BadInput.because(f"Waiting tasks make this more than {MOST_RUNS:,} runs. Forecast fewer days.")


def _rows_by_dag(dags: Any) -> dict[int, Any]:
    order = np.argsort(dags, kind="stable")
    ids, firsts = np.unique(dags[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, firsts[1:]), strict=False))


def _nearest(runs: Any, theirs: Any, rows: Any) -> Any:
    """NONE for a backfill's run, and where the nearest run lies outside the forecast: those count as done."""
    theirs = theirs[runs["kind"][theirs] != k.BACKFILL]
    if not len(theirs):
        return k.NONE
    due, wanted = runs["due"][theirs], runs["due"][rows]
    nearest = np.searchsorted((due[1:] + due[:-1]) / 2, wanted)
    reach = min(np.diff(due).max() / 2 if len(due) > 1 else DAY, DAY / 2) + 1
    return np.where((abs(due[nearest] - wanted) <= reach) & (runs["kind"][rows] != k.BACKFILL), theirs[nearest], k.NONE)


def _started_by(parents: Any, dag_id: int, waiter: TaskNode) -> Any:
    seeds = (parents["seed"].astype(np.int64) + seed_of(waiter.name)) % 2**31
    never = dict.fromkeys(("started_at", "ended_at"), k.NEVER)
    return k.table(k.RUN, len(parents), dag=dag_id, kind=k.BY_WAITER, seed=seeds, due=parents["due"], **never)
