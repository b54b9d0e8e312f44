"""What a task's operator means for a plan: whether it waits, triggers, branches, or does what is not modelled."""

from collections.abc import Collection
from dataclasses import dataclass, field

from planner.layers.layer import Layer, Place, Question
from planner.layers.unmodelled import Unmodelled, as_field
from planner.plan.parts import Data
from planner.sources import waits
from planner.sources.code_values import HIDDEN
from planner.sources.dag_code import Arguments, DagCode
from planner.sources.dag_facts import TaskFacts, unmodelled_rules

SENSOR, TRIGGER = "ExternalTaskSensor", "TriggerDagRunOperator"
APPROVAL = "ApprovalOperator"
ASK_A_PERSON = {"HITLOperator", "HITLBranchOperator", "HITLEntryOperator", APPROVAL}
SHORT_CIRCUITS = {"ShortCircuitOperator", "_ShortCircuitDecoratedOperator", APPROVAL}
# What makes a decorated short circuit, in a DAG's file.
DECORATORS = ("short_circuit", "short_circuit_task", "override")


@dataclass
class DagContext:
    """What a source knows of a task's DAG, and of the others."""

    dag_id: str
    code: DagCode | None
    default_args: Collection[str] | None  # Their names. None if the source does not show them.
    groups: waits.Groups
    has_awaiting_input: bool  # Airflow before 3.3 defers a task that waits for a person.


@dataclass
class Operator:
    class_name: str
    module: str
    template_fields: Collection[str]
    stored: Arguments = field(default_factory=Arguments)  # What Airflow itself holds of its arguments.
    can_skip: bool | None = None  # Whether it may skip what follows it. None if the source does not show that.
    has_retry_policy: bool = False
    depends_as: str | None = None  # How the DAG's list of dependencies has it: sensor or trigger.

    @property
    def is_airflows(self) -> bool:
        return self.module.startswith("airflow.") and ".example_dags." not in self.module

    @property
    def is_external_sensor(self) -> bool:
        """An ExternalTaskMarker has the other templated fields too."""
        return self.depends_as == "sensor" or "external_task_ids" in self.template_fields

    @property
    def is_trigger(self) -> bool:
        return self.depends_as == "trigger" or "trigger_dag_id" in self.template_fields

    @property
    def needs_code(self) -> bool:
        """Whether its DAG's file may tell more than Airflow does."""
        return self.is_external_sensor or self.is_trigger or self.class_name in SHORT_CIRCUITS or not self.is_airflows


def describe(operator: Operator, task: Data, dag: DagContext, facts: TaskFacts) -> None:
    """Add to the facts of a task. `task` is Airflow's own record of it."""
    ancestry = dag.code.ancestry(operator.class_name) if dag.code else [operator.class_name]
    reasons = unmodelled_rules(task)
    if operator.has_retry_policy:
        reasons.append(Unmodelled.RETRY_POLICY)
    if "SubDagOperator" in ancestry:
        reasons.append(Unmodelled.SUB_DAG)
    if operator.is_external_sensor or SENSOR in ancestry:
        arguments = _arguments(operator, {SENSOR}, dag, facts)
        reasons += waits.describe_sensor(arguments, task, dag.groups, facts)
    elif operator.is_trigger or TRIGGER in ancestry:
        reasons += waits.describe_trigger(_arguments(operator, {TRIGGER}, dag, facts), task, facts)
    elif ASK_A_PERSON.intersection(ancestry):
        facts.guesses["sensor"] = "awaiting_input" if dag.has_awaiting_input else "deferred"
    _describe_branch(operator, ancestry, dag, facts)
    # A doubt is only a guess, so that any source that knows clears it.
    target = facts.guesses if Unmodelled.HIDDEN_TARGET in reasons else facts.fields
    target["not_modelled"] = as_field(reasons)


def _arguments(operator: Operator, bases: Collection[str], dag: DagContext, facts: TaskFacts) -> Arguments:
    """A subclass with methods of its own may pass on any arguments, whatever it was given."""
    stored, name = operator.stored, operator.class_name
    is_plain = operator.is_airflows and name in bases
    if dag.code and not operator.is_airflows:
        is_plain = name not in bases and dag.code.only_renames(name, bases)
    if not is_plain:
        return Arguments(stored.given)
    if stored.has_all or dag.code is None:
        return stored
    makers = DECORATORS if name.endswith("DecoratedOperator") else [name]
    written = dag.code.arguments_of(dag.dag_id, str(facts.fields["task_id"]), makers, dag.default_args)
    if any(_differ(written.given.get(key, HIDDEN), stored.given.get(key, HIDDEN)) for key in waits.DAG_ARGUMENTS):
        return stored  # That call made some other task.
    return Arguments(written.given | stored.given, written.has_all, written.may_be_defaulted)


def _differ(written: object, stored: object) -> bool:
    return isinstance(written, str) and isinstance(stored, str) and written != stored


def _describe_branch(operator: Operator, ancestry: list[str], dag: DagContext, facts: TaskFacts) -> None:
    if SHORT_CIRCUITS.intersection(ancestry):
        default = APPROVAL not in ancestry
        skips_all = _arguments(operator, SHORT_CIRCUITS, dag, facts).get("ignore_downstream_trigger_rules", default)
        if isinstance(skips_all, bool):
            facts.fields["branch"] = _short_circuit(skips_all)
        else:
            facts.guesses["branch"] = _short_circuit(default)
    elif "LatestOnlyOperator" in ancestry:
        facts.fields["branch"] = "short_circuit_children"
    elif operator.can_skip is False:
        facts.fields["branch"] = None
    elif operator.is_airflows:
        facts.fields["branch"] = "choose" if "Branch" in operator.class_name else None
    elif any(_is_airflows_branch(name) for name in ancestry[1:]):
        facts.fields["branch"] = "choose"
    elif "Branch" in operator.class_name and operator.can_skip:
        facts.guesses["branch"] = "choose"
    elif operator.can_skip:
        facts.guesses["branch"] = "short_circuit_children"  # Any child may be skipped, and all may run together.


def _is_airflows_branch(class_name: str) -> bool:
    return class_name == "BranchMixIn" or ("Branch" in class_name and class_name.endswith("Operator"))


def _short_circuit(skips_all: bool) -> str:
    return "short_circuit" if skips_all else "short_circuit_children"


def ask_about_waits(layer: Layer, how_to_give_code: str) -> None:
    places = [Place(*ref, "execution_delta") for ref, guess in layer.guesses.items() if "execution_date_fn" in guess]
    if places:
        how = f"Only the DAG's file has execution_delta. {how_to_give_code}"
        layer.questions.append(Question("The logical date that {} waits for", how, places, names_its_parts=True))
