"""Runs a user's script in this process, as `python script.py` or `python -m module` would."""

import builtins
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType, TracebackType

from feedline import legacy


class ScriptNotFoundError(Exception):
    """There is nothing to run under the name given."""


def run_file(path: str, arguments: Sequence[str]) -> None:
    """Run a source file, or a folder's `__main__.py`."""
    file = os.path.abspath(os.path.join(path, "__main__.py") if os.path.isdir(path) else path)
    try:
        with open(file, "rb") as stream:
            source = stream.read()
    except OSError as error:
        raise ScriptNotFoundError(f"can't open file {file!r}: {error.strerror}") from None
    _search_first(os.path.dirname(os.path.realpath(file)))
    sys.argv = [path, *arguments]
    _run_as_main(
        partial(compile, source, file, "exec", dont_inherit=True),
        __file__=file,
        __loader__=SourceFileLoader("__main__", file),
        __cached__=None,
    )


def run_module(name: str, arguments: Sequence[str]) -> None:
    """Run a module, or a package's `__main__`."""
    _search_first(os.getcwd())
    sys.argv = ["-m", *arguments]
    spec = _find_runnable(name)
    sys.argv[0] = spec.origin or name
    _run_as_main(
        partial(spec.loader.get_code, spec.name),  # type: ignore[union-attr]
        __file__=spec.origin,
        __loader__=spec.loader,
        __cached__=spec.cached,
        __package__=spec.parent,
        __spec__=spec,
    )


def _find_runnable(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not name.startswith(f"{error.name}."):
            raise  # the package exists, and one of its own imports failed
        spec = None
    if spec is None:
        raise ScriptNotFoundError(f"no module named {name!r}")
    return spec if spec.submodule_search_locations is None else _find_runnable(f"{name}.__main__")


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder  # in place of the entry that Python made for our own launcher


def _run_as_main(get_code: Callable[[], CodeType], **attributes: object) -> None:
    # runpy would put the old __main__ back on return, while the script's threads and exit
    # handlers may still need to pickle its classes.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(attributes, __builtins__=builtins)
    try:
        exec(get_code(), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        legacy.explain(error)
        _report_from(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _report_from(first_frame: TracebackType | None) -> None:
    """Leave the launcher's frames out of the traceback that Python is about to print."""
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        hook(kind, error.with_traceback(first_frame), first_frame)

    sys.excepthook = report
