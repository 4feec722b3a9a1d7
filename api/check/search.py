"""Where a script's imports lead: its own folder, and those that it adds to `sys.path`."""

import ast
import os
from collections.abc import Callable, Iterator
from pathlib import Path

_FUNCTIONS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(["Path", "join"], os.path.join),
    **dict.fromkeys(["abspath", "normpath", "realpath"], os.path.normpath),
    "dirname": os.path.dirname,
    "getcwd": lambda: ".",
    "str": str,
}


class SearchPath:
    """It takes the script to be run from its own folder, or else from the current one."""

    def __init__(self, script: Path) -> None:
        self._home = script.parent
        self.folders = [self._home]

    def extend(self, module: ast.Module, file: Path) -> None:
        values = {"__file__": os.path.abspath(file)}
        for node in _in_order(module):
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                values[target.id] = _evaluate(node.value, values) or ""
            elif isinstance(node, ast.Call) and _changes_path(node):
                folder = _evaluate(node.args[-1], values)
                found = [] if folder is None else [self._home / folder, Path(folder)]
                at = 0 if len(node.args) == 2 else len(self.folders)
                self.folders[at:at] = found

    def find(self, name: str, importer: Path) -> tuple[list[Path], list[str]] | None:
        """The files that importing a dotted name runs, and the parts of the name after them."""
        level = len(name) - len(name.lstrip("."))
        parts = name.lstrip(".").split(".")
        if level:
            return _descend(importer.parent.joinpath(*[".."] * (level - 1)), parts, True)
        found = [each for folder in self.folders if (each := _descend(folder, parts, False))]
        # A bare folder is a package only if nothing better comes later.
        return next((each for each in found if each[0]), found[0] if found else None)


def _descend(
    folder: Path, parts: list[str], is_package: bool
) -> tuple[list[Path], list[str]] | None:
    files = [folder / "__init__.py"] if is_package and _is_file(folder / "__init__.py") else []
    for index, part in enumerate(parts):
        if _is_file(folder / part / "__init__.py"):
            files.append(folder / part / "__init__.py")
        elif _is_file(folder / f"{part}.py"):
            return [*files, folder / f"{part}.py"], parts[index + 1 :]
        elif not os.path.isdir(folder / part):
            return (files, parts[index:]) if index or is_package else None
        folder /= part
    return files, []


_is_file = os.path.isfile  # False, and no error, for what cannot be read


def _in_order(module: ast.Module) -> Iterator[ast.AST]:
    nodes = (node for node in ast.walk(module) if isinstance(node, ast.stmt | ast.Call))
    return iter(sorted(nodes, key=lambda node: node.lineno))


def _changes_path(call: ast.Call) -> bool:
    if not (call.args and getattr(call.func, "attr", "") in ("append", "insert")):
        return False
    return ast.unparse(call.func).rpartition(".")[0].endswith("sys.path")


def _evaluate(node: ast.expr, values: dict[str, str], depth: int = 20) -> str | None:
    """The path that an expression spells, if it needs only constants and `__file__`."""

    def apply(function: Callable[..., str], *operands: ast.expr) -> str | None:
        texts = [_evaluate(operand, values, depth - 1) if depth else None for operand in operands]
        try:
            return None if None in texts else function(*texts)
        except TypeError:
            return None

    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name):
            return values.get(name) or None
        case ast.BinOp(left, ast.Add(), right):
            return apply(str.__add__, left, right)
        case ast.BinOp(left, ast.Div(), right):
            return apply(os.path.join, left, right)
        case ast.Attribute(inner, "parent"):
            return apply(os.path.dirname, inner)
        case ast.Attribute(_, "pardir"):
            return os.pardir
        case ast.Call(ast.Attribute(inner, "absolute" | "resolve"), []):
            return apply(os.path.normpath, inner)
        case ast.Call(ast.Attribute(_, name) | ast.Name(name), operands) if name in _FUNCTIONS:
            return apply(_FUNCTIONS[name], *operands)
    return None
