"""Makes `import paddle` mean `feedline.paddle`."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from feedline.unsupported import Absent, reason_for

_PREFIX = "feedline."
_FOLDER = os.path.dirname(__file__)


class _PaddleImporter:
    """Answers for `paddle.x` with the module object `feedline.paddle.x`, never with a copy."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        parent = sys.modules.get(name.rpartition(".")[0])
        if _PREFIX + name in sys.modules:
            is_package = "__path__" in vars(sys.modules[_PREFIX + name])
        elif not isinstance(parent, Absent) and (real := importlib.util.find_spec(_PREFIX + name)):
            is_package = real.submodule_search_locations is not None
        elif reason_for(name) is not None:
            return ModuleSpec(name, _AbsentLoader(), is_package=True)  # type: ignore[arg-type]
        else:
            raise ModuleNotFoundError(
                f"feedline does not support the module {name}.\n"
                "  Fix: `feedline check PATH` lists all that a project would have to replace.",
                name=name,
            )
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        # Do the slow part before Python lists its placeholder, where other threads could take it.
        importlib.import_module(_PREFIX + spec.name)

    def exec_module(self, placeholder: ModuleType) -> None:
        expose(placeholder.__name__)


class _AbsentLoader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


def expose(name: str) -> None:
    """Import feedline's counterpart of the Paddle module `name`, and list it under that name."""
    sys.modules[name] = importlib.import_module(_PREFIX + name)
    # List its submodules too. Importing one later would rebind it on its parent, and so hide a
    # function of the same name, such as `fluid.data`.
    for loaded, module in list(sys.modules.items()):
        if loaded.startswith(f"{_PREFIX}{name}."):
            sys.modules.setdefault(loaded.removeprefix(_PREFIX), module)


def install() -> None:
    """Make `paddle` and every `paddle.*` import resolve to feedline, in child processes too.

    Call it before the first `import paddle`. Calling it again does nothing.
    """
    other = sys.modules.get("paddle")
    if other is not None and other is not sys.modules.get(_PREFIX + "paddle"):
        raise RuntimeError(
            f"feedline.install() came too late: {other!r} is already imported.\n"
            "  Fix: restart Python, and call feedline.install() before `import paddle`."
        )
    if not any(isinstance(finder, _PaddleImporter) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PaddleImporter())
    if _FOLDER not in sys.path:
        sys.path.insert(1, _FOLDER)  # for spawned children: see paddle.py there


def child_python_path() -> str:
    """A PYTHONPATH with which any new Python process begins by calling `install`."""
    startup = os.path.join(_FOLDER, "startup")
    others = path.split(os.pathsep) if (path := os.environ.get("PYTHONPATH")) else []
    return os.pathsep.join([startup, *(entry for entry in others if entry != startup)])
