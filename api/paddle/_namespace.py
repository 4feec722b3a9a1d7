"""Builds Paddle's modules from tables of names, each of which is imported on first use."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from feedline.unsupported import unsupported_names


def namespace(
    module: str,
    homes: Mapping[str, Iterable[str] | str],
    fallback: Callable[[str], Any] | None = None,
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__` for `module`.

    `homes` maps modules inside feedline to the names that they supply, where "new=old" renames
    one. A package's submodules are attributes too. Any other name goes to `fallback`.
    """
    contents = vars(sys.modules[module])
    origins = {
        entry.partition("=")[0]: (f"feedline.{home}", entry.rpartition("=")[2])
        for home, entries in homes.items()
        for entry in (entries.split() if isinstance(entries, str) else entries)
    }

    def __getattr__(name: str) -> Any:
        if name in origins:
            home, original = origins[name]
            contents[name] = getattr(importlib.import_module(home), original)
            return contents[name]
        may_be_submodule = "__path__" in contents and name.isidentifier() and name[0] != "_"
        if may_be_submodule and importlib.util.find_spec(f"{module}.{name}"):
            return importlib.import_module(f"{module}.{name}")
        return (fallback or unsupported_names(module))(name)

    def __dir__() -> list[str]:
        return sorted({*origins, *contents})

    return [name for name in origins if not name.startswith("_")], __getattr__, __dir__
