"""Changes to one part of a plan, carried through to the parts that refer to it."""

from collections.abc import Iterator

from planner.plan.parts import KINDS, SETTINGS, Data, Parts, Ref, describe, join, with_defaults
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate
from planner.plan.schema import Plan


def put(parts: Parts, kind: str, data: Data, *, replacing: str | None = None, dag_id: str = "") -> tuple[Plan, str]:
    """The plan with a part added or replaced, and that part's key. Problems are located within that part."""
    if kind == "settings":
        return _validate_part(parts | {SETTINGS: data}), ""
    if kind == "task" and ("dag", dag_id) not in parts:
        raise BadInput.because(f"There is no DAG {dag_id!r}.", ("dag_id",))
    if kind == "dag" and "tasks" in data:
        raise BadInput.because("Tasks are added one by one, or by importing a whole plan.", ("tasks",))
    key = KINDS[kind].key(data)
    if kind == "task":
        key = f"{dag_id}/{key}"
    if key != replacing and (kind, key) in parts:
        raise BadInput.because(f"The {describe((kind, key))} already exists.", KINDS[kind].key_fields[-1:])
    if replacing not in (None, key):
        with_defaults(kind, data)  # A bad new name is refused here, before it spreads to other parts.
        parts = dict(_follow(parts, (kind, str(replacing)), key))
    return _validate_part(parts | {(kind, key): data}), key


def with_one_width(current: Data, data: Data) -> Data:
    """map_count and map_spread both say how wide a task is, so the one that an edit sets replaces the other."""
    is_new = {name: bool(data.get(name)) and data[name] != current.get(name) for name in ("map_count", "map_spread")}
    if is_new["map_count"] == is_new["map_spread"]:
        return data
    outdated = "map_spread" if is_new["map_count"] else "map_count"
    return {name: value for name, value in data.items() if name != outdated}


def remove(parts: Parts, ref: Ref) -> Plan:
    return validate(join(without(parts, ref)))


def without(parts: Parts, ref: Ref) -> Parts:
    return dict(_follow(parts, ref, None))


def _follow(parts: Parts, ref: Ref, new_key: str | None) -> Iterator[tuple[Ref, Data]]:
    """Every part after `ref` is renamed, or removed if there is no new key."""
    dag_id, _, task_id = ref[1].partition("/")
    for (kind, key), data in parts.items():
        if kind == "task" and new_key:
            data = _with_new_name(data, ref, new_key)
        in_dag = kind in ("task", "backfill") and key.partition("/")[0] == dag_id
        if (kind, key) == ref:
            if new_key is not None:
                yield (kind, new_key), data
        elif ref[0] == "dag" and in_dag:
            if new_key is not None:
                renamed = data | {"dag_id": new_key} if kind == "backfill" else data
                yield (kind, new_key + key[len(dag_id) :]), renamed
        elif ref[0] == "task" and in_dag and task_id in data.get("upstream", ()):
            yield (kind, key), data | {"upstream": _upstream_after(data["upstream"], task_id, new_key)}
        else:
            yield (kind, key), data


def _upstream_after(upstream: list[str], old_id: str, new_key: str | None) -> list[str]:
    if new_key is None:
        return [name for name in upstream if name != old_id]
    new_id = new_key.partition("/")[2]
    return [new_id if name == old_id else name for name in upstream]


def _with_new_name(task: Data, renamed: Ref, new_key: str) -> Data:
    """A pool or queue stays a plain name, but what only the plan knows follows a rename."""
    kind, old_key = renamed
    if kind in ("dag", "task") and f"{task.get('waits_for')}/".startswith(f"{old_key}/"):
        return task | {"waits_for": new_key + task["waits_for"][len(old_key) :]}
    if kind == "dependency" and "uses" in task:
        return task | {"uses": [use | {"name": new_key} if use["name"] == old_key else use for use in task["uses"]]}
    return task


def _validate_part(parts: Parts) -> Plan:
    try:
        return validate(join(parts))
    except BadInput as error:
        raise BadInput(_within_part(error.problems)) from None


def _within_part(problems: list[Problem]) -> list[Problem]:
    """The rest of the plan was valid, so every problem stems from the edited part."""
    unique = {}
    for problem in problems:
        location = problem.location
        if location[:1] == ("airflow",):
            location = location[1:]
        elif location[:1] != ("partial",) and len(location) > 1:
            location = location[4:] if location[2:3] == ("tasks",) else location[2:]
        unique[location, problem.message] = Problem(problem.message, location)
    return list(unique.values())
