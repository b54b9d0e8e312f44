"""What ties tasks to other DAGs and runs: waits, triggers and assets."""

from collections import defaultdict

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode, TaskNode, Wait
from planner.plan import schema

GROUP = ".*"


class BetweenDags:
    """Collects them while the tasks are built, and resolves them once every DAG is there."""

    def __init__(self) -> None:
        self._stated: list[tuple[TaskNode, schema.Task]] = []
        self.awaited: dict[TaskNode, list[TaskNode]] = {}
        self.triggered: dict[TaskNode, DagNode | None] = {}
        self.producers: dict[str, list[TaskNode]] = defaultdict(list)
        self._tasks_of: dict[DagNode, dict[str, TaskNode]] = {}

    def note(self, task: TaskNode, spec: schema.Task) -> None:
        self._stated.append((task, spec))

    def resolve(self, dags: list[DagNode]) -> None:
        by_id = {dag.dag_id: dag for dag in dags}
        for task, spec in self._stated:
            task.outlets = tuple(dict.fromkeys(spec.outlets or ()))
            for asset in task.outlets:
                self.producers[asset].append(task)
            if task.lane is None:
                continue
            if spec.waits_for:
                task.wait = self._wait(spec, by_id)
                if task.wait.work:
                    self.awaited[task] = task.wait.work
            if spec.triggers:
                task.triggers = spec.triggers
            elif task.wait and _is_taken_for_a_trigger(task, task.wait):
                task.triggers = task.wait.dag_id
            if task.wait:
                task.wait.starts_the_run = task.triggers == task.wait.dag_id
            if task.triggers:
                self.triggered[task] = by_id.get(task.triggers)
        for dag in self.triggered.values():
            if dag and dag.arrivals.origin is Origin.MANUAL:
                dag.arrivals.origin = Origin.ANOTHER_TASK

    def _wait(self, spec: schema.Task, by_id: dict[str, DagNode]) -> Wait:
        targets = spec.waits_for or []
        dag_id = targets[0].partition("/")[0]
        dag = by_id.get(dag_id)
        work: dict[TaskNode, None] = {}
        missing = []
        for target in targets:
            found = self._named(dag, target.partition("/")[2]) if dag else []
            work.update(dict.fromkeys(found))
            if not found:
                missing.append(target)
        return Wait(
            dag_id=dag_id,
            dag=dag,
            work=list(work),
            missing=missing,
            is_for_whole_run=dag_id in targets,
            delta=spec.execution_delta,
            date_is_unknown=spec.execution_date_fn,
            if_it_fails=spec.if_awaited_fails,
            timeout=spec.timeout,
        )

    def _named(self, dag: DagNode, name: str) -> list[TaskNode]:
        if not name:
            return dag.tasks
        if name.endswith(GROUP):
            return [task for task in dag.tasks if task.task_id.startswith(name[:-1])]
        if dag not in self._tasks_of:
            self._tasks_of[dag] = {task.task_id: task for task in dag.tasks}
        task = self._tasks_of[dag].get(name)
        return [task] if task else []


def _is_taken_for_a_trigger(task: TaskNode, wait: Wait) -> bool:
    """A wait with no date, for a DAG that nothing else starts, can only be for a run that the task starts itself."""
    if wait.delta is not None or wait.date_is_unknown or wait.dag is None or wait.dag is task.dag:
        return False
    return wait.dag.arrivals.origin is Origin.MANUAL and not wait.dag.arrivals.extra_runs
