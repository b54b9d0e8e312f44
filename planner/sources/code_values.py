"""The values of plain expressions in a DAG's file: literals, lengths of time, states and names that are set once."""

import ast
from collections import Counter
from datetime import timedelta
from enum import Enum


class NoValue(Enum):
    HIDDEN = "It may be anything."
    FUNCTION = "It is a function."


HIDDEN, FUNCTION = NoValue.HIDDEN, NoValue.FUNCTION
LENGTHS_OF_TIME = ("timedelta", "duration", "Duration")
STATES = ("State", "TaskInstanceState", "DagRunState")
GROUP_MAKERS = ("TaskGroup", "task_group")
# Names can refer to each other in a circle, or twice each in a long chain.
MOST_STEPS = 200


def last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def keyword_of(call: ast.Call, name: str) -> ast.expr | None:
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    return None


class Constants:
    def __init__(self, tree: ast.Module) -> None:
        self._imported: dict[str, str] = {}
        self._functions: set[str] = set()
        self._steps_left = 0
        bindings: Counter[str] = Counter()
        assigned: dict[str, ast.expr] = {}
        self._changed: set[str] = set()  # Names whose methods are called, as a list's append is.
        for node in ast.walk(tree):
            if name := _bound_by(node):
                bindings[name] += 1
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                assigned[node.targets[0].id] = node.value
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.value:
                assigned[node.target.id] = node.value
            elif isinstance(node, ast.withitem) and isinstance(node.optional_vars, ast.Name):
                assigned[node.optional_vars.id] = node.context_expr
            elif isinstance(node, ast.alias) and node.asname:
                self._imported[node.asname] = node.name.rpartition(".")[2]
            elif isinstance(node, ast.FunctionDef):
                self._functions.add(node.name)
            elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
                self._changed.add(node.value.id)
        self._set_once = {name: value for name, value in assigned.items() if bindings[name] == 1}
        self._has_groups = any(_makes_groups(node) for node in ast.walk(tree))
        self._functions = {name for name in self._functions if bindings[name] == 1}

    def imported_name(self, node: ast.expr) -> str:
        """The name that a class or function has in the module that it came from."""
        name = last_name(node)
        return self._imported.get(name, name)

    def definition(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            return self._set_once.get(node.id, node)
        return node

    def is_plain_mapping(self, node: ast.expr) -> bool:
        """Whether all its keys are written out in this file."""
        node = self.definition(node)
        if isinstance(node, ast.Dict):
            return all(isinstance(key, ast.Constant) for key in node.keys)
        if isinstance(node, ast.Call) and last_name(node.func) == "dict":
            return not node.args and all(keyword.arg for keyword in node.keywords)
        return False

    def value(self, node: ast.expr) -> object:
        self._steps_left = MOST_STEPS
        try:
            return self._value(node)
        except (TypeError, ValueError, ArithmeticError):
            return HIDDEN

    def _value(self, node: ast.expr) -> object:
        self._steps_left -= 1
        if self._steps_left < 0:
            return HIDDEN
        match node:
            case ast.Constant():
                return node.value
            case ast.Lambda():
                return FUNCTION
            case ast.Name():
                return self._named(node.id)
            case ast.List() | ast.Tuple() | ast.Set():
                items = [self._value(item) for item in node.elts]
                return HIDDEN if HIDDEN in items else items
            case ast.Attribute(attr="dag_id" | "task_id"):
                return self._id_of(node)
            case ast.Attribute():
                return self._state(node)
            case ast.Call():
                return self._length_of_time(node)
            case ast.UnaryOp(op=ast.USub()):
                return _calculated(ast.Mult(), -1, self._value(node.operand))
            case ast.BinOp():
                return _calculated(node.op, self._value(node.left), self._value(node.right))
        return HIDDEN

    def _named(self, name: str) -> object:
        if name in self._functions:
            return FUNCTION
        if name not in self._set_once:
            return HIDDEN
        value = self._value(self._set_once[name])
        return HIDDEN if isinstance(value, list) and name in self._changed else value

    def _id_of(self, node: ast.Attribute) -> object:
        """As in `external_dag_id=parent.dag_id`. A group would put its own name before a task's id."""
        made = self.definition(node.value)
        if not isinstance(made, ast.Call) or (node.attr == "task_id" and self._has_groups):
            return HIDDEN
        maker = self.imported_name(made.func)
        if node.attr == "dag_id" and maker == "DAG" and made.args:
            return self._value(made.args[0])
        stated = keyword_of(made, node.attr)
        # A function may do anything with the id that it is given.
        return self._value(stated) if stated and maker[:1].isupper() else HIDDEN

    def _state(self, node: ast.Attribute) -> object:
        if node.attr == "value" and isinstance(node.value, ast.Attribute):
            node = node.value
        if self.imported_name(node.value) in STATES and node.attr.isupper():
            return node.attr.lower()
        return HIDDEN

    def _length_of_time(self, call: ast.Call) -> object:
        if self.imported_name(call.func) not in LENGTHS_OF_TIME:
            return HIDDEN
        amounts = [_number(self._value(amount)) for amount in call.args]
        by_unit = {str(keyword.arg): _number(self._value(keyword.value)) for keyword in call.keywords}
        return timedelta(*amounts, **by_unit)


def _makes_groups(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return node.name in GROUP_MAKERS
    if isinstance(node, ast.keyword):
        return node.arg in GROUP_MAKERS
    return isinstance(node, ast.expr) and last_name(node) in GROUP_MAKERS


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    return None


def _number(value: object) -> float:
    if not isinstance(value, int | float):
        raise TypeError
    return float(value)


def _calculated(sign: ast.operator, left: object, right: object) -> object:
    if isinstance(left, timedelta) or isinstance(right, timedelta):
        seconds = _calculated(sign, _in_seconds(left), _in_seconds(right))
        return timedelta(seconds=_number(seconds))
    match sign:
        case ast.Add():
            return _number(left) + _number(right)
        case ast.Sub():
            return _number(left) - _number(right)
        case ast.Mult():
            return _number(left) * _number(right)
    return HIDDEN


def _in_seconds(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else value
