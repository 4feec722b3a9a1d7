"""Variables as tensor files: one each, or all in one."""

import io
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from feedline.executor.executor import Executor
from feedline.executor.signals import whole
from feedline.paddle.fluid.io._values import (
    AnyProgram,
    Loaded,
    Predicate,
    collect,
    is_parameter,
    is_persistable,
    place_of,
    restore,
    select,
)
from feedline.program.formats.atomic import Snapshot, Writer, snapshot, write_files
from feedline.program.formats.errors import MissingFileError
from feedline.program.formats.tensors import TensorRecord, read_tensors, write_tensors
from feedline.program.graph import Variable

PathLike = str | os.PathLike[str]


@whole
def save_vars(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | None = None,
) -> bytes | None:
    """Save `vars`, or else the program's variables that `predicate` accepts.

    Each gets a file of its name, unless `filename` names one for all. With neither `dirname` nor
    `filename`, return the bytes of that one file.
    """
    records = collect(select(main_program, predicate, vars))
    if not records:
        warnings.warn("Nothing was saved: no variable was selected.", stacklevel=2)
    elif dirname is None and filename is None:
        tensor_files(records, "")[""](memory := io.BytesIO())
        return memory.getvalue()
    else:
        folder, filename = _locate(dirname, filename)
        write_files(folder, tensor_files(records, filename))
    return None


def save_params(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    filename: str | None = None,
) -> bytes | None:
    """Save a program's parameters: enough to predict."""
    return save_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    filename: str | None = None,
) -> bytes | None:
    """Save a program's parameters, optimizer state and step counter: enough to resume."""
    return save_vars(executor, dirname, main_program, None, is_persistable, filename)


@whole
def load_vars(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | bytes | None = None,
) -> None:
    """Load what `save_vars` saved. With `dirname=None`, `filename` may be the file's bytes."""
    place, variables = place_of(executor), select(main_program, predicate, vars)
    names = [var.name for var in variables]
    if not names:
        warnings.warn("Nothing was loaded: no variable was selected.", stacklevel=2)
    elif isinstance(filename, bytes):
        restore(variables, read_memory(filename, names), place)
    else:
        folder, filename = _locate(dirname, filename)
        with snapshot(folder) as files:
            restore(variables, read_files(files, names, filename), place)


def load_params(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    filename: str | bytes | None = None,
) -> None:
    """Load a program's parameters."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_persistables(
    executor: Executor,
    dirname: PathLike | None,
    main_program: AnyProgram = None,
    filename: str | bytes | None = None,
) -> None:
    """Load a program's parameters, optimizer state and step counter."""
    load_vars(executor, dirname, main_program, None, is_persistable, filename)


def tensor_files(records: Mapping[str, TensorRecord], filename: str | None) -> dict[str, Writer]:
    if filename is None:
        return {name: partial(write_tensors, [record]) for name, record in records.items()}
    return {filename: partial(write_tensors, [records[name] for name in sorted(records)])}


def read_files(files: Snapshot, names: Iterable[str], filename: str | None) -> dict[str, Loaded]:
    names = sorted(set(names))
    groups = {name: [name] for name in names} if filename is None else {filename: names}
    values: dict[str, Loaded] = {}
    for name, group in groups.items() if names else ():
        origin = str(files.folder / name)
        with require(files, name, f"the variable {group[0]!r}").open("rb") as file:
            records = read_tensors(file, group, origin)
        values |= {name: Loaded(record, origin) for name, record in records.items()}
    return values


def read_memory(content: bytes, names: Iterable[str]) -> dict[str, Loaded]:
    origin = "the bytes given"
    records = read_tensors(io.BytesIO(content), sorted(set(names)), origin)
    return {name: Loaded(record, origin) for name, record in records.items()}


def require(files: Snapshot, name: str, holding: str) -> Path:
    if path := files.find(name):
        return path
    raise MissingFileError(
        f"There is no file {files.folder / name} for {holding}. Nothing was loaded.\n"
        "  Fix: check the path, and pass the same file names as to the function that saved it."
    )


def _locate(dirname: PathLike | None, filename: str | None) -> tuple[Path, str | None]:
    if dirname is None:
        raise ValueError("dirname is None. Name the checkpoint's folder.")
    if filename is None:
        return Path(dirname), None
    path = Path(dirname, filename)
    return path.parent, path.name
