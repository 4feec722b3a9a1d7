"""What goes into a predictor, and comes out."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.tensor import Levels, LoDTensor
from feedline.program.unsupported import NamesWhatItLacks


class PaddleDType(enum.Enum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2


def _paddle_dtype(dtype: np.dtype[Any]) -> PaddleDType:
    if dtype.name.upper() not in PaddleDType.__members__:
        raise TypeError(f"A predictor's tensors are float32, int64 or int32, not {dtype}.")
    return PaddleDType[dtype.name.upper()]


class PaddleBuf(NamesWhatItLacks):
    """A tensor's values, flat: from an array, a list of floats, or a size in bytes."""

    def __init__(self, data: Any = 0) -> None:
        self.reset(np.zeros(data // 4, np.float32) if isinstance(data, int) else data)

    def reset(self, data: Any) -> None:
        self.values: NDArray[Any] = np.array(data, getattr(data, "dtype", np.float32)).ravel()

    def empty(self) -> bool:
        return not self.values.size

    def length(self) -> int:
        return self.values.nbytes

    def tolist(self, dtype: str) -> list[Any]:
        return self.values.astype(dtype).tolist()  # type: ignore[no-any-return]

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")

    int32_data = int64_data


class PaddleTensor(NamesWhatItLacks):
    """Make it from an array, or empty and then set `shape`, `dtype` and `data`."""

    def __init__(self, data: Any = (), name: str = "", lod: Levels = (), copy: bool = True) -> None:
        array = np.asarray(data)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self.name, self.lod = name, [list(level) for level in lod]
        self.shape = list(array.shape)
        self.dtype = _paddle_dtype(array.dtype)
        self.data = PaddleBuf(array)

    def as_ndarray(self) -> NDArray[Any]:
        return self.data.values.astype(self.dtype.name.lower(), copy=False).reshape(self.shape)


class ZeroCopyTensor(NamesWhatItLacks):
    """One of a predictor's inputs or outputs, for `zero_copy_run`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tensor = LoDTensor()

    def reshape(self, shape: list[int]) -> None:
        """As in Paddle, the next `copy_from_cpu` brings its own shape."""

    def copy_from_cpu(self, data: NDArray[Any]) -> None:
        self.tensor.set(data)

    def copy_to_cpu(self) -> NDArray[Any]:
        if not self.tensor._is_initialized():
            raise RuntimeError(f"{self.name!r} has no value yet. Call zero_copy_run() first.")
        return np.array(self.tensor)

    def shape(self) -> list[int]:
        return self.tensor.shape()

    def lod(self) -> list[list[int]]:
        return self.tensor.lod()

    def set_lod(self, lod: Levels) -> None:
        self.tensor.set_lod(lod)

    def type(self) -> PaddleDType:
        return _paddle_dtype(
            np.dtype("float32") if self.tensor.array is None else self.tensor.array.dtype
        )
