"""Which one change brings a wait or a deadline within its goal. Each is confirmed by simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from planner.forecast.changes import changed
from planner.forecast.goals import measure
from planner.forecast.headlines import not_judged, sentence, troubles
from planner.forecast.levers import levers, peaks_of, shrinkable
from planner.forecast.replications import Progress
from planner.forecast.scenario import Json, broken_budget
from planner.forecast.simulation import Forecast, Simulator, part_of
from planner.forecast.unblocking import unblocking_levers
from planner.limits.load import lane_of
from planner.limits.model import TaskNode
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.rules.review import Review, review
from planner.wording import count, listing, resource_name, shown

LEAST_GAIN = 0.05
TryAll = Callable[[list[Json]], list[Json]]


def check_goal(plan: Plan, options: Mapping[str, Any]) -> None:
    if not options["wait_goal"] and not any(
        dag.deadline and options["dag_id"] in (None, dag.dag_id) for dag in plan.dags
    ):
        subject = "That DAG has no" if options["dag_id"] else "No DAG has a"
        raise BadInput.because(f"{subject} deadline. Give it one, or state a wait goal.", ("wait_goal",))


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
        tried, refusal = [], ""
        for step in lever["steps"]:
            plan = changed(self.plan, step["changes"])
            if refusal := broken_budget(self.review, review(plan)) if plan.dependencies else "":
                break
            tried.append(step | self._try_step(plan, lever))
            if tried[-1]["meets_goal"]:
                return tried[-1]
        useful = [step for step in tried if step["gain"] >= LEAST_GAIN]
        if "unblocks" in lever and not useful:  # Letting a task run is worth having, whatever else keeps the goal off.
            useful = tried[:1]
        if useful:
            best = max(useful, key=lambda step: step["gain"] / step["size"])
            if refusal:
                best["caveat"] = f"{best['caveat']} It cannot go much further: {refusal}.".strip()
            return best
        if refusal:
            return {"change": lever["title"], "why": f"It is ruled out: {refusal}."}
        effect = "only moves the wait" if any(step["gain"] < -LEAST_GAIN for step in tried) else "changes nothing"
        return {"change": lever["title"], "why": f"It {effect}: {tried[-1]['binds']} binds."}

    def _try_step(self, plan: Plan, lever: Json) -> Json:
        before, forecast = lever["before"], self.simulator.forecast(plan, self.progress)
        after = measure(forecast, self.options, before)
        gain = 1 - after["score"] / before["score"] if before["score"] else 0.0
        if "unblocks" in lever:
            # Work that now runs adds waits of its own, and may lead to more work that is blocked.
            meets_goal = after["met_in_full"]
            if before["met"] and before["blocked"]:  # Then the blocked tasks are all that keeps the goal off.
                gain = 1 - after["blocked"] / before["blocked"]
            gain = max(gain, 0.0)
        else:
            if after["never_started"] > before["never_started"]:
                gain = 0.0
            meets_goal = after["met"] and gain > 0
        caveats = [lever["unblocks"]] if lever.get("unblocks") else []
        if newly_late := [shown(dag_id) for dag_id in after["all_late"] if dag_id not in before["all_late"]]:
            caveats.append(f"It makes {listing(newly_late)} late.")
        return {
            "gain": round(gain, 3),
            "meets_goal": meets_goal,
            "result": after["result"],
            "binds": after["binds"],
            "caveat": " ".join(caveats),
            "stuck": after["stuck"],
            "blocked": after["blocked"],
            "peaks": peaks_of(forecast),
        }

    def advise(self, try_all: TryAll | None = None) -> Json:
        check_goal(self.plan, self.options)
        forecast = self.simulator.forecast(self.plan, part_of(self.progress, 0, 0.1, "Forecasting the plan"))
        without_runs = self._deadlines_without_runs(forecast)
        before = measure(forecast, self.options)
        focus = self._focus(forecast, before)
        untried = unblocking_levers(forecast.totals.tables.review, focus)
        if not before["met"]:
            titles = {lever["title"] for lever in untried}
            untried += [lever for lever in levers(forecast, focus) if lever["title"] not in titles]
        outcomes = (try_all or self._in_turn)([lever | {"before": before} for lever in untried])
        helping = sorted(
            (o for o in outcomes if "gain" in o), key=lambda o: (not o["meets_goal"], -o["gain"] / o["size"])
        )
        is_met = before["met_in_full"] and not without_runs
        return {
            "summary": _headline(forecast, before, helping, [entry["dag_id"] for entry in without_runs]),
            "now": before["result"],
            "goal_met": is_met,
            "suggestions": [{key: value for key, value in step.items() if key != "peaks"} for step in helping],
            "no_help": [outcome for outcome in outcomes if "why" in outcome],
            "could_shrink": self._free_savings(forecast, before, focus, helping),
            "deadlines_without_runs": without_runs,
            "assumptions": forecast.result["assumptions"],
        }

    def _deadlines_without_runs(self, forecast: Forecast) -> list[Json]:
        """Those that the goal is about. If they are all that it is about, there is no answer."""
        dags, dag_id = forecast.result["dags"], self.options["dag_id"]
        unjudged = []
        if not self.options["wait_goal"]:
            unjudged = [row for row in forecast.result["deadlines_without_runs"] if dag_id in (None, row["dag_id"])]
            if not any(dag["miss_chance"] is not None and dag_id in (None, dag["dag_id"]) for dag in dags):
                first = min(unjudged, key=lambda row: (not row["next_run"], row["next_run"] or ""))
                raise BadInput.because(
                    f"No run of {shown(first['dag_id'])} is due in this time, so its deadline cannot be judged. "
                    + first["reason"]
                )
        elif not forecast.result["attempts"] and not forecast.result["blocked_tasks"]:
            raise BadInput.because("No run is due in this time, so there is nothing to judge. Give the DAGs schedules.")
        return [row for row in unjudged if not (row["paused"] or row["ended"])]

    def _in_turn(self, untried: list[Json]) -> list[Json]:
        outcomes = []
        for done, lever in enumerate(untried):
            progress = part_of(self.progress, 0.1 + 0.8 * done / len(untried), 0, lever["title"])
            outcomes.append(Adviser(self.plan, self.options, self.simulator, progress).try_lever(lever))
        return outcomes

    def _focus(self, forecast: Forecast, before: Json) -> list[TaskNode]:
        """The tasks that keep the goal from being met."""
        tables, resource = forecast.totals.tables, self.options["resource"]
        if not self.options["wait_goal"]:
            late = set(before["late"])
            return [task for task in tables.deployment.tasks if task.lane and task.dag.dag_id in late]
        tasks = tables.review.load.tasks
        is_in_use = before["blocked"] or any(wait["resource"] == resource for wait in forecast.result["waits"])
        if resource and not is_in_use:
            raise BadInput.because(f"No task waits for a pool or queue called {shown(resource)}.", ("resource",))
        slow = {key.partition("/")[2] for key in before["at_fault"]}
        return [task for task in tasks if not slow.isdisjoint((lane_of(task).pool.resource, lane_of(task).route.queue))]

    def _free_savings(self, forecast: Forecast, before: Json, focus: list[TaskNode], helping: list[Json]) -> list[Json]:
        """They are confirmed together, and offered only if nothing gets worse, with or without a suggestion."""
        # Until it is known what meets the goal, it is not known what the tasks behind it will need.
        keep = [] if any(step["meets_goal"] for step in helping) else focus
        savings = list(shrinkable(forecast, keep, helping))[:20]
        if not savings:
            return []
        smaller = [change for saving in savings for change in saving["changes"]]
        progress = part_of(self.progress, 0.9, 0, "Trying smaller limits")
        after = measure(self.simulator.forecast(changed(self.plan, smaller), progress), self.options)
        if any(p95 > 1.02 * before["waits"].get(key, 0) + 1 for key, p95 in after["waits"].items()):
            return []
        if after["never_started"] > before["never_started"] or set(after["all_late"]) - set(before["all_late"]):
            return []
        for step in helping:
            if step["meets_goal"]:
                both = self.simulator.forecast(changed(self.plan, step["changes"] + smaller), progress)
                if not measure(both, self.options, before)["met"]:
                    return []
        return savings


def _resources(keys: list[str]) -> str:
    return listing([resource_name(*key.split("/", 1)) for key in keys])


def _headline(forecast: Forecast, before: Json, helping: list[Json], unjudged: list[str]) -> str:
    best = helping[0] if helping else None
    stuck = before["stuck"]
    if before["met_in_full"]:
        lead = "The deadlines that can be judged are kept" if unjudged else "The goal is already met"
        sentences = [f"{lead}, with {before['result']}"]
        if others := troubles(forecast.result):
            sentences.append(f"Apart from that, {'; '.join(others)}")
    elif best and best["meets_goal"]:
        sentences = [f"{best['change']}, for {best['result']}"]
        if best["stuck"]:
            sentences.append(f"That leaves out {_resources(best['stuck'])}, where work never starts")
        elif best["blocked"]:
            sentences.append(f"That leaves out {count(best['blocked'], 'task')} that can never run")
    else:
        if best:
            change = best["change"][0].lower() + best["change"][1:]
            sentences = [f"No single change meets the goal. The best for its size: {change}"]
        else:
            sentences = ["The goal is not met" if before["met"] else f"No single change helps with {before['result']}"]
        if stuck:
            sentences.append(f"Work never starts in {_resources(stuck)}: see the findings")
        elif before["blocked"]:
            sentences.append(f"{count(before['blocked'], 'task')} can never run: see the findings")
    if unjudged:
        sentences.append(sentence([not_judged(unjudged)]))
    return ". ".join(sentences)
