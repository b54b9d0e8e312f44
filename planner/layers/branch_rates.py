"""How often each branch takes each arm, from the paths that runs took and the DAG as it is now."""

from collections import defaultdict

from planner.history.runs import Paths
from planner.layers.echoes import set_learnt
from planner.layers.layer import Layer, dag_of
from planner.plan.parts import Data, Parts
from planner.plan.trigger_rules import TRIGGER_RULES, Decision, Ending, TriggerRule
from planner.serializing import from_json

LATEST_RUN = 1  # As a set of paths.
# A rate that moves by less keeps its value, or every sync would change the plan's results for nothing.
WORTH_UPDATING = 0.05


def learn_branch_rates(history: Layer, parts: Parts) -> None:
    branching = {dag_of(ref) for ref, data in parts.items() if ref[0] == "task" and data.get("branch")}
    tasks_by_dag: dict[str, dict[str, Data]] = defaultdict(dict)
    for ref, data in parts.items():
        if ref[0] != "task":
            continue
        if dag_of(ref) in branching and ("dag", dag_of(ref)) in history.evidence:
            tasks_by_dag[dag_of(ref)][ref[1].partition("/")[2]] = data
        else:
            set_learnt(history, ref, "branch_rate", None)

    for dag_id, tasks in tasks_by_dag.items():
        rates = _Dag(tasks, from_json(Paths, history.evidence["dag", dag_id])).rates()
        earlier = {name: history.learnt.get(("task", f"{dag_id}/{name}"), {}).get("branch_rate") for name in rates}
        # They are kept or replaced together, so that a branch's rates still add up.
        if all(_is_close(earlier[name], rate) for name, rate in rates.items()):
            rates = {name: rate for name, rate in earlier.items() if rate is not None}
        for task_id in tasks:
            set_learnt(history, ("task", f"{dag_id}/{task_id}"), "branch_rate", rates.get(task_id))


def _is_close(earlier: float | None, rate: float) -> bool:
    return earlier is not None and abs(earlier - rate) <= WORTH_UPDATING * min(earlier, 1 - earlier)


class _Dag:
    """Sets of paths are numbers with a bit for each, as in `Paths`."""

    def __init__(self, tasks: dict[str, Data], paths: Paths) -> None:
        self.tasks = tasks
        self.paths = paths
        self.parents = {task_id: task.get("upstream", []) for task_id, task in tasks.items()}
        self.children: dict[str, list[str]] = {task_id: [] for task_id in tasks}
        for task_id, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(task_id)

    def rates(self) -> dict[str, float]:
        rates: dict[str, float] = {}
        for task_id, task in self.tasks.items():
            if task.get("branch") == "choose":
                rates |= self._rates_of_choice(task_id)
            elif task.get("branch"):
                rates |= self._rates_of_short_circuit(task_id)
        return {task_id: float(f"{rate:.3g}") for task_id, rate in rates.items()}

    def _rates_of_choice(self, branch: str) -> dict[str, float]:
        children = self._skippable(self.children[branch])
        joins = _beyond(children, self.children)
        arms = {head: self._skipped_with([head]) for head in children if head not in joins}
        taken = {head: self._reaching_any(tasks) for head, tasks in arms.items()}
        # An arm of nothing but empty tasks leaves no attempt. It was taken when no other was.
        traceless = [head for head, tasks in arms.items() if all(map(self._leaves_no_attempt, tasks))]
        must_show = not traceless and joins.isdisjoint(children)
        on_arms = {task_id for tasks in arms.values() for task_id in tasks}
        any_taken = self._reaching_any(on_arms)
        decided = self._decided(branch, on_arms, any_taken, must_show)
        runs = self.paths.count(decided)
        if not runs:
            return {}
        rates = {head: self.paths.count(paths & decided) / runs for head, paths in taken.items()}
        for head in traceless:
            rates[head] = self.paths.count(decided & ~any_taken) / runs / len(traceless)
        return rates

    def _rates_of_short_circuit(self, branch: str) -> dict[str, float]:
        children = self._skippable(self.children[branch])
        if self.tasks[branch]["branch"] == "short_circuit":
            skipped = set(self._skippable([*children, *_beyond(children, self.children)]))
        else:
            skipped = self._skipped_with(children)
        if all(map(self._leaves_no_attempt, skipped)):
            return {}
        went_on = self._reaching_any(skipped)
        decided = self._decided(branch, skipped, went_on, must_show=False)
        if not decided:
            return {}
        return dict.fromkeys(children, self.paths.count(went_on & decided) / self.paths.count(decided))

    def _decided(self, branch: str, skippable: set[str], went_on: int, must_show: bool) -> int:
        """The paths on which it is known what the branch did. `must_show` says that any choice leaves an attempt."""
        ended = self.paths.getting_past(branch)
        unknown = self._held_up(branch, skippable) & ~went_on
        decided = ended & ~unknown
        may_be_cut_short = must_show or not self.paths.is_latest_settled
        if may_be_cut_short and not went_on & LATEST_RUN and (must_show or decided != LATEST_RUN):
            decided &= ~LATEST_RUN
        return decided

    def _held_up(self, branch: str, skippable: set[str]) -> int:
        """The paths on which the first tasks after the branch lacked another task, which failed or had not ended."""
        first = set(self.children[branch]) & skippable
        unvisited = list(first)
        while unvisited:
            task_id = unvisited.pop()
            if self._leaves_no_attempt(task_id):
                following = skippable.intersection(self.children[task_id]) - first
                first |= following
                unvisited += following
        others = _beyond(list(first), self.parents) - _beyond([branch], self.parents) - skippable - {branch}
        paths = 0
        for task_id in others:
            paths |= self.paths.reaching(task_id) & ~self.paths.getting_past(task_id)
        return paths

    def _skipped_with(self, heads: list[str]) -> set[str]:
        """These tasks, and those that cannot run if they are skipped."""
        skipped = set(heads)
        unvisited = list(heads)
        while unvisited:
            for child in self.children[unvisited.pop()]:
                if child not in skipped and self._follows_skip(child, skipped):
                    skipped.add(child)
                    unvisited.append(child)
        return skipped

    def _follows_skip(self, task_id: str, skipped: set[str]) -> bool:
        has_no_other_parent = skipped.issuperset(self.parents[task_id])
        return self._rule(task_id).decide(Ending.SKIPPED, all_ended=has_no_other_parent) is Decision.SKIP

    def _skippable(self, task_ids: list[str]) -> list[str]:
        return [task_id for task_id in task_ids if not self._rule(task_id).is_for_teardowns]

    def _rule(self, task_id: str) -> TriggerRule:
        return TRIGGER_RULES[self.tasks[task_id].get("trigger_rule", "all_success")]

    def _leaves_no_attempt(self, task_id: str) -> bool:
        return bool(self.tasks[task_id].get("empty"))

    def _reaching_any(self, task_ids: set[str]) -> int:
        paths = 0
        for task_id in task_ids:
            paths |= self.paths.reaching(task_id)
        return paths


def _beyond(first: list[str], neighbours: dict[str, list[str]]) -> set[str]:
    """The tasks that are one step or more from any of these."""
    found: set[str] = set()
    unvisited = list(first)
    while unvisited:
        for task_id in neighbours[unvisited.pop()]:
            if task_id not in found:
                found.add(task_id)
                unvisited.append(task_id)
    return found
