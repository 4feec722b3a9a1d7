"""Finds the names that a module uses, following its aliases through its scopes.

A name is dotted, and "()" in it stands for a call's result. It begins with an imported module,
with `@` for a function or class of this module, or with `?` for an object of unknown type.
"""

import ast
import builtins
import enum
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from feedline.check.conditions import catches_missing_names, may_skip_the_rest, outcome

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_PYTHON_2 = {"basestring", "execfile", "long", "raw_input", "reload", "unichr", "unicode", "xrange"}


class Kind(enum.Enum):
    IMPORT = enum.auto()
    CALL = enum.auto()  # also what is as good as called: a base class, a decorator, a callback
    MENTION = enum.auto()


class Use(NamedTuple):
    line: int
    names: tuple[str, ...]  # its full name; after `import *`, each that it could have
    kind: Kind
    owner: str  # the function or class whose use reaches it; "" for the module itself
    certain: bool  # to be reached whenever its owner is
    call: ast.Call | None = None


class Binding(NamedTuple):
    names: tuple[str, ...] = ()  # () for a value that only running could tell
    certain: bool = True  # False if a branch decides


class Outline(NamedTuple):
    uses: list[Use]
    bindings: dict[str, Binding]  # the module's globals
    starred: list[str]
    members: dict[str, list[str]]  # each class's methods


def outline(module: ast.Module, is_main: bool) -> Outline:
    finder = _Finder(module, is_main)
    finder.visit_block(module.body)
    bindings = finder.scope.maps[0]
    # A function's body sees the names around it as they are when it is called, at the end.
    for finder.owner, function, enclosing in finder.functions:  # noqa: B020
        finder.scope = enclosing.new_child(dict.fromkeys(_bound_in(function), Binding()))
        finder.visit_block(function.body if isinstance(function.body, list) else [function.body])
    return Outline(finder.uses, dict(bindings), finder.starred, finder.members)


def _bound_in(scope: ast.AST) -> set[str]:
    """The names that a scope, or any scope inside it, binds other than by an import."""
    names, outer = set(), set()
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
        elif node is not scope and not isinstance(node, ast.alias) and hasattr(node, "name"):
            names.add(node.name)  # a function, a class or a caught exception
    return names - outer


class _Finder(ast.NodeVisitor):
    def __init__(self, module: ast.Module, is_main: bool) -> None:
        self.uses: list[Use] = []
        self.scope: ChainMap[str, Binding] = ChainMap()
        self.functions: list[tuple[str, _Function, ChainMap[str, Binding]]] = []
        self.members: dict[str, list[str]] = {}
        self.starred: list[str] = []
        self.owner = self._class = ""
        self._is_main, self._certain, self._in_branch = is_main, True, False
        self._defined = _bound_in(module) | set(dir(builtins)) | {"__file__"}

    def visit_block(self, nodes: Iterable[ast.AST], certain: bool = True) -> None:
        before = self._certain
        self._certain &= certain
        for node in nodes:
            self.visit(node)
            if isinstance(node, ast.stmt) and may_skip_the_rest(node):
                self._certain = False
        self._certain = before

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        self.visit(node.test)
        known = outcome(node.test, self._is_main)
        for taken, branch in ((True, node.body), (False, node.orelse)):
            if known in (None, taken):
                with self._branch(known is None):
                    self.visit_block(
                        branch if isinstance(branch, list) else [branch], known is not None
                    )

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        self.visit_block(node.values[1:], certain=False)

    def visit_Try(self, node: ast.Try) -> None:
        self.visit_block(node.body + node.orelse, not catches_missing_names(node))
        self.visit_block(node.handlers, certain=False)
        self.visit_block(node.finalbody)

    def visit_match_case(self, node: ast.match_case) -> None:
        with self._branch(True):
            self.visit_block(node.body, certain=False)

    def visit_For(self, node: ast.For | ast.While | ast.With) -> None:
        parts = list(ast.iter_child_nodes(node))
        self.visit_block(part for part in parts if not isinstance(part, ast.stmt))
        self.visit_block(part for part in parts if isinstance(part, ast.stmt))

    visit_While = visit_With = visit_For

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._use(alias, Binding((alias.name,)), Kind.IMPORT)
            root = alias.name.partition(".")[0]
            self._bind(alias.asname or root, Binding((alias.name if alias.asname else root,)))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        prefix = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            self._use(alias, binding := Binding((prefix + alias.name,)), Kind.IMPORT)
            if alias.name == "*":
                self.starred.append(prefix)
            else:
                self._bind(alias.asname or alias.name, binding)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        if isinstance(node.value, ast.Constant) and node.value.value is None:
            return  # as in `except ImportError: fluid = None`
        binding = self._binding(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self._bind(target.id, binding)

    def visit_Call(self, node: ast.Call) -> None:
        self._visit_named(node.func, Kind.CALL, node)
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            self._visit_handed_on(argument)

    def visit_Return(self, node: ast.Return) -> None:
        if node.value is not None:
            self._visit_handed_on(node.value)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        operand: ast.expr = node
        while isinstance(operand, ast.BinOp):  # a long sum is too deep for recursion
            self.visit(operand.right)
            operand = operand.left
        self.visit(operand)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load):
            self._visit_named(node, Kind.MENTION)
        else:
            self.visit(node.value)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._visit_named(node, Kind.MENTION)
        else:
            self.scope[node.id] = Binding()

    def visit_FunctionDef(self, node: _Function) -> None:
        for decorator in getattr(node, "decorator_list", ()):
            self._visit_named(decorator, Kind.CALL)
        self.visit(node.args)
        own_name = getattr(node, "name", "lambda")
        name = self._qualified(own_name, node)
        self.functions.append((name, node, self.scope))
        if self._class:
            self.members[self._class].append(own_name)
        if not isinstance(node, ast.Lambda):
            self._bind(own_name, Binding((f"@{name}",)))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        name, first_method = self._qualified(node.name, node), len(self.functions)
        outer, owner, outer_class = self.scope, self.owner, self._class
        for base in node.bases:
            self.visit(base)
            self.owner = name  # making an instance uses the base
            self._use(base, self._binding(base), Kind.CALL)
            self.owner = owner
        self.scope, self._class, self.members[name] = outer.new_child(), name, []
        self.visit_block([*node.decorator_list, *node.body])
        # Methods do not see their class's names: a method `layers` leaves the module alone.
        self.functions[first_method:] = [(n, f, outer) for n, f, _ in self.functions[first_method:]]
        self.scope, self._class = outer, outer_class
        self._bind(node.name, Binding((f"@{name}",)))

    def visit_ListComp(self, node: _Comprehension) -> None:
        outer = self.scope
        self.scope = outer.new_child(dict.fromkeys(_bound_in(node), Binding()))
        self.generic_visit(node)
        self.scope = outer

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _visit_handed_on(self, node: ast.expr) -> None:
        """A function that is passed or returned, such as a reader, is there to be called."""
        self.visit(node)
        if isinstance(node, ast.Lambda):
            self._use(node, Binding((f"@{self._qualified('lambda', node)}",)), Kind.CALL)
        elif isinstance(node, ast.Name) and re.fullmatch(
            r"@[^(]*", "".join(self._binding(node).names)
        ):
            self._use(node, self._binding(node), Kind.CALL)

    def _visit_named(self, node: ast.expr, kind: Kind, call: ast.Call | None = None) -> None:
        binding = self._binding(node)
        self._use(node, binding, kind, call)
        if isinstance(node, ast.Attribute) and kind is Kind.CALL:
            is_object = not binding.names or "()" in binding.names[0]
            if is_object:
                self._use(node, Binding((f"?.{node.attr}",)), kind)
        while isinstance(node, ast.Attribute):
            node = node.value
        if not isinstance(node, ast.Name):
            self.visit(node)

    def _use(
        self, node: ast.expr | ast.alias, binding: Binding, kind: Kind, call: ast.Call | None = None
    ) -> None:
        if binding.names:
            certain = self._certain and binding.certain
            self.uses.append(Use(node.lineno, binding.names, kind, self.owner, certain, call))

    def _bind(self, name: str, binding: Binding) -> None:
        self.scope[name] = binding._replace(certain=binding.certain and not self._in_branch)

    def _binding(self, node: ast.expr) -> Binding:
        if isinstance(node, ast.Attribute | ast.Call):
            inner, suffix = (
                (node.func, "()") if isinstance(node, ast.Call) else (node.value, f".{node.attr}")
            )
            names, certain = self._binding(inner)
            return Binding(tuple(name + suffix for name in names), certain)
        if not isinstance(node, ast.Name):
            return Binding()
        if node.id in self.scope or node.id in self._defined:
            return self.scope.get(node.id, Binding())
        if node.id in _PYTHON_2 and not self.starred:
            return Binding((f"builtins.{node.id}",))
        return Binding(tuple(prefix + node.id for prefix in self.starred))

    def _qualified(self, name: str, node: ast.stmt | ast.expr) -> str:
        if self._class:
            return f"{self._class}/{name}"
        return f"{name}:{node.lineno}"

    @contextmanager
    def _branch(self, is_open: bool) -> Iterator[None]:
        before = self._in_branch
        self._in_branch |= is_open
        yield
        self._in_branch = before
