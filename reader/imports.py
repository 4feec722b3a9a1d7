"""Configures a library only if the user's code turns out to import it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, Callable[[], None]] = {}


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Call `action` now if the module is loaded, else as soon as it is. The last request wins."""
    if name in sys.modules:
        action()
        return
    _waiting[name] = action
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        action = _waiting.pop(name, None)
        if action is None:
            return None
        spec = importlib.util.find_spec(name)  # by the other finders, now that it is not waiting
        _waiting[name] = action  # a caller may only be asking whether the module exists
        if spec is not None and spec.loader is not None:
            loader: Any = _Loader(spec.loader)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        if action := _waiting.pop(module.__name__, None):
            action()


_finder = _Finder()
