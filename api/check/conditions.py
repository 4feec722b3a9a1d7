"""What can be told of a branch without running the script."""

import ast
import sys
import warnings
from types import SimpleNamespace

_FACTS = {
    "six": SimpleNamespace(PY2=False, PY3=True),
    "sys": SimpleNamespace(
        version=sys.version, version_info=sys.version_info, platform=sys.platform
    ),
}
_ATTRIBUTES = {"PY2", "PY3", "major", "minor", "platform", "version", "version_info"}
_HARMLESS = (
    *(ast.BoolOp, ast.Compare, ast.Constant, ast.Name, ast.Slice, ast.Subscript, ast.Tuple),
    *(ast.Load, ast.Not, ast.UnaryOp, ast.boolop, ast.cmpop),
)
_CATCH_OURS = {
    *("AttributeError", "BaseException", "Exception"),
    *("ImportError", "ModuleNotFoundError", "NameError", "NotImplementedError"),
}


def outcome(test: ast.expr, is_main: bool) -> bool | None:
    """The value of a test of `__name__` or of Python's version; None for any other."""
    for node in ast.walk(test):
        if not (
            node.attr in _ATTRIBUTES
            if isinstance(node, ast.Attribute)
            else isinstance(node, _HARMLESS)
        ):
            return None
    facts: dict[str, object] = {
        **_FACTS,
        "__name__": "__main__" if is_main else "module",
        "__builtins__": {},
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for `is "2"`
            return bool(eval(ast.unparse(test), facts))  # which holds no call, and no other names
    except (NameError, AttributeError, LookupError, TypeError):
        return None


def catches_missing_names(statement: ast.Try) -> bool:
    """Whether the script goes on after the body fails for want of a name."""
    for handler in statement.handlers:
        kinds = {
            getattr(node, "id", "") for node in ast.walk(handler.type or ast.Name("Exception"))
        }
        if kinds & _CATCH_OURS and not isinstance(handler.body[-1], ast.Raise):
            return True
    return False


def may_skip_the_rest(statement: ast.stmt) -> bool:
    """Whether this is `if flag: return` or the like. An error or an exit is no ordinary run."""
    if not isinstance(statement, ast.If):
        return False
    if any(
        getattr(node, "attr", "") == "is_compiled_with_cuda" for node in ast.walk(statement.test)
    ):
        return False  # Fluid's idiom for giving up without a GPU
    return any(
        isinstance(inner, ast.Break | ast.Continue | ast.Return) or may_skip_the_rest(inner)
        for inner in (*statement.body, *statement.orelse)
    )


def is_a_script(module: ast.Module) -> bool:
    """Whether it does something when it is run, as opposed to only defining things."""

    def acts(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            callee = getattr(statement.value.func, "attr", "")
            return callee not in ("append", "basicConfig", "insert", "setLevel")  # mere set-up
        return isinstance(statement, ast.For | ast.Raise | ast.While | ast.With)

    return has_main_guard(module) or any(map(acts, module.body))


def has_main_guard(module: ast.Module) -> bool:
    tests = (statement.test for statement in module.body if isinstance(statement, ast.If))
    return any(outcome(test, True) and not outcome(test, False) for test in tests)
