"""Chooses a program's variables, and moves their values out of and into the global scope."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.executor.compiled import CompiledProgram
from feedline.executor.executor import Executor
from feedline.executor.places import Place
from feedline.executor.scope import Scope, global_scope
from feedline.executor.tensor import as_numbers
from feedline.program.formats.errors import CheckpointError
from feedline.program.formats.tensors import TensorRecord
from feedline.program.graph import Parameter, Program, Variable, default_main_program
from feedline.program.ops.base import agree

AnyProgram = Program | CompiledProgram | None
Predicate = Callable[[Variable], object]


class Loaded(NamedTuple):
    """A value that has been read but not yet put in the scope."""

    record: TensorRecord
    origin: str


def is_parameter(var: Variable) -> bool:
    """Whether `var` is a parameter, trainable or not."""
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    """Whether `var` keeps its value between runs."""
    return var.persistable


def is_belong_to_optimizer(var: Variable) -> bool:
    """Whether `var` is training state other than a parameter, which `save` puts in `.pdopt`."""
    return var.persistable and not (is_parameter(var) or var.need_check_feed)


def get_program_parameter(program: Program) -> list[Variable]:
    """Return a program's parameters."""
    return select(program, is_parameter)


def get_program_persistable_vars(program: Program) -> list[Variable]:
    """Return a program's parameters and other state."""
    return select(program, is_persistable)


def program_of(program: AnyProgram) -> Program:
    if isinstance(program, CompiledProgram):
        return program._program
    if program is not None and not isinstance(program, Program):
        raise TypeError(f"Expected a fluid.Program, not {program!r}.")
    return program or default_main_program()


def place_of(executor: Executor) -> Place:
    if not isinstance(executor, Executor):
        raise TypeError(f"executor must be a fluid.Executor, not {executor!r}.")
    return executor.place


def select(
    program: AnyProgram, predicate: Predicate | None, given: Iterable[Variable] | None = None
) -> list[Variable]:
    """The variables `given`, or else those of the program that the predicate accepts."""
    if given is None:
        return list(filter(predicate, program_of(program).list_vars()))
    variables = list(given)
    for var in variables:
        if not isinstance(var, Variable):
            raise TypeError(
                f"Expected Variables, not {var!r}. Use program.global_block().var(name)."
            )
    return variables


def collect(variables: Iterable[Variable]) -> dict[str, TensorRecord]:
    """Host copies of the variables' values. One that no program could load is refused."""
    records = {}
    for var in variables:
        tensor = global_scope().find_var(var.name)
        if tensor is None or tensor.array is None:
            raise RuntimeError(
                f"Cannot save {var.name!r}: it has no value in the global scope.\n"
                "  Fix: run the startup program first, and save under the same scope_guard. "
                "Only persistable variables keep a value."
            )
        if var.shape:
            tensor.settle(var.numpy_dtype)
        array = np.asarray(tensor)
        if not _fits(var, array):
            warnings.warn(
                f"{var.name!r} is saved as {array.dtype}{list(array.shape)}, but the program "
                f"declares {var.numpy_dtype}{list(var.shape)}. Another process can load it only "
                f"into a program that declares what was saved. It was created at {var.origin}",
                stacklevel=2,
            )
        if not tensor.has_valid_recursive_sequence_lengths():
            raise CheckpointError(
                f"Cannot save {var.name!r}: its sequence lengths do not add up to its "
                f"{tensor.shape()[0]} rows. Nothing was saved.\n"
                "  Fix: call its set_recursive_sequence_lengths() after set()."
            )
        records[var.name] = TensorRecord(array, tensor.offsets)
    return records


def restore(
    variables: list[Variable],
    values: Mapping[str, Loaded],
    place: Place | None,
    scope: Scope | None = None,
) -> None:
    """Set all the variables, or none. Those that the scope lacks are made on `place`."""
    scope = scope or global_scope()
    values = {var.name: _as_after_a_step(var, values[var.name]) for var in variables}
    for var in variables:
        _check_fit(var, values[var.name], scope)
        if place is None and scope.find_var(var.name) is None:
            raise RuntimeError(
                f"Cannot set {var.name!r}: it is not in the global scope.\n"
                "  Fix: run the startup program first."
            )
    for var in variables:
        array, lod = values[var.name].record
        tensor = scope.find_var(var.name) or scope.var(var.name)
        tensor.store(as_numbers(array), place)
        tensor.set_lod(lod)


def _as_after_a_step(var: Variable, value: Loaded) -> Loaded:
    """Until their first step, Paddle has the counts of `auc(slide_steps=0)` flat and too long."""
    array = value.record.array
    is_unused = len(var.shape) == 2 and array.shape == (var.shape[1] + 1,) and not array.any()
    if is_unused and "auc" in (op.type for op in var.block.ops if var.name in op.output_arg_names):
        return value._replace(record=TensorRecord(array[None, 1:]))
    return value


def _fits(var: Variable, array: NDArray[Any]) -> bool:
    if not var.shape:  # declared without a type, as by create_tensor
        return array.dtype.kind in "biuf"
    return (var.numpy_dtype == array.dtype and agree(var.shape, array.shape)) or _is_result(var)


def _is_result(var: Variable) -> bool:
    """Whether an op replaces `var` with a value that it computes from other variables."""
    return not is_parameter(var) and any(
        var.name in op.output_arg_names
        and op.input_arg_names
        and var.name not in op.input_arg_names
        for op in var.block.ops
    )


def _check_fit(var: Variable, value: Loaded, scope: Scope) -> None:
    """A variable that was set to another shape, as by pruning, takes that shape too."""
    array, held = value.record.array, getattr(scope.find_var(var.name), "array", None)
    as_held = held is not None and (held.shape, held.dtype) == (array.shape, array.dtype)
    if not (as_held or _fits(var, array)):
        raise CheckpointError(
            f"{value.origin} has {var.name!r} as {array.dtype}{list(array.shape)}, but the program "
            f"has it as {var.numpy_dtype}{list(var.shape)}. Nothing was loaded.\n"
            "  Fix: build the network as it was when saved, or leave this variable out.\n"
            f"  It was created at {var.origin}"
        )
