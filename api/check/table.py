"""Writes the page of supported names: `python -m feedline.check.table > docs/supported.md`."""

import importlib
import pkgutil
from collections.abc import Iterable

from feedline import paddle
from feedline.program.formats import dialect

_PAGE = """\
# Supported Paddle names

`python -m feedline.check.table > docs/supported.md` writes this page from the code.
`feedline check PATH` compares a project with the same code: see [migration](migration.md).
Using any other name raises an error that names it.

## Names

| Module | Names |
|---|---|
{rows}

These modules offer some of their package's names again: {repeats}.

## Ops

A saved model may use these: {ops}.
"""


def supported_names() -> dict[str, set[str]]:
    """The public names of each of Paddle's modules."""
    found = pkgutil.walk_packages(paddle.__path__, f"{paddle.__name__}.")
    public = [paddle.__name__, *(module.name for module in found if "._" not in module.name)]
    return {
        name.removeprefix("feedline."): set(importlib.import_module(name).__all__)
        for name in public
    }


def page() -> str:
    names = supported_names()
    repeats = [m for m in names if names[m] <= names.get(m.rpartition(".")[0], set())]
    rows = [f"| `{m}` | {_listed(names[m])} |" for m in names if m not in repeats]
    ops = _listed(dialect.stored_types())
    return _PAGE.format(rows="\n".join(rows), repeats=_listed(repeats), ops=ops)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


if __name__ == "__main__":
    print(page(), end="")
