"""The plan, corrected by the evidence. A task instance keeps the pool, slots and queue that it was made with."""

from dataclasses import dataclass, field, replace

from planner.plan import schema
from planner.triage.evidence import Evidence, Neighbour


@dataclass
class Overlay:
    plan: schema.Plan
    is_in_plan: bool  # Whether the attempt's task was.
    tasks_of_others: list[str] = field(default_factory=list)  # For each of the evidence's others, dag_id/task_id.
    # A task is added for each instance that is unlike its own task in the plan. This has that task, if there is one.
    stand_ins: dict[str, str | None] = field(default_factory=dict)


def lay_over(plan: schema.Plan, evidence: Evidence) -> Overlay:
    dags = {dag.dag_id: dag for dag in plan.dags}
    dag = dags.get(str(evidence.dag_id)) or schema.Dag(dag_id=str(evidence.dag_id))
    tasks = {task.task_id: task for task in dag.tasks}
    is_in_plan = evidence.task_id in tasks
    task = tasks.get(str(evidence.task_id)) or schema.Task(task_id=str(evidence.task_id))
    task = _as_seen(task, evidence)
    if evidence.state in ("scheduled", "queued"):
        task.empty = False
    if evidence.state == "deferred":
        task.sensor = "deferred"
    tasks[task.task_id] = task
    paused = dag.paused if evidence.dag_paused is None else evidence.dag_paused
    dags[dag.dag_id] = replace(dag, paused=paused, tasks=list(tasks.values()))
    overlay = Overlay(_with_its_pool(plan, task.pool, evidence), is_in_plan)
    _add_others(overlay, dags, evidence.others, task.pool)
    overlay.plan = replace(overlay.plan, dags=list(dags.values()), waivers=[])
    return overlay


def _as_seen(task: schema.Task, seen: Evidence | Neighbour) -> schema.Task:
    return replace(
        task,
        pool=seen.pool or task.ran_in_pool or task.pool,
        pool_slots=seen.pool_slots or task.pool_slots,
        queue=seen.queue or task.ran_on_queue or task.queue,
        executor=seen.executor or task.executor,
        ran_in_pool=None,
        ran_on_queue=None,
    )


def _with_its_pool(plan: schema.Plan, name: str, evidence: Evidence) -> schema.Plan:
    pools = {pool.name: pool for pool in plan.pools or ()}
    if evidence.pool_total is not None:
        pools[name] = replace(pools.get(name, schema.Pool(name=name, slots=0)), slots=evidence.pool_total)
        partial = list(plan.partial)
        if plan.pools is None:
            partial.append("pools")
        return replace(plan, pools=list(pools.values()), partial=partial)
    if evidence.pool_exists is False:
        pools.pop(name, None)
        return replace(plan, pools=list(pools.values()), partial=[key for key in plan.partial if key != "pools"])
    return plan


def _add_others(overlay: Overlay, dags: dict[str, schema.Dag], others: list[Neighbour], usual_pool: str) -> None:
    """One that is not in the plan and names no pool is taken to be in the attempt's."""
    named = {other.dag_id for other in others}
    planned = {(dag_id, task.task_id): task for dag_id in named & dags.keys() for task in dags[dag_id].tasks}
    added: dict[str, dict[tuple[object, ...], schema.Task]] = {}
    for other in others:
        own = planned.get((other.dag_id, other.task_id))
        seen = _as_seen(own or schema.Task(task_id=other.task_id, pool=usual_pool), other)
        seen.empty = False
        if other.state == "deferred" or other.state == "awaiting_input":
            seen.sensor = other.state
        request = _request(seen, overlay.plan)
        if own and not own.empty and request == _request(own, overlay.plan):
            overlay.tasks_of_others.append(other.task)
            continue
        stand_ins = added.setdefault(other.dag_id, {})
        if request not in stand_ins:
            stand_ins[request] = _stand_in(seen, f"{other.task_id} (as seen, {len(stand_ins) + 1})")
        name = f"{other.dag_id}/{stand_ins[request].task_id}"
        overlay.tasks_of_others.append(name)
        overlay.stand_ins[name] = other.task if own else None
    for dag_id, stand_ins in added.items():
        dag = dags.get(dag_id) or schema.Dag(dag_id=dag_id)
        dags[dag_id] = replace(dag, tasks=[*dag.tasks, *stand_ins.values()])


def _request(task: schema.Task, plan: schema.Plan) -> tuple[object, ...]:
    queue = task.ran_on_queue or task.queue or plan.airflow.default_queue
    return task.task_id, task.ran_in_pool or task.pool, task.pool_slots, queue, task.executor, task.sensor


def _stand_in(seen: schema.Task, task_id: str) -> schema.Task:
    return schema.Task(
        task_id=task_id,
        pool=seen.pool,
        pool_slots=seen.pool_slots,
        queue=seen.queue,
        executor=seen.executor,
        duration=seen.duration,
        sensor=seen.sensor,
    )
