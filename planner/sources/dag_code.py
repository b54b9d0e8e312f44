"""The arguments that a DAG's file gives its operators. The file is parsed, and never run or kept.

Airflow stores only an operator's templated arguments, so a sensor's execution_delta is nowhere else.
Whatever would take running the file to know is HIDDEN.
"""

import ast
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from planner.sources.code_values import HIDDEN, Constants, keyword_of, last_name

LONGEST_FILE = 2_000_000


@dataclass
class Arguments:
    """What is known of the arguments of one task."""

    given: dict[str, object] = field(default_factory=dict)
    has_all: bool = False  # An argument that is not here has its default,
    may_be_defaulted: Collection[str] = ()  # unless it is one of these, which default_args may give.

    def get(self, name: str, default: object = None) -> object:
        if name in self.given:
            return self.given[name]
        if self.has_all and name not in self.may_be_defaulted:
            return default
        return HIDDEN


@dataclass
class Call:
    """A place in the file that makes a task."""

    task_id: str | None  # None if it is worked out as the file runs.
    id_pattern: re.Pattern[str]
    dag_id: str | None  # None if the file does not say plainly.
    arguments: Arguments

    def may_make(self, dag_id: str, task_id: str) -> bool:
        return self.dag_id in (None, dag_id) and self.id_pattern.fullmatch(task_id) is not None


def parse(source: object) -> "DagCode | None":
    if not isinstance(source, str) or len(source) > LONGEST_FILE:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about the team's code, and would quote it.
            return DagCode(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class DagCode:
    def __init__(self, tree: ast.Module) -> None:
        self._constants = Constants(tree)
        self._classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        self._calls: dict[str, list[Call]] = defaultdict(list)
        # Names that are dictionary keys or attributes somewhere, and so may reach an operator by another way.
        self._set_elsewhere: set[str] = set()
        self._has_unread_defaults = False  # Some default_args come from another file, or from a function.
        self._groups_have_unread_defaults = False
        self._expansions: dict[ast.expr, ast.Call] = {}  # For a call of partial(), the expand() right after it.
        self._visit(tree, None)

    def ancestry(self, class_name: str) -> list[str]:
        """The class and its bases, as far as this file defines them."""
        names = [class_name]
        for name in names:
            if name in self._classes:
                bases = [self._constants.imported_name(base) for base in self._classes[name].bases]
                names += [base for base in bases if base not in names]
        return names

    def only_renames(self, class_name: str, bases: Collection[str]) -> bool:
        """Whether a class is one of these bases under another name, with no method of its own."""
        for name in self.ancestry(class_name):
            if name in self._classes:
                if any(isinstance(node, ast.FunctionDef) for node in self._classes[name].body):
                    return False
            elif name not in bases:
                return False
        return True

    def arguments_of(
        self, dag_id: str, task_id: str, makers: Collection[str], default_args: Collection[str] | None
    ) -> Arguments:
        """`makers` are the classes or decorators that may have made it. `default_args` are its DAG's, if known."""
        calls = [call for maker in makers for call in self._calls.get(maker, ()) if call.may_make(dag_id, task_id)]
        certain = [call for call in calls if (call.dag_id, call.task_id) == (dag_id, task_id)]
        arguments = _agreed(certain or calls)
        arguments.may_be_defaulted = self._set_elsewhere.union(default_args or ())
        if self._groups_have_unread_defaults or (default_args is None and self._has_unread_defaults):
            arguments.has_all = False
        return arguments

    def _visit(self, node: ast.AST, dag_id: str | None) -> None:
        if isinstance(node, ast.With):
            for item in node.items:
                if self._makes_a_dag(item.context_expr):
                    dag_id = self._dag_id(item.context_expr, None)
        elif isinstance(node, ast.FunctionDef):
            dag_id = self._visit_function(node)
        elif isinstance(node, ast.Call):
            self._visit_call(node, dag_id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self._set_elsewhere.add(node.value)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            self._set_elsewhere.add(node.attr)
        for child in ast.iter_child_nodes(node):
            self._visit(child, dag_id)

    def _visit_function(self, function: ast.FunctionDef) -> str | None:
        """Gives the DAG that it defines. Any other function may be called from any DAG."""
        dag_id = None
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if self._makes_a_dag(call):
                dag_id = self._dag_id(call, function.name)
            elif keyword_of(call, "task_id") is None:
                self._add_call(call, ast.Constant(function.name), None)
        return dag_id

    def _visit_call(self, call: ast.Call, dag_id: str | None) -> None:
        if defaults := keyword_of(call, "default_args"):
            if not self._constants.is_plain_mapping(defaults):
                self._has_unread_defaults = True
                self._groups_have_unread_defaults |= not self._makes_a_dag(call)
        if isinstance(call.func, ast.Attribute) and call.func.attr == "expand":
            self._expansions[call.func.value] = call
        task_id = keyword_of(call, "task_id")
        has_unpacked_arguments = any(keyword.arg is None for keyword in call.keywords)
        if last_name(call.func) in ("dict", "update"):
            self._set_elsewhere.update(keyword.arg for keyword in call.keywords if keyword.arg)
        if task_id is not None or has_unpacked_arguments:
            if stated := keyword_of(call, "dag"):
                dag = self._constants.definition(stated)
                dag_id = self._dag_id(dag, None) if self._makes_a_dag(dag) else None
            self._add_call(call, task_id, dag_id)

    def _add_call(self, call: ast.Call, task_id: ast.expr | None, dag_id: str | None) -> None:
        maker = call.func
        has_all = all(keyword.arg for keyword in call.keywords)
        given = {keyword.arg: self._constants.value(keyword.value) for keyword in call.keywords if keyword.arg}
        if isinstance(maker, ast.Attribute) and maker.attr == "partial":
            maker = maker.value
            expanded = self._expansions.get(call)
            if expanded and all(keyword.arg for keyword in expanded.keywords):
                given |= {str(keyword.arg): HIDDEN for keyword in expanded.keywords}
            else:
                has_all = False
        elif last_name(maker) == "override":
            has_all = False  # The rest are given to the decorator.
        name = self._constants.value(task_id) if task_id else HIDDEN
        # Groups put their names before a task's id, and Airflow numbers an id that is used again.
        pattern = re.compile(rf"(?:.*\.)?{self._id_pattern(task_id)}(?:__\d+)?")
        made = Call(name if isinstance(name, str) else None, pattern, dag_id, Arguments(given, has_all))
        self._calls[self._constants.imported_name(maker)].append(made)

    def _id_pattern(self, task_id: ast.expr | None) -> str:
        name = self._constants.value(task_id) if task_id else HIDDEN
        if isinstance(name, str):
            return re.escape(name)
        if not isinstance(task_id, ast.JoinedStr) or not task_id.values:
            return ".*"
        first, last = task_id.values[0], task_id.values[-1]
        return f"{_fixed_text(first)}.*{_fixed_text(last)}"

    def _makes_a_dag(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and self._constants.imported_name(node.func) in ("DAG", "dag")

    def _dag_id(self, call: ast.expr, default: str | None) -> str | None:
        assert isinstance(call, ast.Call)
        stated = call.args[0] if call.args else keyword_of(call, "dag_id")
        if stated is None:
            return default if all(keyword.arg for keyword in call.keywords) else None
        dag_id = self._constants.value(stated)
        return dag_id if isinstance(dag_id, str) else None


def _fixed_text(piece: ast.expr) -> str:
    return re.escape(str(piece.value)) if isinstance(piece, ast.Constant) else ""


def _agreed(calls: list[Call]) -> Arguments:
    """Any of these calls may have made the task, so an argument is known only if all give it alike."""
    if not calls:
        return Arguments()
    times_given = Counter(name for call in calls for name in call.arguments.given)
    given = {}
    for name, times in times_given.items():
        values = [call.arguments.given.get(name) for call in calls]
        is_agreed = times == len(calls) and all(value == values[0] for value in values)
        given[name] = values[0] if is_agreed else HIDDEN
    return Arguments(given, has_all=all(call.arguments.has_all for call in calls))
