"""Finds the imported names that a module uses, following its aliases through its scopes."""

import ast
import builtins
from collections import ChainMap
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Use(NamedTuple):
    line: int
    names: tuple[str, ...]  # its full dotted name; after `import *`, each that it could have
    call: ast.Call | None = None


def find_uses(module: ast.Module) -> list[Use]:
    finder = _Finder(module)
    finder.visit(module)
    # A function's body sees the names around it as they are when it is called, at the end.
    for function, enclosing in finder.functions:
        finder.scope = enclosing.new_child(dict.fromkeys(_bound_in(function), ()))
        for node in function.body if isinstance(function.body, list) else [function.body]:
            finder.visit(node)
    return finder.uses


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
    def __init__(self, module: ast.Module) -> None:
        self.uses: list[Use] = []
        self.scope: ChainMap[str, tuple[str, ...]] = ChainMap()  # () for the module's own objects
        self.functions: list[tuple[_Function, ChainMap[str, tuple[str, ...]]]] = []
        self.starred: list[str] = []
        self.defined = _bound_in(module) | set(dir(builtins)) | {"__file__", "xrange", "unicode"}

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.uses.append(Use(alias.lineno, (alias.name,)))
            root = alias.name.partition(".")[0]
            self.scope[alias.asname or root] = (alias.name if alias.asname else root,)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            if alias.name == "*":
                self.uses.append(Use(alias.lineno, (module,)))
                self.starred.append(module)
            else:
                names = self.scope[alias.asname or alias.name] = (f"{module}.{alias.name}",)
                self.uses.append(Use(alias.lineno, names))

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        if isinstance(node.value, ast.Constant) and node.value.value is None:
            return  # as in `except ImportError: fluid = None`
        names = self._names(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self.scope[target.id] = names

    def visit_Call(self, node: ast.Call) -> None:
        if names := self._names(node.func):
            self.uses.append(Use(node.func.lineno, names, node))
        else:
            self.visit(node.func)
        for argument in [*node.args, *node.keywords]:
            self.visit(argument)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        operand: ast.expr = node
        while isinstance(operand, ast.BinOp):  # a long sum is too deep for recursion
            self.visit(operand.right)
            operand = operand.left
        self.visit(operand)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and (names := self._names(node)):
            self.uses.append(Use(node.lineno, names))
        else:
            self.visit(node.value)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self.scope[node.id] = ()
        elif names := self._names(node):
            self.uses.append(Use(node.lineno, names))

    def visit_FunctionDef(self, node: _Function) -> None:
        for part in [*getattr(node, "decorator_list", ()), node.args]:
            self.visit(part)
        self.functions.append((node, self.scope))
        if not isinstance(node, ast.Lambda):
            self.scope[node.name] = ()

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        outer, first_method = self.scope, len(self.functions)
        self.scope = outer.new_child()
        self.generic_visit(node)
        # Methods do not see their class's names: a method `layers` leaves the module alone.
        self.functions[first_method:] = [(f, outer) for f, _ in self.functions[first_method:]]
        self.scope = outer
        self.scope[node.name] = ()

    def visit_ListComp(self, node: _Comprehension) -> None:
        outer = self.scope
        self.scope = outer.new_child(dict.fromkeys(_bound_in(node), ()))
        self.generic_visit(node)
        self.scope = outer

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _names(self, node: ast.expr) -> tuple[str, ...]:
        if isinstance(node, ast.Attribute):
            return tuple(f"{name}.{node.attr}" for name in self._names(node.value))
        if not isinstance(node, ast.Name):
            return ()
        if node.id in self.scope or node.id in self.defined:
            return self.scope.get(node.id, ())
        return tuple(f"{module}.{node.id}" for module in self.starred)
