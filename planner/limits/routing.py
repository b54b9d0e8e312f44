"""Which executor takes a task, and which workers can then run it."""

from collections import defaultdict
from math import inf

from pydantic import MISSING

from planner.limits.kinds import WORKERS
from planner.limits.limit import Setting, State, Status
from planner.limits.versions import Behaviour
from planner.limits.workers import Dispatch, Group, Route
from planner.plan import schema

DISPATCH = {
    "CeleryExecutor": Dispatch.CELERY,
    "CeleryKubernetesExecutor": Dispatch.CELERY,
    "EdgeExecutor": Dispatch.EDGE,
    "LocalExecutor": Dispatch.LOCAL,
    "LocalKubernetesExecutor": Dispatch.LOCAL,
    "SequentialExecutor": Dispatch.LOCAL,
    "DebugExecutor": Dispatch.LOCAL,
    "KubernetesExecutor": Dispatch.CONTAINER,
    "AwsEcsExecutor": Dispatch.CONTAINER,
    "AwsBatchExecutor": Dispatch.CONTAINER,
    "AwsLambdaExecutor": Dispatch.CONTAINER,
}
HYBRIDS = ("CeleryKubernetesExecutor", "LocalKubernetesExecutor")
DEFAULT_CONCURRENCY = {Dispatch.CELERY: 16, Dispatch.EDGE: 8}


def class_name(executor: str) -> str:
    """An entry of [core] executor is a class name or a module path, with an optional `alias:`."""
    return executor.rpartition(":")[2].rpartition(".")[2]


def uses_celery(executors: list[str]) -> bool:
    return any(DISPATCH.get(class_name(executor)) is Dispatch.CELERY for executor in executors)


def _by_any_name(entries: list[str]) -> dict[str, str]:
    """A task may name an executor by its alias, its path or its class."""
    return {name: class_name(entry) for entry in entries for name in (*entry.split(":"), class_name(entry))}


class Router:
    def __init__(self, plan: schema.Plan, behaviour: Behaviour) -> None:
        self.airflow = plan.airflow
        self.workers_complete = plan.is_complete("workers")
        self.behaviour = behaviour
        entries = self._entries(plan.airflow.executors)
        self.executors = [class_name(entry) for entry in entries]
        self.by_any_name = _by_any_name(entries)
        self.teams = {team.name: self._entries(team.executors) for team in plan.airflow.teams or ()}
        self.names_in_team = {team: _by_any_name(entries + own) for team, own in self.teams.items()}
        of_teams = [entry for own in self.teams.values() for entry in own]
        self.names_in_any_team = _by_any_name(entries + of_teams)
        self.groups = [self._group(spec) for spec in plan.workers or ()]
        self.readers: dict[tuple[Dispatch, str | None], list[Group]] = defaultdict(list)
        for group in self.groups:
            for queue in [None] if group.queues is None else group.queues:
                self.readers[group.dispatch, queue].append(group)
        self.routes: dict[tuple[str, str], Route] = {}

    def _entries(self, entries: list[str]) -> list[str]:
        if self.behaviour.has_legacy_executors:
            return entries
        return [entry.replace("SequentialExecutor", "LocalExecutor") for entry in entries]

    def names_for(self, team: str | None) -> dict[str, str]:
        """The executors that a DAG of this team may name. If its team is not known, any may be its own."""
        if team is None:
            return self.names_in_any_team
        return self.names_in_team.get(team, self.by_any_name)

    def depends_on_team(self, executor: str | None) -> bool:
        """Whether a task that names this executor, or none, is treated differently from team to team."""
        if executor:
            return executor in self.names_in_any_team and executor not in self.by_any_name
        return any(class_name(own[0]) != self.executors[0] for own in self.teams.values() if own)

    def _usual_dispatch(self) -> Dispatch:
        """Of a group that names no executor: the first configured one that has workers."""
        for name in self.names_in_any_team.values():
            if DISPATCH.get(name) in DEFAULT_CONCURRENCY:
                return DISPATCH[name]
        return Dispatch.CELERY

    def _group(self, spec: schema.WorkerGroup) -> Group:
        dispatch = Dispatch(spec.executor) if spec.executor else self._usual_dispatch()
        queues = spec.queues
        if queues is MISSING:
            queues = [self.airflow.default_queue] if dispatch is Dispatch.CELERY else None
        return Group(
            name=spec.name,
            dispatch=dispatch,
            queues=queues and list(dict.fromkeys(queues)),
            queues_known=spec.queues is not None,
            concurrency=spec.concurrency or DEFAULT_CONCURRENCY[dispatch],
            min_replicas=spec.replicas,
            max_replicas=spec.replicas if spec.max_replicas is None else spec.max_replicas,
            startup=spec.startup,
            provides=spec.provides,
            scales_on=spec.scales_on,
        )

    def route(self, executor: str | None, queue: str | None, team: str | None) -> Route:
        if executor:
            name = self.names_for(team).get(executor, executor)
        else:
            name = class_name((self.teams.get(team or "") or self.executors)[0])
        key = name, queue or self.airflow.default_queue
        if key not in self.routes:
            self.routes[key] = self._new_route(*key)
        return self.routes[key]

    def _dispatch(self, executor: str, queue: str) -> Dispatch:
        if executor not in self.names_in_any_team.values():
            return Dispatch.NOT_CONFIGURED
        if executor in HYBRIDS and queue == self.airflow.kubernetes_queue:
            return Dispatch.CONTAINER
        return DISPATCH.get(executor, Dispatch.UNKNOWN)

    def _new_route(self, executor: str, queue: str) -> Route:
        route = Route(
            kind=WORKERS,
            resource=queue,
            capacity=inf,
            setting=Setting("worker", "", "replicas"),
            held_in=frozenset([State.RUNNING]),
            executor=executor,
            dispatch=self._dispatch(executor, queue),
            is_default=queue == self.airflow.default_queue,
        )
        if route.needs_worker:
            self._add_workers(route)
        if not (route.complete and route.is_understood):
            route.status = Status.UNKNOWN
        return route

    def _add_workers(self, route: Route) -> None:
        route.complete = self.workers_complete
        for group in self.readers[route.dispatch, route.queue] + self.readers[route.dispatch, None]:
            if group.queues_known and group.max_replicas:
                route.groups.append(group)
            elif group.queues_known:
                route.stopped_groups.append(group)
            elif group.max_replicas:
                route.complete = False
        if route.complete:
            route.capacity = route.slots
        if route.groups:
            route.setting = Setting("worker", route.groups[0].name, "replicas")
