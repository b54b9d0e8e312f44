"""What a forecast had to take for granted."""

from planner.forecast.model import CONTAINER_START, Model, is_limited
from planner.limits.model import ASSUMED_DURATION, Dispatch
from planner.wording import count, listing, shown, span


def assumptions(model: Model) -> list[str]:
    deployment, observed, arrivals = model.deployment, model.window.observed, model.arrivals
    airflow, tasks = deployment.plan.airflow, model.review.load.tasks

    def origin(stated: float | None, learnt: float | None) -> str:
        return "as stated" if stated is not None else "the default" if learnt is None else "learnt from history"

    untimed = [task.name for task in tasks if not task.spec.duration and task not in deployment.awaited]
    unknown_pools = [shown(pool.resource) for pool in model.pools if pool.status == "unknown"]
    unknown_queues = [shown(r.queue) for r in deployment.routes if r.needs_worker and not is_limited(r)]
    overruled = [task.name for task in tasks if task.spec.map_spread and not task.spec.widths]
    conditional = {
        "Widths follow map_spread. A run that is wide in one mapped task is wide in its others too.": len(
            model.tables["widths"]
        ),
        "These have map_count instances in every run, because it is not the widest of their map_spread: "
        f"{listing(overruled)}.": overruled,
        f"{count(len(untimed), 'task')} with no duration take {span(ASSUMED_DURATION)}: {listing(untimed)}.": untimed,
        "Durations that vary are log-normal, and independent of each other.": model.tables["tasks"]["sigma"].any(),
        f"These have no schedule and no history, so they never run: {listing(arrivals.idle)}.": arrivals.idle,
        f"These repeat the arrivals of their recent history: {listing(arrivals.learnt)}.": arrivals.learnt,
        f"These pools are not known, so they are unlimited: {listing(unknown_pools)}.": unknown_pools,
        "The workers of these queues are not known, so tasks start at once: "
        f"{listing(unknown_queues)}.": unknown_queues,
        f"A container takes about {CONTAINER_START}s to start, and any number can.": airflow.start_delay is None
        and any(route.dispatch is Dispatch.CONTAINER for route in deployment.routes),
        "A group scales up as soon as tasks queue, and down after 5 idle minutes.": any(
            group.min_replicas < group.max_replicas for group in deployment.groups
        ),
        "A group scales for all its queues, whatever scales_on says.": any(g.scales_on for g in deployment.groups),
        "Sensors check every minute and never time out.": any(task.spec.sensor for task in tasks) or deployment.awaited,
        "waits_for waits until the run due nearest to its own has ended, in any state.": deployment.awaited,
        "A failed attempt lasts as long as a good one.": len(model.tables["failures"]),
        "A token bucket slows its users; a connection budget is only measured.": len(model.tables["uses"]),
        "A backfill with no start begins at once, and one with no runs just fills its cap.": any(
            backfill.start is None or backfill.runs is None for backfill in deployment.plan.backfills
        ),
    }
    return [
        f"Airflow {deployment.behaviour} starts idle, with nothing to catch up. Work still open a week after the "
        "last arrival is reported as unfinished.",
        f"A scheduler loop takes {span(model.loop)} ({origin(airflow.scheduler_delay, observed.scheduler_delay)}), "
        "and looks past tasks that do not fit.",
        f"A free worker starts a task in {model.start_delay:.2g}s "
        f"({origin(airflow.start_delay, observed.start_delay)}).",
        *(text for text, applies in conditional.items() if applies),
        *deployment.notes,
    ]
