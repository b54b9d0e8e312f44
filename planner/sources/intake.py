"""One import: lay everything that was read onto a plan's stack."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from planner.history import attempts
from planner.layers import typed
from planner.layers.branch_rates import learn_branch_rates
from planner.layers.kinds import HELM, SourceKind
from planner.layers.layer import ALL_OF, GAVE_ALL, Layer, Stack, dag_of
from planner.layers.overlay import existing, levels_of, resolve
from planner.layers.readings import accept
from planner.layers.remarks import remark_on_clashes
from planner.layers.settle import stated_parts
from planner.plan.parts import SETTINGS, Parts, Ref, checked, describe
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate_text
from planner.sources import celery, compose, helm, learning, serialized, worker_groups
from planner.sources.airflow.carrying_over import carry_over
from planner.sources.airflow.deployment import LiveReading
from planner.sources.config import Config, config_reading, guess_version, major_by_options
from planner.sources.contradictions import measure, note_contradictions, relearn
from planner.sources.evidence import add_evidence
from planner.sources.files import Files, reading_file
from planner.sources.plan_files import combined
from planner.sources.reading import Reading
from planner.wording import count


@dataclass
class Intake:
    files: Files = field(default_factory=Files)
    live: LiveReading | None = None
    version: str | None = None  # As the person chose it, whatever the sources say.
    relearn: bool = False  # History's values replace those that files state.

    @property
    def with_attempts(self) -> list[Reading]:
        readings = [*self.files.ready, *([self.live] if self.live else [])]
        return [reading for reading in readings if reading.attempts is not None]

    def take_attempts(self) -> pl.DataFrame | None:
        """Each reading's attempts are laid over those before it, with a note of the rows in which they disagree."""
        whole = None
        for reading in self.with_attempts:
            assert reading.attempts is not None
            merged = attempts.overlay(attempts.none() if whole is None else whole, reading.attempts)
            whole, reading.attempts = merged.attempts, None  # They may be hundreds of megabytes.
            if merged.replaced:
                reading.notes.append(
                    f"It updates {count(merged.replaced, 'attempt')} of an earlier file with other values."
                )
            if merged.outdated:
                reading.notes.append(
                    f"It is out of date on {count(merged.outdated, 'attempt')} that an earlier file has."
                )
        return whole


def blank_stack(name: str) -> Stack:
    stack = Stack()
    stack.held.settings["name"] = name
    return stack


def lay(stack: Stack, intake: Intake, history: pl.DataFrame | None, author: str = "", name: str = "") -> list[Layer]:
    """Give the layers that were read. `history` is all of it, if any is new. `name` overrides a plan file's."""
    files, read = intake.files, list[Layer]()
    plan_file = None
    if files.plans:
        parts, name_in_file = combined(files.plans), files.plan_name
        parts[SETTINGS]["name"] = name or name_in_file
        plan_file = _accept_plan_file(stack, parts)
    before = existing(stack)
    if intake.live or files.has_sources:
        _reopen_empty_lists(stack, before)
    readings = _from_files(intake, stack)
    for reading in readings:
        if reading.kind is SourceKind.SERIALIZED:
            serialized.defer_to_live_limits(reading, stack)
        read.append(accept(stack, reading, reading.newly_read))
    if intake.live:
        carry_over(intake.live, stack, before)
        read.append(accept(stack, intake.live, intake.live.newly_read))
    read += _inspection(files, stack)
    if intake.version:
        typed.state(stack, SETTINGS, checked("settings", {"version": intake.version}), author)
    learnt = None
    if history is not None and len(history):
        learnt = lay_history(stack, history)
        read.append(learnt)
    now = existing(stack)
    _check_references(files, readings, now, stack)
    if learnt and intake.relearn:
        learn_branch_rates(learnt, stated_parts(stack).parts)
        relearn(stack, learnt, now)
    read = [layer for layer in read if layer in stack.sources]
    remark_on_clashes(stack, read, before, now)
    note_contradictions(stack, [*read, plan_file] if plan_file else read, now)
    if plan_file and plan_file.notes:
        read.append(plan_file)
    return read


def lay_plan_file(stack: Stack, parts: Parts) -> None:
    """An import of nothing but a plan file."""
    note_contradictions(stack, [_accept_plan_file(stack, parts)], parts)


def _accept_plan_file(stack: Stack, parts: Parts) -> Layer:
    typed.record_plan_file(stack, parts)
    return accept(stack, Layer(SourceKind.PLAN_FILE, "", memo={GAVE_ALL: True}))


def lay_history(stack: Stack, history: pl.DataFrame) -> Layer:
    layer = learning.from_history(history, stack)
    add_evidence(layer, history, stack.latest(SourceKind.HISTORY))
    layer.measured = measure(history, layer.learnt)
    return accept(stack, layer)


def _reopen_empty_lists(stack: Stack, listed: Collection[Ref]) -> None:
    """The empty lists of a plan that was just created are not a statement that there are none."""
    kinds = {kind for kind, _ in listed}
    if "task" not in kinds:
        for kind in ALL_OF.keys() - kinds:
            stack.held.settings.pop(ALL_OF[kind], None)


def _from_files(intake: Intake, stack: Stack) -> list[Reading]:
    """Old option names depend on the version, and Compose takes its variables from .env."""
    files, readings, base = intake.files, [], Config()
    version = _version(intake, stack)
    for name, options in files.configs:
        with reading_file(name):
            major = major_by_options(options)
            config = Config.of(options, version or major)
            readings.append(config_reading(SourceKind.CFG, name, config, version or major))
            if major and not version:
                guess_version(major, "the names of its options", readings[-1])
            base |= config
    for file in files.environments:
        with reading_file(file.name):
            config = Config.of_environment(file.variables, version)
            if config.values or not files.compose:
                readings.append(config_reading(SourceKind.ENVIRONMENT, file.name, config, version))
    return readings + _deployments(files, stack, base, version) + files.ready


def _version(intake: Intake, stack: Stack) -> str | None:
    if intake.version:
        return intake.version
    if intake.live:
        return intake.live.settings["version"]
    for reading in _deployments(intake.files, stack, Config(), None):
        if version := reading.settings.get("version"):
            return version
    return resolve(SETTINGS, levels_of(stack)).values.get("version")


def _deployments(files: Files, stack: Stack, base: Config, version: str | None) -> list[Reading]:
    readings = []
    if files.compose:
        earlier = [layer for layer in stack.sources if layer.kind is SourceKind.COMPOSE]
        with reading_file(", ".join(file.name for file in files.compose)):
            readings.append(compose.read_compose(files.compose, files.environments, base, version, earlier))
    if files.helm:
        with reading_file(", ".join(file.name for file in files.helm)):
            known = helm.Known(base, version, partial(_scales_without_helm, stack))
            readings.append(helm.read_helm(files.helm, stack.latest(*HELM), known))
    return readings


def _scales_without_helm(stack: Stack, worker: Ref) -> bool:
    others = [level for level in levels_of(stack) if level.kind not in HELM]
    return resolve(worker, others).values.get("max_replicas") is not None


def _inspection(files: Files, stack: Stack) -> list[Layer]:
    earlier = stack.latest(SourceKind.INSPECTION)
    if not files.inspections:
        refit_inspection(stack)
        return []
    names, inspections = zip(*files.inspections, strict=True)
    reading = celery.read_inspections(", ".join(names), list(inspections), earlier)
    worker_groups.fit_to_groups(reading, stack)
    return [accept(stack, reading, worker_groups.only_what_replied(reading, list(inspections)))]


def refit_inspection(stack: Stack) -> None:
    inspection = stack.latest(SourceKind.INSPECTION)
    if inspection and inspection.memo:
        worker_groups.fit_to_groups(inspection, stack)


def _check_references(files: Files, readings: list[Reading], listed: Collection[Ref], stack: Stack) -> None:
    """What a person writes must name things that some layer has, although a stronger one may hide them."""
    known = {*listed, *stack.held.parts, *(ref for reading in readings for ref in reading.parts)}
    for file in files.plans:
        if file.refers_outside(known):
            with reading_file(file.name):
                validate_text(file.document, file.text, elsewhere=known)
    problems = []
    for reading in readings:
        if reading.kind is SourceKind.TASK_TABLE:
            for ref, task in reading.parts.items():
                for name in task.get("upstream", ()):
                    if ("task", f"{dag_of(ref)}/{name}") not in known:
                        place = f"{reading.name}: {describe(ref)}"
                        problems.append(Problem(f"This DAG has no task {name!r}.", ("upstream",), file=place))
    if problems:
        raise BadInput(problems)
