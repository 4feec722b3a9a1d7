"""Writes the page of supported names: `python -m feedline.check.table > docs/supported.md`."""

import importlib
import inspect
from collections import defaultdict, deque
from types import ModuleType

from feedline.program.formats import dialect
from feedline.program.ops import all_ops

_ROOT = "feedline.paddle"
_HEAD = """\
# Supported Paddle names

`python -m feedline.check.table > docs/supported.md` writes this page from the code.
`feedline check PATH` compares a project with the same names: see [migration](migration.md).
A name that is missing here raises an error that names it.
"""


def supported_names() -> dict[str, list[str]]:
    """The public names of each module, leaving out those that its package has too."""
    names = defaultdict(list)
    waiting: deque[tuple[ModuleType, object]] = deque([(importlib.import_module(_ROOT), None)])
    while waiting:
        module, package = waiting.popleft()
        for name, value in sorted(vars(module).items()):
            if name.startswith("_"):
                continue
            if inspect.ismodule(value):
                if value.__name__ == f"{module.__name__}.{name}":
                    waiting.append((value, module))
            elif (
                name in getattr(module, "__all__", ()) and getattr(package, name, None) is not value
            ):
                names[module.__name__.removeprefix("feedline.")].append(name)
    return dict(sorted(names.items()))


def page() -> str:
    rows = [f"| `{module}` | {_listed(names)} |" for module, names in supported_names().items()]
    ops = sorted({*all_ops(), *dialect.SYNONYMS})
    table = "\n".join(["| Module | Names |", "|---|---|", *rows])
    return (
        f"{_HEAD}\n## Names\n\n{table}\n\n## Ops\n\nA saved model may use these: {_listed(ops)}.\n"
    )


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    print(page(), end="")
