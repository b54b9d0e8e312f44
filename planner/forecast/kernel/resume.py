"""Begin with the runs and instances that are under way, in place of an idle deployment."""

from planner.forecast.kernel import step
from planner.forecast.kernel.claims import take_claims
from planner.forecast.kernel.events import wake_scheduler
from planner.forecast.kernel.instances import new_instance, schedule
from planner.forecast.kernel.records import NONE
from planner.forecast.kernel.runs import open_run
from planner.forecast.kernel.states import Outcome, Place, SeenAs
from planner.forecast.kernel.tasks import cell_of, end_task
from planner.forecast.kernel.work import start_work
from planner.forecast.kernel.workers import change_busy, enqueue, has_room
from planner.forecast.kernel.world import Seen, Task, World
from planner.plan.trigger_rules import Decision


@step
def resume(w: World) -> None:
    """`seen` must hold every task of its runs that has no upstream task, in the order of `SeenAs`."""
    for run_id in range(w.clock[0].next_arrival):
        open_run(w, run_id)
    for at in range(len(w.seen)):
        seen = w.seen[at]
        cell = w.cells[_cell_of(w, seen)]
        if cell.decision == Decision.WAIT:
            cell.decision, cell.instances_left = Decision.RUN, 0
        cell.instances_left += 1
    for at in range(len(w.seen)):
        seen = w.seen[at]
        if seen.seen_as == SeenAs.DONE:
            end_task(w, _cell_of(w, seen), Outcome.SUCCESS)
        else:
            _put_in_place(w, seen)
        wake_scheduler(w.clock[0])


@step
def _cell_of(w: World, seen: Seen) -> int:
    return cell_of(w, w.runs[seen.run], seen.task)


@step
def _put_in_place(w: World, seen: Seen) -> None:
    clock = w.clock[0]
    index = new_instance(w, _cell_of(w, seen), seen.map_index, 1, seen.since)
    instance = w.instances[index]
    instance.priority, instance.is_watched = seen.priority, seen.is_watched
    if seen.is_watched:
        clock.watched_is_scheduled = seen.seen_as == SeenAs.SCHEDULED
        clock.watched_is_waiting = True
    if seen.seen_as == SeenAs.SCHEDULED:
        schedule(w, index)
        return
    take_claims(w, instance)
    instance.queued_at = seen.since
    if seen.seen_as == SeenAs.QUEUED:
        enqueue(w, index)
        if instance.place == Place.QUEUED:
            instance.since = seen.since
        return
    instance.group = NONE
    if seen.seen_as == SeenAs.RUNNING:
        instance.group = _occupy_a_worker(w, w.tasks[seen.task])
    start_work(w, index, seen.since)


@step
def _occupy_a_worker(w: World, task: Task) -> int:
    """It runs somewhere, so a group that scales must already have the replica for it."""
    route = w.routes[task.route]
    for at in range(route.groups_from, route.groups_to):
        group = w.groups[w.indexes[at]]
        if not has_room(group, task.worker_weight) and group.replicas < group.max_replicas:
            group.replicas += 1
        if has_room(group, task.worker_weight):
            change_busy(group, task.worker_weight, w.clock[0].now)
            return w.indexes[at]
    return NONE
