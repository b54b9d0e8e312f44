"""From `scheduled` to `queued`: pools, parallelism, and the limits of DAGs and tasks.

An instance waits in the heap of its class. If a limit of its own DAG or task refuses it, it moves to
a heap of that limit until a place frees there. So no loop ever scans the backlog.
"""

from typing import Any

from planner.forecast.kernel import step
from planner.forecast.kernel import world as k
from planner.forecast.kernel.structures import count_use, count_wait, goes_first, meld, mix, wake_scheduler, without_top
from planner.forecast.kernel.world import NEVER, NONE, OutOfRoom, World


@step
def new_instance(w: World, cell_id: int, map_index: int, stands_for: int, scheduled_at: float) -> int:
    clock, cell = w.clock[0], w.cells[cell_id]
    index = clock.free_instance
    if index != NONE:
        clock.free_instance = w.instances[index].next
    elif clock.instances_used == len(w.instances):
        raise OutOfRoom
    else:
        index = clock.instances_used
        clock.instances_used += 1
    new, task, run = w.instances[index], w.tasks[cell.task], w.runs[cell.run]
    new.task, new.run, new.cell, new.map_index, new.stands_for = cell.task, cell.run, cell_id, map_index, stands_for
    new.priority, new.logical = task.priority, run.logical
    new.tie = mix(mix(mix(clock.seed, run.seed), task.seed), map_index)
    new.attempt, new.child, new.failure = 0, NONE, NONE
    new.held_by, new.is_held, new.has_expired = NONE, 0, 0
    begin_attempt(new, scheduled_at)
    return index


@step
def begin_attempt(instance: Any, now: float) -> None:
    instance.attempt += 1
    instance.is_repeat = instance.requeues = 0
    instance.scheduled_at, instance.queued_at, instance.started_at = now, NEVER, NEVER


@step
def free_instance(clock: Any, instances: Any, index: int) -> None:
    instances[index].place, instances[index].next = k.FREE, clock.free_instance
    clock.free_instance = index


@step
def account(klass: Any, now: float) -> None:
    """Charge the time that the class's tasks have waited since the last look to what held them."""
    elapsed = now - klass.accounted_at
    owed = klass.waiting * elapsed
    klass.accounted_at = now
    if klass.cause == k.POOL:
        klass.owed_to_pool += owed
    elif klass.cause == k.PARALLELISM:
        klass.owed_to_parallelism += owed
    else:
        klass.owed_to_scheduler += owed
        klass.loop_time += elapsed


@step
def schedule(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    class_id = w.tasks[instance.task].klass
    klass = w.classes[class_id]
    account(klass, clock.now)
    instance.place = k.IN_SCHEDULED
    klass.waiting += instance.stands_for
    klass.heap = meld(w.instances, klass.heap, index)
    if not klass.is_active:
        klass.is_active, klass.cause = 1, k.SCHEDULER
        w.active[clock.active_classes] = class_id
        clock.active_classes += 1


@step
def charge_holder(task: Any, instance: Any, seconds: float) -> None:
    """Charge a wait to the limit of its DAG or task that refused the instance."""
    owed = seconds * instance.stands_for
    if instance.held_by == k.ACTIVE_TASKS:
        task.owed_to_dag += owed
    else:
        task.owed_to_cap += owed
        if instance.held_by == k.CAP_PER_RUN:
            task.owed_to_run_cap += owed


@step
def _charge_loop_to_holder(klass: Any, task: Any, instance: Any) -> None:
    """Once let go, it waited for the next loop. It would not have without the limit, so that wait is the limit's."""
    seconds = klass.loop_time - instance.loop_time_seen
    klass.owed_to_scheduler -= seconds * instance.stands_for
    charge_holder(task, instance, seconds)
    instance.held_by = NONE


@step
def let_one_go(w: World, heap: int) -> int:
    """Return the first instance of a limit's heap to its class."""
    instance = w.instances[heap]
    task = w.tasks[instance.task]
    charge_holder(task, instance, w.clock[0].now - instance.since)
    rest = without_top(w.instances, heap)
    schedule(w, heap)
    instance.is_held, instance.loop_time_seen = 0, w.classes[task.klass].loop_time
    return rest


@step
def offer_places(w: World, instance: Any) -> None:
    """For each limit of the instance's DAG and task that has room, let the next in line try."""
    task, run = w.tasks[instance.task], w.runs[instance.run]
    dag, per_run = w.dags[task.dag], w.clock[0].tasks_per_run
    if task.held_by_cap != NONE and task.active < task.cap_per_dag:
        task.held_by_cap = let_one_go(w, task.held_by_cap)
    if run.state == k.OPEN:
        cell = w.cells[instance.cell]
        if cell.held_by_cap != NONE and cell.active < task.cap_per_run:
            cell.held_by_cap = let_one_go(w, cell.held_by_cap)
    if dag.held and (run.active_tasks if per_run else dag.active_tasks) < dag.max_tasks:
        for at in range(dag.leaders_from, dag.leaders_to):
            leader = w.lists[at]
            if not per_run and w.tasks[leader].held_by_dag != NONE:
                w.tasks[leader].held_by_dag = let_one_go(w, w.tasks[leader].held_by_dag)
                dag.held -= 1
            elif per_run and run.state == k.OPEN:
                cell = w.cells[run.cells + leader - dag.tasks_from]
                if cell.held_by_dag != NONE:
                    cell.held_by_dag = let_one_go(w, cell.held_by_dag)
                    dag.held -= 1


@step
def hold_back(w: World, index: int) -> bool:
    """If a limit of its DAG or task is full, move the instance to that limit's heap."""
    instance, per_run = w.instances[index], w.clock[0].tasks_per_run
    task, run, cell = w.tasks[instance.task], w.runs[instance.run], w.cells[instance.cell]
    dag = w.dags[task.dag]
    if task.active >= task.cap_per_dag:
        task.held_by_cap = meld(w.instances, task.held_by_cap, index)
        instance.held_by = k.CAP_PER_DAG
    elif cell.active >= task.cap_per_run:
        cell.held_by_cap = meld(w.instances, cell.held_by_cap, index)
        instance.held_by = k.CAP_PER_RUN
    elif per_run and run.active_tasks >= dag.max_tasks:
        keeper = w.cells[run.cells + task.leader - dag.tasks_from]
        keeper.held_by_dag = meld(w.instances, keeper.held_by_dag, index)
        instance.held_by = k.ACTIVE_TASKS
        dag.held += 1
    elif not per_run and dag.active_tasks >= dag.max_tasks:
        w.tasks[task.leader].held_by_dag = meld(w.instances, w.tasks[task.leader].held_by_dag, index)
        instance.held_by = k.ACTIVE_TASKS
        dag.held += 1
    else:
        return False
    instance.is_held, instance.since = 1, w.clock[0].now
    return True


@step
def change_holdings(w: World, instance: Any, running: int, pool_slots: int, caps: int) -> None:
    """Each argument is 1 to take, -1 to give back or 0 to leave: a deferred task keeps some of them."""
    clock, task, run = w.clock[0], w.tasks[instance.task], w.runs[instance.run]
    pool = w.pools[w.classes[task.klass].pool]
    clock.held += running
    run.active_tasks += running
    w.dags[task.dag].active_tasks += running
    pool.used += pool_slots * task.weight
    task.active += caps
    if run.state == k.OPEN:
        w.cells[instance.cell].active += caps
    pool.peak, clock.peak_held = max(pool.peak, pool.used), max(clock.peak_held, clock.held)


@step
def release(w: World, instance: Any, running: int, pool_slots: int, caps: int) -> None:
    clock, task = w.clock[0], w.tasks[instance.task]
    change_holdings(w, instance, -running, -pool_slots, -caps)
    if pool_slots:
        count_use(w.hours, w.classes[task.klass].pool, instance.admitted_at, clock.now, task.weight)
    if w.dags[task.dag].held or task.is_capped:
        offer_places(w, instance)
    wake_scheduler(clock)


@step
def give_up(w: World, instance: Any, until: float) -> None:
    """Count an instance that never left `scheduled`, with those of its siblings that were still to come."""
    if instance.queued_at == NEVER:
        task = w.tasks[instance.task]
        pool = w.classes[task.klass].pool
        count_wait(w.tallies, w.bins, pool, max(until - instance.scheduled_at, 0.0), instance.stands_for)
        w.tallies[pool].unserved += instance.stands_for
        w.clock[0].attempts += instance.stands_for


@step
def _best_class(w: World) -> int:
    best = NONE
    for at in range(w.clock[0].active_classes):
        klass = w.classes[w.active[at]]
        if klass.heap != NONE and w.pools[klass.pool].used + klass.weight <= w.pools[klass.pool].capacity:
            if best == NONE or goes_first(w.instances[klass.heap], w.instances[w.classes[best].heap]):
                best = w.active[at]
    return best


@step
def admit_next(w: World) -> int:
    """The best instance that every limit lets through. One that does not fit reserves nothing."""
    clock = w.clock[0]
    while clock.held < clock.parallelism:
        best = _best_class(w)
        if best == NONE:
            break
        klass = w.classes[best]
        index = klass.heap
        instance = w.instances[index]
        account(klass, clock.now)
        klass.heap = without_top(w.instances, index)
        klass.waiting -= instance.stands_for
        if instance.held_by != NONE:
            _charge_loop_to_holder(klass, w.tasks[instance.task], instance)
        if w.runs[instance.run].state != k.OPEN:
            give_up(w, instance, w.runs[instance.run].ended_at)
            free_instance(clock, w.instances, index)
        elif not hold_back(w, index):
            _admit(w, instance, klass.pool)
            return index
        offer_places(w, instance)
    return NONE


@step
def _admit(w: World, instance: Any, pool: int) -> None:
    clock = w.clock[0]
    change_holdings(w, instance, 1, 1, 1)
    instance.admitted_at = clock.now
    if instance.stands_for > 1:
        schedule(
            w, new_instance(w, instance.cell, instance.map_index + 1, instance.stands_for - 1, instance.scheduled_at)
        )
        instance.stands_for = 1
    if instance.queued_at == NEVER:
        instance.queued_at = clock.now
        clock.attempts += 1
        count_wait(w.tallies, w.bins, pool, clock.now - instance.scheduled_at, 1)


@step
def note_causes(w: World) -> None:
    """Record what holds each class now, and forget the classes that have emptied."""
    clock, kept = w.clock[0], 0
    for at in range(clock.active_classes):
        klass = w.classes[w.active[at]]
        account(klass, clock.now)
        if klass.heap == NONE:
            klass.is_active = 0
            continue
        if w.pools[klass.pool].used + klass.weight > w.pools[klass.pool].capacity:
            klass.cause = k.POOL
        else:
            klass.cause = k.PARALLELISM if clock.held >= clock.parallelism else k.SCHEDULER
        w.active[kept] = w.active[at]
        kept += 1
    clock.active_classes = kept
