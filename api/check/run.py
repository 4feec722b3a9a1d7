"""Follows one script through its imports and calls, to tell what a run of it is sure to reach."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from feedline.check.finding import Effect, Finding
from feedline.check.search import SearchPath
from feedline.check.sources import Source
from feedline.check.support import Problem, is_installed, not_installed, problems
from feedline.check.uses import Kind, Outline, Use, outline

_MOST_HOPS = 20  # of a name, from one module's imports to the next's


class _Own(NamedTuple):
    """A function, class or method of the project; with no name, a module's top level."""

    file: Path
    name: str = ""


class Run:
    """With `whole`, all the script's functions count as called: it is a library to be checked."""

    def __init__(self, script: Path, read: Callable[[Path], Source], whole: bool = False) -> None:
        self._read, self._search = read, SearchPath(script)
        self._script = script = plain(script, like=script)
        self.outlines: dict[Path, Outline] = {}
        self._load(script)
        owners = {use.owner for use in self.outlines[script].uses if whole}
        self._reached: set[_Own] = set()
        self._called_methods: set[str] = set()
        self._reach([_Own(script, owner) for owner in {"", *owners}])

    def findings(self, only: Path | None = None) -> Iterator[Finding]:
        members = (each.members.values() for each in self.outlines.values())
        own_methods = {f"?.{name}" for classes in members for names in classes for name in names}
        for file in [only] if only else self.outlines:
            source, found = self._read(file), self.outlines[file]
            if source.error:
                runs = _Own(file) in self._reached
                yield source.error._replace(effect=Effect.STOPS if runs else Effect.MAY_STOP)
            for use in found.uses:
                certain = use.certain and _Own(file, use.owner) in self._reached
                for problem in () if use.names[0] in own_methods else self._problems(use, file):
                    effect = problem.effect
                    if effect is Effect.RESTORED and self._script.suffix.lower() == ".ipynb":
                        effect = Effect.STOPS  # a notebook is not run by `feedline run`
                    if effect in (Effect.STOPS, Effect.NOT_INSTALLED) and not certain:
                        effect = Effect.MAY_STOP
                    yield Finding(
                        source.place(problem.line), problem.subject, problem.message, effect
                    )

    def _problems(self, use: Use, file: Path) -> list[Problem]:
        """A use with several possible names is fine if any of them is."""
        targets = [self._resolve(name, file) for name in use.names]
        found = [problems(each, use) if isinstance(each, str) else [] for each in targets]
        if use.kind is Kind.IMPORT and targets == [use.names[0]]:
            found[0] += not_installed(use)
        return found[-1] if all(found) else []

    def _load(self, file: Path) -> None:
        if file not in self.outlines:
            tree = self._read(file).tree
            self.outlines[file] = found = outline(tree, file == self._script)
            self._search.extend(tree, file)
            for use in found.uses:
                for imported in self._imported(use, file):
                    self._load(imported)

    def _imported(self, use: Use, file: Path) -> list[Path]:
        found = self._find(use.names[0], file) if use.kind is Kind.IMPORT else None
        return [plain(each, like=file) for each in found[0]] if found else []

    def _find(self, name: str, file: Path) -> tuple[list[Path], list[str]] | None:
        root = name.partition(".")[0]
        if root in ("feedline", "os", "paddle", *sys.builtin_module_names):  # never a local file
            return None
        found = self._search.find(name, file)
        return found if found and (found[0] or not root or not is_installed(root)) else None

    def _resolve(self, name: str, file: Path, hops: int = _MOST_HOPS) -> _Own | str | None:
        """What a name stands for: the project's own, a library's dotted name, or None."""
        if name.startswith("@"):
            own, *rest = name[1:].split(".")
            return None if "()" in name else _Own(file, "/".join([own, *rest]))
        if name.startswith("?") or not (found := self._find(name.partition("()")[0], file)):
            return name
        files, rest = found
        if not (files and rest and hops) or "()" in name:
            return None
        if (module := self.outlines.get(file := plain(files[-1], like=file))) is None:
            return None
        if (binding := module.bindings.get(rest[0])) is not None:
            names = binding.names if binding.certain else ()
        else:
            names = tuple(prefix + rest[0] for prefix in module.starred)
        targets = [self._resolve(".".join([each, *rest[1:]]), file, hops - 1) for each in names]
        own_targets = [target for target in targets if isinstance(target, _Own)]
        return own_targets[-1] if own_targets else targets[0] if binding and targets else None

    def _reach(self, pending: list[_Own]) -> None:
        while pending:
            for owner in set(pending) - self._reached:
                self._reached.add(owner)
                pending += self._callees(owner)
            # A method runs if its class is instantiated, and one of its name is called on anything.
            pending += [
                _Own(file, f"{name}/{method}")
                for file, name in self._reached
                for method in self.outlines[file].members.get(name, ())
                if method.startswith("__") or method in self._called_methods
            ]
            pending = list(set(pending) - self._reached)

    def _callees(self, owner: _Own) -> Iterator[_Own]:
        for use in self.outlines[owner.file].uses:
            if use.owner != owner.name or not use.certain:
                continue
            yield from (
                _Own(file) for file in self._imported(use, owner.file) if file in self.outlines
            )
            for name in use.names if use.kind is Kind.CALL else ():
                target = self._resolve(name, owner.file)
                if isinstance(target, _Own):
                    yield target
                elif name.startswith("?."):
                    self._called_methods.add(name[2:])


def plain(path: Path, like: Path) -> Path:
    """One spelling for each file: absolute or relative, as the user wrote `like`."""
    return Path(os.path.abspath(path) if like.is_absolute() else os.path.relpath(path))
