"""What only some tasks have, as the kernel's tables: failures, retry delays, widths and outside systems."""

from itertools import accumulate

from planner.forecast.kernel import world
from planner.forecast.kernel.records import Table, from_rows
from planner.limits.model import Deployment, TaskNode
from planner.limits.retries import is_permanent

MOST_DELAYS = 32  # Later retries wait as long as the last of these.
Rows = list[dict[str, float]]


class WorkTables:
    def __init__(self, deployment: Deployment) -> None:
        self.budgets = {budget: index for index, budget in enumerate(deployment.budgets)}
        self.tokens_expire = deployment.scheduler.queued_timeout.token_expires_first
        self.failures: Rows = []
        self.delays: Rows = []
        self.widths: Rows = []
        self.uses: Rows = []

    def is_needed_by(self, task: TaskNode) -> bool:
        return bool(task.uses or task.widths or task.retries.failures or self.tokens_expire)

    def add(self, task: TaskNode, row: world.Task) -> None:
        row.holds_retries = task.retries.hold_slots
        if self.tokens_expire and not task.retries.hold_slots:
            # A task whose token has expired never runs its own code, so only Airflow can retry it.
            row.retries = task.retries.count
        row.failures_from, row.failures_to = _append(self.failures, _failures(task))
        if task.retries.failures or row.retries:
            row.delays_from, row.delays_to = _append(self.delays, _delays(task))
        row.widths_from, row.widths_to = _append(self.widths, _widths(task))
        row.uses_from, row.uses_to = _append(self.uses, self._uses(task))

    def _uses(self, task: TaskNode) -> Rows:
        rows: Rows = []
        for use in task.uses:
            if use.budget in self.budgets:
                tokens = (1 if use.requests is None else use.requests) * use.cost
                rows.append({"dependency": self.budgets[use.budget], "connections": use.connections, "tokens": tokens})
        return rows

    def dependencies(self) -> Table[world.Dependency]:
        rows = []
        for budget in self.budgets:
            bucket = budget.rate_limit
            if bucket is None:
                rows.append({"burst": 0.0, "per_second": 0.0, "is_shared": False})
            else:
                is_shared = bucket.scope == "global"
                rows.append({"burst": bucket.burst, "per_second": bucket.per_second, "is_shared": is_shared})
        return from_rows(world.Dependency, rows)


def _append(rows: Rows, more: Rows) -> tuple[int, int]:
    rows += more
    return len(rows) - len(more), len(rows)


def _failures(task: TaskNode) -> Rows:
    return [
        {
            "rate": failure.rate,
            "most_attempts": task.retries.most_attempts(failure),
            "is_permanent": is_permanent(failure),
        }
        for failure in task.retries.failures
    ]


def _delays(task: TaskNode) -> Rows:
    delays = [task.retries.delay_after(attempt + 1) for attempt in range(min(task.retries.count, MOST_DELAYS))]
    return [{"least": delay.least, "most": delay.most, "scale": delay.scale} for delay in delays]


def _widths(task: TaskNode) -> Rows:
    totals = list(accumulate(width.share for width in task.widths))
    return [
        {"count": width.count, "below": total / totals[-1]} for width, total in zip(task.widths, totals, strict=True)
    ]
