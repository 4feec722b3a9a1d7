"""What `Executor.run` returns for a value: always a private copy on the host."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.devices import Device
from feedline.executor.fetched import Fetched
from feedline.executor.plan.eager import Eager
from feedline.executor.plan.routine import as_offsets
from feedline.executor.tensor import LoDTensor, LoDTensorArray
from feedline.program.dtypes import VarType
from feedline.program.graph import Program
from feedline.program.ops.base import Context
from feedline.program.ops.shapes import joined_lod
from feedline.program.ops.sparse import SparseRows
from feedline.program.ops.values import Known, TensorArray, Value, WithLoD, lod_of, with_lod


def fetched(name: str, value: Value, device: Device, as_numpy: bool) -> Any:
    if as_numpy and type(value) is device.xp.ndarray:
        return device.download(value).view(Fetched)
    if type(value) is dict:  # the gradient of a tensor array
        value = TensorArray([value.get(at) for at in range(max(value, default=-1) + 1)])
    if type(value) is TensorArray:
        items = [
            LoDTensor() if x is None else fetched(name, x, device, as_numpy) for x in value.items
        ]
        return items if as_numpy else LoDTensorArray(items)
    array = _on_host(name, value, device)
    if not as_numpy:
        return LoDTensor(array, as_offsets(value))
    if lod_of(value):
        raise RuntimeError(
            f"{name!r} holds sequences, whose lengths a NumPy array would lose. "
            "Fetch it with return_numpy=False."
        )
    return array.view(Fetched)


def _on_host(name: str, value: Value, device: Device) -> Any:
    if type(value) is Known:
        return value.table.copy()
    array = value.array if type(value) is WithLoD else value
    if type(array) is SparseRows:
        with device.active():
            array = array.dense(device.xp)
    if array is None:
        raise RuntimeError(
            f"{name!r} has no value to fetch: the branch or loop that writes it has not run."
        )
    if not hasattr(array, "dtype"):
        raise TypeError(f"{name!r} is no tensor, so it cannot be fetched.")
    return device.download(array)


def merged(name: str, parts: Sequence[tuple[Value, Device]], as_numpy: bool) -> Any:
    """The places' values, joined by rows."""
    return fetched(name, _joined(name, parts), HOST, as_numpy)


def _joined(name: str, parts: Sequence[tuple[Value, Device]]) -> Value:
    if type(parts[0][0]) is TensorArray:
        if len({value.length for value, _ in parts}) > 1:
            raise _misfit(name, "lengths", [value.length for value, _ in parts])
        items = [[(item, device) for item in value.items] for value, device in parts]
        return TensorArray([_joined(name, each) for each in zip(*items, strict=True)])
    arrays = [_on_host(name, value, device) for value, device in parts]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise _misfit(name, "shapes", [list(array.shape) for array in arrays])
    lod = joined_lod(Context(Eager(HOST), ()), [lod_of(value) for value, _ in parts])
    return with_lod(np.concatenate(arrays), lod)


def _misfit(name: str, what: str, found: object) -> ValueError:
    return ValueError(
        f"The places' values of {name!r} cannot be joined by rows: their {what} are {found}. "
        "Fetch it with return_merged=False."
    )


def sequence_gradients(program: Program, fetches: Sequence[str]) -> dict[int, str]:
    """The variables with a LoD whose gradients are fetched, by position.

    Gradients are bare arrays within a step, but Fluid's have their variables' LoD.
    """
    known = program.global_block().vars
    owners = {at: known.get(name[:-5]) for at, name in enumerate(fetches) if name[-5:] == "@GRAD"}
    return {
        at: var.name
        for at, var in owners.items()
        if var is not None and var.lod_level and var.type == VarType.LOD_TENSOR
    }


def with_owners_lods(results: list[LoDTensor], gradients: Collection[int]) -> list[LoDTensor]:
    """The results end with one more for each of those gradients: its variable."""
    count = len(results) - len(gradients)
    for at, owner in zip(gradients, results[count:], strict=True):
        if owner.shape() == results[at].shape():
            results[at].set_lod(owner.lod())
    return results[:count]
