"""Gives old scripts the names that their libraries have removed. Only `feedline run` does this."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from feedline.legacy.names import REMOVED
from feedline.reader.imports import when_imported

# Set for all processes of a run. The first that uses an old name makes this file, and says so.
NOTICE_VARIABLE = "FEEDLINE_LEGACY_NOTICE"

_NUMPY_REFUSALS = "only 0-dimensional arrays can be converted", "is required, not numpy.ndarray"


@functools.cache
def restore() -> None:
    """Restore each library's names as soon as it is imported."""
    for module in REMOVED:
        when_imported(module, functools.partial(_restore_in, module))
    when_imported("yaml", _restore_default_loader)


def restore_for_run() -> None:
    """Restore the names here and in the Python processes that this one starts."""
    restore()
    if NOTICE_VARIABLE in os.environ:
        return  # another run started this one
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"feedline-{os.urandom(8).hex()}")
    os.environ[NOTICE_VARIABLE] = path
    atexit.register(_remove_notice, path, os.getpid())


def explain(error: BaseException) -> None:
    """Add the fix to an error that comes of NumPy 2.4's rule for arrays of one element."""
    version = getattr(sys.modules.get("numpy"), "__version__", "0.0").split(".")
    text = f"{error} {error.__cause__}"
    if (int(version[0]), int(version[1])) >= (2, 4) and any(x in text for x in _NUMPY_REFUSALS):
        error.add_note(
            "NumPy 2.4 no longer takes an array of one element for a number.\n"
            "  Fix: pip install 'numpy<2.4', as feedline[legacy] does, or use the array's item()."
        )


def _restore_in(module_name: str) -> None:
    module, names = sys.modules[module_name], REMOVED[module_name]
    own: Callable[[str], Any] | None = vars(module).get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name in names:
            return _equivalent(module_name, name)
        if own is None:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        return own(name)

    vars(module)["__getattr__"] = __getattr__
    for name in names:
        owner, _, method = name.rpartition(".")
        if owner and not hasattr(vars(module)[owner], method):
            setattr(vars(module)[owner], method, _method(module_name, name))
    if module_name == "numpy":
        _restore_binary_fromstring(module)


def _method(module_name: str, name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: _equivalent(module_name, name)(*args, **kwargs)


@functools.cache
def _equivalent(module_name: str, name: str) -> Any:
    import pkgutil

    _announce(f"{module_name}.{name}")
    return pkgutil.resolve_name(REMOVED[module_name][name])


def _restore_binary_fromstring(numpy: Any) -> None:
    from_text = numpy.fromstring

    @functools.wraps(from_text)
    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        _announce("numpy.fromstring of bytes")
        content = string.encode() if isinstance(string, str) else string
        return numpy.frombuffer(content, dtype, count).copy()

    numpy.fromstring = fromstring


def _restore_default_loader() -> None:
    yaml: Any = sys.modules["yaml"]

    def with_default(load: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(load)
        def wrapper(stream: Any, Loader: Any = None) -> Any:
            if Loader is None:
                _announce(f"yaml.{load.__name__} without a Loader")
            return load(stream, Loader or yaml.FullLoader)  # PyYAML 5's default

        return wrapper

    if hasattr(yaml, "FullLoader"):  # a project may have a yaml.py of its own
        yaml.load, yaml.load_all = with_default(yaml.load), with_default(yaml.load_all)


_announced = False


def _announce(name: str) -> None:
    global _announced
    if _announced:
        return
    _announced = True
    try:
        open(os.environ[NOTICE_VARIABLE], "x").close()
    except FileExistsError:
        return
    except (KeyError, OSError):
        pass  # each process then speaks for itself
    print(
        f"feedline: restored {name}, and other names that newer libraries have removed.",
        file=sys.stderr,
    )


def _remove_notice(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        with contextlib.suppress(OSError):
            os.remove(path)
