"""Builds Paddle's modules from what `program.exports` collects, importing on first use."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from feedline.paddle._namespace import namespace
from feedline.program.exports import EXPORTS


def exported(
    module: str,
    sources: Sequence[str],
    parts: Sequence[str] = (),
    fallback: Callable[[str], Any] | None = None,
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for `module`, which has what is exported to it or to its `parts`.

    `sources` are the modules and packages inside feedline that may do so. They are imported in
    turn until one has given the name. Any other name is a submodule, or goes to `fallback`.
    """
    contents = vars(sys.modules[module])
    own = module.removeprefix("feedline.paddle.fluid.")
    keys = [own, *(f"{own}.{part}" for part in parts)]
    _, other, _ = namespace(module, {}, fallback)

    def everything() -> list[str]:
        for source in _modules(sources):
            importlib.import_module(source)
        return sorted(name for key in keys for name in EXPORTS.get(key, ()))

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return [each for each in everything() if not each.startswith("_")]
        remaining = iter(() if name.startswith("__") else _modules(sources))
        while True:
            for key in keys:
                if name in EXPORTS.get(key, ()):
                    return contents.setdefault(name, EXPORTS[key][name])
            if (source := next(remaining, None)) is None:
                return other(name)
            importlib.import_module(source)

    return __getattr__, lambda: sorted({*everything(), *contents})


def _modules(sources: Sequence[str]) -> Iterator[str]:
    for source in sources:
        yield (name := f"feedline.{source}")
        path = getattr(importlib.import_module(name), "__path__", [])
        yield from (found.name for found in pkgutil.walk_packages(path, f"{name}."))
