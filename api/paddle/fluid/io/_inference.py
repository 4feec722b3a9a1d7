"""Inference models: a program pruned to some outputs, saved with its parameters."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from feedline.executor.executor import Executor
from feedline.executor.places import Place
from feedline.executor.scope import Scope
from feedline.executor.signals import whole
from feedline.paddle.fluid.io._values import (
    AnyProgram,
    collect,
    get_program_persistable_vars,
    place_of,
    program_of,
    restore,
)
from feedline.paddle.fluid.io._variables import (
    PathLike,
    read_files,
    read_memory,
    require,
    tensor_files,
)
from feedline.program import unique_name
from feedline.program.dtypes import VarType
from feedline.program.formats.atomic import snapshot, write_files
from feedline.program.formats.decoding import decode
from feedline.program.formats.encoding import encode
from feedline.program.graph import Block, Program, Variable
from feedline.program.graph.pruning import needed_operators
from feedline.program.ops.math import Assign, Scale

_MODEL_FILE = "__model__"


class Model(NamedTuple):
    """A program, with the names of its inputs and outputs."""

    program: Program
    feeds: Sequence[str]
    fetches: Sequence[str]

    @classmethod
    def of(cls, content: bytes, origin: str) -> "Model":
        program = Program()
        return cls(program, *decode(content, program.global_block(), origin))


@whole
def save_inference_model(
    dirname: PathLike,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Executor,
    main_program: AnyProgram = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Save the part of a program that computes `target_vars`, and return the outputs' names."""
    if not export_for_deployment:
        raise NotImplementedError(
            "save_inference_model(export_for_deployment=False) is not supported. "
            "Save a program that is still to be trained with fluid.save."
        )
    feeds = _listed(feeded_var_names, str, "feeded_var_names")
    targets = _listed(target_vars, Variable, "target_vars")
    if not targets:
        raise ValueError("target_vars is empty. List the variables that the model predicts.")
    model = _prune(program_of(main_program), feeds, targets)
    graph = encode(model.program.global_block(), model.feeds, model.fetches)
    records = {} if program_only else collect(get_program_persistable_vars(model.program))
    files = tensor_files(records, _base_name(params_filename)) if records else {}
    model_filename = _base_name(model_filename) or _MODEL_FILE
    if model_filename in files:
        raise ValueError(f"The model and its parameters cannot both be in {model_filename!r}.")
    write_files(Path(dirname), {**files, model_filename: lambda file: file.write(graph)})
    return list(model.fetches)


def load_inference_model(
    dirname: PathLike | None,
    executor: Executor,
    model_filename: str | bytes | None = None,
    params_filename: str | bytes | None = None,
    pserver_endpoints: None = None,
) -> list[Any]:
    """Load the parameters and return [program, names to feed, variables to fetch].

    With `dirname=None`, the two file names are the files' bytes.
    """
    if pserver_endpoints:
        raise NotImplementedError("load_inference_model(pserver_endpoints=...) is not supported.")
    model = load_model(dirname, model_filename, params_filename, place_of(executor))
    block = model.program.global_block()
    return [model.program, list(model.feeds), [block.var(name) for name in model.fetches]]


@whole
def load_model(
    dirname: PathLike | None,
    model_filename: str | bytes | None,
    params_filename: str | bytes | None,
    place: Place | None,
    scope: Scope | None = None,
) -> Model:
    if isinstance(model_filename, bytes) and isinstance(params_filename, bytes):
        model = Model.of(model_filename, "The model given")
        values = read_memory(params_filename, _stored_names(model))
    elif dirname is None:
        raise ValueError("With dirname=None, pass the bytes of the model and of its parameters.")
    else:
        name = _base_name(model_filename) or _MODEL_FILE
        with snapshot(Path(dirname)) as files:
            content = require(files, name, "the model").read_bytes()
            model = Model.of(content, str(files.folder / name))
            values = read_files(files, _stored_names(model), _base_name(params_filename))
    restore(get_program_persistable_vars(model.program), values, place, scope)
    return model


def _prune(source: Program, feeds: list[str], targets: list[Variable]) -> Model:
    program = source.clone(for_test=True)
    block = program.global_block()
    fetches = [_add_output(block, block.var(var.name), i) for i, var in enumerate(targets)]
    needed = needed_operators(block.ops, fetches, [block.var(name).name for name in feeds])
    operators = [operator for operator in needed if operator.type != "read"]
    program = program.with_operators(operators, feeds)
    supplied = {*feeds, *(name for operator in operators for name in operator.output_arg_names)}
    inputs = [v for v in program.global_block().vars.values() if v.type == VarType.LOD_TENSOR]
    if unfed := [v.name for v in inputs if not (v.persistable or v.name in supplied)]:
        warnings.warn(
            f"The saved model also needs {', '.join(unfed)}. Add to feeded_var_names whatever "
            "the targets are computed from.",
            stacklevel=3,
        )
    return Model(program, feeds, fetches)


def _add_output(block: Block, target: Variable, position: int) -> str:
    """Copy a target to a variable of the name that Paddle gives a model's output."""
    prefix = f"save_infer_model/scale_{position}.tmp"
    while block.has_var(name := unique_name.generate(prefix)):
        pass  # a loaded model has the first name already
    copy = Assign() if target.numpy_dtype == "bool" else Scale()  # Paddle cannot scale booleans
    block.append(copy, (target,), block.create_var(name, *target.spec))
    return name


def _listed(values: Any, kind: type, argument: str) -> list[Any]:
    items = [values] if isinstance(values, str | Variable) else list(values)
    if not all(isinstance(item, kind) for item in items):
        raise ValueError(f"{argument} must be a list of {kind.__name__}, not {values!r}.")
    return items


def _base_name(filename: str | bytes | None) -> str | None:
    return None if filename is None else os.path.basename(os.fsdecode(filename))


def _stored_names(model: Model) -> list[str]:
    return [var.name for var in get_program_persistable_vars(model.program)]
