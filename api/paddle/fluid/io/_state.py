"""`fluid.save` and `fluid.load`: parameters in `.pdparams`, other state in `.pdopt`."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from feedline.executor.executor import Executor
from feedline.executor.signals import whole
from feedline.paddle.fluid.io._values import (
    AnyProgram,
    Loaded,
    collect,
    is_belong_to_optimizer,
    is_parameter,
    is_persistable,
    place_of,
    program_of,
    restore,
    select,
)
from feedline.paddle.fluid.io._variables import PathLike, read_files, require
from feedline.program.formats.atomic import Snapshot, Writer, snapshot, write_files
from feedline.program.formats.encoding import encode
from feedline.program.formats.errors import CheckpointError, MissingFileError
from feedline.program.formats.pickles import dump_arrays, load_plain
from feedline.program.formats.tensors import TensorRecord
from feedline.program.graph import Variable

_CONTENTS = {".pdparams": is_parameter, ".pdopt": is_belong_to_optimizer}


@whole
def save(program: AnyProgram, model_path: PathLike) -> None:
    """Write `model_path` with the endings `.pdparams`, `.pdopt` and `.pdmodel`."""
    folder, prefix = os.path.split(model_path)
    if not prefix:
        raise ValueError(f"model_path needs a file prefix after the folder, as in {folder}/model.")
    graph = encode(program_of(program).global_block(), forward_only=True)
    files: dict[str, Writer] = {f"{prefix}.pdmodel": lambda file: file.write(graph)}
    for ending, belongs in _CONTENTS.items():
        arrays = {name: array for name, (array, _) in collect(select(program, belongs)).items()}
        files[prefix + ending] = partial(dump_arrays, arrays)
    write_files(Path(folder), files)


@whole
def load(
    program: AnyProgram,
    model_path: PathLike,
    executor: Executor | None = None,
    var_list: Iterable[Variable] | None = None,
) -> None:
    """Load what `save` wrote, or else a folder or file of `save_vars`.

    From a folder, the variables that have a file are loaded. `var_list` says what a file holds.
    """
    place = None if executor is None else place_of(executor)
    folder, prefix = _split(model_path)
    with snapshot(folder) as files:
        values = _read_pickles(files, prefix, program) if files.find(f"{prefix}.pdparams") else None
    if values is None:
        known = {var.name for var in program_of(program).list_vars()}
        is_folder = os.path.isdir(model_path)
        values = _read_tensor_files(Path(model_path), None if is_folder else var_list, known)
    block = program_of(program).global_block()
    restore([block.var(name) for name in values], values, place)


def load_program_state(
    model_path: PathLike, var_list: Iterable[Variable] | None = None
) -> dict[str, Any]:
    """Return a checkpoint's arrays by name, for `set_program_state`. It takes what `load` takes."""
    folder, prefix = _split(model_path)
    with snapshot(folder) as files:
        if files.find(f"{prefix}.pdparams"):
            present = [prefix + ending for ending in _CONTENTS if files.find(prefix + ending)]
            return {
                key: value for name in present for key, value in _read_dict(files, name).items()
            }
    values = _read_tensor_files(Path(model_path), var_list)
    return {name: value.record.array for name, value in values.items()}


@whole
def set_program_state(program: AnyProgram, state_dict: Mapping[str, Any]) -> None:
    """Set the persistable variables that `state_dict` has, and warn of its other entries."""
    variables = [var for var in select(program, is_persistable) if var.name in state_dict]
    values = {
        var.name: Loaded(TensorRecord(np.asarray(state_dict[var.name])), "state_dict")
        for var in variables
    }
    restore(variables, values, None)
    _warn_of_unused("state_dict", [name for name in state_dict if name not in values])


def _split(model_path: PathLike) -> tuple[Path, str]:
    folder, name = os.path.split(model_path)
    return Path(folder), re.sub(r"\.pd(params|opt|model)$", "", name)


def _read_pickles(files: Snapshot, prefix: str, program: AnyProgram) -> dict[str, Loaded]:
    values = {}
    for ending, belongs in _CONTENTS.items():
        variables, origin = select(program, belongs), str(files.folder / (prefix + ending))
        arrays = _read_dict(files, prefix + ending) if variables else {}
        for var in variables:
            if not isinstance(arrays.get(var.name), np.ndarray):
                raise CheckpointError(
                    f"{origin} has no array for {var.name!r}. Nothing was loaded.\n"
                    "  Fix: build the network and optimizer as they were when saved, or load a "
                    "part with load_program_state and set_program_state."
                )
            values[var.name] = Loaded(TensorRecord(arrays[var.name]), origin)
    return values


def _read_dict(files: Snapshot, name: str) -> dict[str, Any]:
    origin = str(files.folder / name)
    content = load_plain(require(files, name, "the training state").read_bytes(), origin)
    if not isinstance(content, dict):
        raise CheckpointError(f"{origin} holds a {type(content).__name__}, not a dict of arrays.")
    return content


def _read_tensor_files(
    path: Path, var_list: Iterable[Variable] | None, known: set[str] | None = None
) -> dict[str, Loaded]:
    """Read `var_list`, or else each file of a folder, or each that is named in `known`."""
    names = None if var_list is None else [var.name for var in select(None, None, var_list)]
    if path.is_file():
        if names is None:
            raise ValueError(f"{path} does not store names. Pass its variables as var_list.")
        with snapshot(path.parent) as files:
            return read_files(files, names, path.name)
    with snapshot(path) as files:
        if names is None:
            stored = [name for name in files.names() if name != "__model__"]
            names = [name for name in stored if known is None or name in known]
            if not names:
                raise MissingFileError(
                    f"Found neither {path}.pdparams nor files of variables in a folder {path}.\n"
                    "  Fix: give the path that the checkpoint was saved under."
                )
            _warn_of_unused(str(path), sorted(set(stored) - set(names)))
        return read_files(files, names, None)


def _warn_of_unused(origin: str, names: list[str]) -> None:
    if names:
        listed = ", ".join(map(str, names))
        warnings.warn(
            f"Not loaded from {origin}, as the program lacks them: {listed}", stacklevel=3
        )
