"""Paddle's element types and their NumPy equivalents."""

import enum
from typing import Any

import numpy as np


class VarType(enum.IntEnum):
    """The values are those of Paddle's file formats."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_RANK_TABLE = 12
    LOD_TENSOR_ARRAY = 13
    PLACE_LIST = 14
    READER = 15
    RAW = 17
    UINT8 = 20
    INT8 = 21

    def __repr__(self) -> str:
        return f"VarType.{self.name}"

    __str__ = __repr__


DType = np.dtype[Any]
DTypeLike = Any  # a VarType, its number, or anything that np.dtype() takes

_NUMPY: dict[int, DType] = {
    VarType.BOOL: np.dtype("bool"),
    VarType.INT8: np.dtype("int8"),
    VarType.UINT8: np.dtype("uint8"),
    VarType.INT16: np.dtype("int16"),
    VarType.INT32: np.dtype("int32"),
    VarType.INT64: np.dtype("int64"),
    VarType.FP16: np.dtype("float16"),
    VarType.FP32: np.dtype("float32"),
    VarType.FP64: np.dtype("float64"),
}
_PADDLE = {dtype: VarType(code) for code, dtype in _NUMPY.items()}


def numpy_dtype(dtype: DTypeLike) -> DType:
    try:
        found = _NUMPY[dtype] if isinstance(dtype, int) else np.dtype(dtype)
    except (KeyError, TypeError):
        found = None
    if dtype is None or found is None or found not in _PADDLE:
        raise ValueError(f"Unsupported dtype {dtype!r}. Use one of {', '.join(map(str, _PADDLE))}.")
    return found


def var_type(dtype: DTypeLike) -> VarType:
    return _PADDLE[numpy_dtype(dtype)]
