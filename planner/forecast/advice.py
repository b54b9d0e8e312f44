"""Which one change brings a wait or a deadline within its goal. Each is confirmed by simulation."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from planner.forecast.changes import changed
from planner.forecast.levers import levers, shrinkable
from planner.forecast.replications import Progress
from planner.forecast.scenario import Json, broken_budget
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.limits.load import lane_of
from planner.limits.model import TaskNode
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.rules.review import Review, review
from planner.wording import listing, resource_name, shown, span

ACCEPTABLE_MISS_CHANCE = 0.05
LEAST_GAIN = 0.05
TryAll = Callable[[list[Json]], list[Json]]


def check_goal(plan: Plan, options: Mapping[str, Any]) -> None:
    if not options["wait_goal"] and not any(
        dag.deadline and options["dag_id"] in (None, dag.dag_id) for dag in plan.dags
    ):
        subject = "That DAG has no" if options["dag_id"] else "No DAG has a"
        raise BadInput.because(f"{subject} deadline. Give it one, or state a wait goal.", ("wait_goal",))


def _stuck(forecast: Forecast, options: Mapping[str, Any]) -> list[str]:
    """A wait that never ends would drown every other, so it counts toward a wait goal only if it is asked about."""
    waits = forecast.result["waits"] if options["wait_goal"] and not options["resource"] else ()
    return [f"{wait['state']}/{wait['resource']}" for wait in waits if wait["never_started"]]


def measure(forecast: Forecast, options: Mapping[str, Any], before: Json | None = None) -> Json:
    """`score` falls as the goal comes nearer. A wait that only moves to another pool or queue is no gain."""
    waits = {f"{wait['state']}/{wait['resource']}": float(wait["p95_s"]) for wait in forecast.result["waits"]}
    stuck = before["stuck"] if before else _stuck(forecast, options)
    if goal := options["wait_goal"]:
        counted = {
            key: p95
            for key, p95 in waits.items()
            if options["resource"] in (None, key.partition("/")[2]) and key not in stuck
        }
        own = list(counted.values())
        moved = [p95 for key, p95 in waits.items() if before and p95 > max(goal, 1.1 * before["waits"].get(key, 0))]
        worst = max([*own, *moved], default=0)
        score = sum(max(p95 - goal, 0) for p95 in (own + moved if options["resource"] else own))
        found = {"score": score, "met": worst <= goal, "result": f"a p95 wait of {span(worst)}"}
        at_fault = {key for key, p95 in counted.items() if p95 > goal}
    else:
        totals, dags = forecast.totals, forecast.totals.model.deployment.dags
        judged, missed, lateness = (totals.by_dag(name) for name in ("judged", "missed", "lateness"))
        rows = [n for n, dag in enumerate(dags) if judged[n] and options["dag_id"] in (None, dag.spec.dag_id)]
        worst = float(max((missed[n] / judged[n] for n in rows), default=0))
        score = float(sum((missed[n] + lateness[n]) / judged[n] for n in rows))
        found = {
            "score": score,
            "met": worst <= ACCEPTABLE_MISS_CHANCE,
            "result": f"a {worst:.0%} chance of missing a deadline",
        }
        lanes = {task.lane for n in rows if missed[n] for task in dags[n].tasks if task.lane}
        at_fault = {key for lane in lanes for key in (f"scheduled/{lane.pool.resource}", f"queued/{lane.route.queue}")}
    owed: Counter[str] = Counter()
    for wait in forecast.result["waits"]:
        for part in wait["owed_to"] if f"{wait['state']}/{wait['resource']}" in at_fault else ():
            owed[part["limit"]] += part["share"] * wait["mean_s"] * wait["attempts"]
    return found | {
        "waits": waits,
        "stuck": stuck,
        "at_fault": sorted(at_fault),
        "binds": next(iter(owed.most_common(1)), ("nothing",))[0],
        "never_started": forecast.result["never_started"],
    }


@dataclass
class Adviser:
    plan: Plan
    options: Mapping[str, Any]
    simulator: Simulator
    progress: Progress

    @cached_property
    def review(self) -> Review:
        return review(self.plan)

    def try_lever(self, lever: Json) -> Json:
        """The smallest step that meets the goal, or else the one that gains most for its size."""
        before, tried, refusal = lever["before"], [], ""
        for step in lever["steps"]:
            plan = changed(self.plan, step["changes"])
            if refusal := broken_budget(self.review, review(plan)) if plan.dependencies else "":
                break
            after = measure(self.simulator.forecast(plan, self.progress), self.options, before)
            gain = 1 - after["score"] / before["score"] if after["never_started"] <= before["never_started"] else 0
            tried.append(
                step
                | {
                    "gain": round(gain, 3),
                    "meets_goal": after["met"] and gain > 0,
                    "result": after["result"],
                    "binds": after["binds"],
                }
            )
            if tried[-1]["meets_goal"]:
                return tried[-1]
        if useful := [step for step in tried if step["gain"] >= LEAST_GAIN]:
            best = max(useful, key=lambda step: step["gain"] / step["size"])
            return best | {"caveat": f"It cannot go much further: {refusal}." if refusal else ""}
        if refusal:
            return {"change": lever["title"], "why": f"It is ruled out: {refusal}."}
        effect = "only moves the wait" if any(step["gain"] < -LEAST_GAIN for step in tried) else "changes nothing"
        return {"change": lever["title"], "why": f"It {effect}: {tried[-1]['binds']} binds."}

    def advise(self, try_all: TryAll | None = None) -> Json:
        check_goal(self.plan, self.options)
        forecast = self.simulator.forecast(self.plan, part_of(self.progress, 0, 0.1, "Forecasting the plan"))
        if not forecast.result["attempts"]:
            raise BadInput.because("No run is due in this time, so there is nothing to judge. Give the DAGs schedules.")
        before = measure(forecast, self.options)
        focus = self._focus(forecast, before)
        untried = [] if before["met"] else [lever | {"before": before} for lever in levers(forecast, focus)]
        outcomes = (try_all or self._in_turn)(untried)
        helping = sorted(
            (o for o in outcomes if "gain" in o), key=lambda o: (not o["meets_goal"], -o["gain"] / o["size"])
        )
        return {
            "summary": _headline(before, helping) + _apart(before["stuck"]),
            "now": before["result"],
            "goal_met": before["met"] and not before["stuck"],
            "suggestions": helping,
            "no_help": [outcome for outcome in outcomes if "why" in outcome],
            "could_shrink": self._free_savings(forecast, before),
            "assumptions": forecast.result["assumptions"],
        }

    def _in_turn(self, untried: list[Json]) -> list[Json]:
        outcomes = []
        for done, lever in enumerate(untried):
            progress = part_of(self.progress, 0.1 + 0.8 * done / len(untried), 0, lever["title"])
            outcomes.append(Adviser(self.plan, self.options, self.simulator, progress).try_lever(lever))
        return outcomes

    def _focus(self, forecast: Forecast, before: Json) -> list[TaskNode]:
        tasks, resource, goal = (
            forecast.totals.model.review.load.tasks,
            self.options["resource"],
            self.options["wait_goal"],
        )
        if not goal:
            late = {
                row["dag_id"] for row in forecast.result["dags"] if (row["miss_chance"] or 0) > ACCEPTABLE_MISS_CHANCE
            }
            return [
                task
                for task in tasks
                if task.dag.spec.dag_id in late and self.options["dag_id"] in (None, task.dag.spec.dag_id)
            ]
        if resource and all(wait["resource"] != resource for wait in forecast.result["waits"]):
            raise BadInput.because(f"No task waits for a pool or queue called {shown(resource)}.", ("resource",))
        slow = {key.partition("/")[2] for key in before["at_fault"]}
        return [task for task in tasks if not slow.isdisjoint((lane_of(task).pool.resource, lane_of(task).route.queue))]

    def _free_savings(self, forecast: Forecast, before: Json) -> list[Json]:
        """They are confirmed together, and offered only if no wait grows."""
        savings = list(shrinkable(forecast))[:20]
        if not savings:
            return []
        plan = changed(self.plan, [change for saving in savings for change in saving["changes"]])
        after = measure(
            self.simulator.forecast(plan, part_of(self.progress, 0.9, 0.1, "Trying smaller limits")), self.options
        )
        return (
            savings if all(p95 <= 1.02 * before["waits"].get(key, 0) + 1 for key, p95 in after["waits"].items()) else []
        )


def _apart(stuck: list[str]) -> str:
    names = [resource_name(*key.split("/", 1)) for key in stuck]
    return f". That leaves out {listing(names)}, where work never starts: see the findings" if names else ""


def _headline(before: Json, helping: list[Json]) -> str:
    if before["met"]:
        return f"The goal is already met, with {before['result']}"
    if not helping:
        return f"No single change helps with {before['result']}"
    best = helping[0]
    return (
        f"{best['change']}, for {best['result']}"
        if best["meets_goal"]
        else f"No single change meets the goal. The best for its size: {best['change'][0].lower()}{best['change'][1:]}"
    )
