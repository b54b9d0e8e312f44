"""The model's claims as the kernel's cohorts, claims, limits and lines. No kind of limit is named here."""

from collections.abc import Mapping

import numpy as np

from planner.forecast.kernel import world
from planner.forecast.kernel.records import NONE, Table, from_rows, table
from planner.limits.kinds import Pool
from planner.limits.limit import Claim, Limit, State
from planner.limits.model import DagNode, Deployment, Lane, TaskNode


class ClaimTables:
    def __init__(self, deployment: Deployment, slots: Mapping[DagNode, int]) -> None:
        """`slots` is how many runs each DAG can have open."""
        self.claimed: list[tuple[Claim, Pool]] = []  # For each row of claims: the claim, and its tasks' pool.
        self.run_limits: dict[DagNode, list[Limit]] = {dag: [] for dag in deployment.dags}
        self._copies: dict[Limit, int] = dict.fromkeys(deployment.pools.values(), 1)
        self._lines: dict[Limit, dict[tuple[int, int], int]] = {}  # By cohort and weight.
        self._line_of_claim: list[int] = []
        self._slots = slots
        self._tallies: dict[Limit, int] = {pool: index for index, pool in enumerate(deployment.pools.values())}
        self.cohort_of: dict[Lane, int] = {}
        self.cohorts = self._cohorts(deployment.lanes)
        self.slice_of_task = self._slices(deployment.tasks)
        copies = np.array(list(self._copies.values()))
        self.row_of = dict(zip(self._copies, (copies.cumsum() - copies).tolist(), strict=True))

    def _cohorts(self, lanes: list[Lane]) -> Table[world.Cohort]:
        numbers: dict[tuple[Claim, ...], int] = {}
        rows: list[dict[str, int]] = []
        for lane in lanes:
            if lane.claims not in numbers:
                numbers[lane.claims] = len(rows)
                first = len(self.claimed)
                for claim in lane.claims:
                    self._copies[claim.limit] = 1
                    self.claimed.append((claim, lane.pool))
                    self._line_of_claim.append(NONE)
                rows.append({"claims_from": first, "claims_to": len(self.claimed), "tally": self._tallies[lane.pool]})
            self.cohort_of[lane] = numbers[lane.claims]
        return from_rows(world.Cohort, rows)

    def _slices(self, tasks: list[TaskNode]) -> list[tuple[int, int]]:
        """Tasks of one DAG and cohort that have no claims of their own share their rows."""
        shared: dict[tuple[DagNode, int], tuple[int, int]] = {}
        slices = []
        for task in tasks:
            if task.lane is None:
                slices.append((0, 0))
            elif task.own_claims:
                slices.append(self._add_claims(task, task.lane))
            else:
                key = task.dag, self.cohort_of[task.lane]
                if key not in shared:
                    shared[key] = self._add_claims(task, task.lane)
                slices.append(shared[key])
        return slices

    def _add_claims(self, task: TaskNode, lane: Lane) -> tuple[int, int]:
        """The narrowest limits come first, so that an instance waits in the shortest line that it can."""
        first = len(self.claimed)
        for claim in reversed(task.dag.claims + task.own_claims):
            limit = claim.limit
            if limit not in self._copies:
                self._copies[limit] = max(self._slots[task.dag], 1) if limit.per_run else 1
                if limit.per_run:
                    self.run_limits[task.dag].append(limit)
            lines = self._lines.setdefault(limit, {})
            self._line_of_claim.append(lines.setdefault((self.cohort_of[lane], claim.weight), len(lines)))
            self.claimed.append((claim, lane.pool))
        return first, len(self.claimed)

    def claims(self) -> Table[world.Claim]:
        return table(
            world.Claim,
            len(self.claimed),
            limit=[self.row_of[claim.limit] for claim, _ in self.claimed],
            weight=[claim.weight for claim, _ in self.claimed],
            per_run=[claim.limit.per_run for claim, _ in self.claimed],
            line=self._line_of_claim,
        )

    def limits(self) -> Table[world.Limit]:
        limits, copies = list(self._copies), list(self._copies.values())
        lines = np.repeat([len(self._lines.get(limit, ())) for limit in limits], copies)
        return table(
            world.Limit,
            sum(copies),
            capacity=np.repeat([limit.capacity for limit in limits], copies),
            counts_deferred=np.repeat([limit.counts_deferred for limit in limits], copies),
            counts_awaiting_input=np.repeat([State.AWAITING_INPUT in limit.held_in for limit in limits], copies),
            tally=np.repeat([self._tallies.get(limit, NONE) for limit in limits], copies),
            lines_from=lines.cumsum() - lines,
            lines_to=lines.cumsum(),
        )

    def lines(self) -> Table[world.Line]:
        weights: list[int] = []
        for limit, copies in self._copies.items():
            weights += [weight for _, weight in self._lines.get(limit, ())] * copies
        return table(world.Line, len(weights), weight=weights)
