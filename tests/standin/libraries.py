"""NumPy in the place of cuBLAS, Thrust and cuRAND, which come only as machine code for a GPU."""

import ctypes
import math
import sys
from types import ModuleType

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from tests.standin import driver

_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16}  # by cudaDataType
_CUBLAS_CONSTANTS = {
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_32F_PEDANTIC": 69,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_64F_PEDANTIC": 71,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
}


def _array(address, shape, dtype, steps=None):
    item = np.dtype(dtype).itemsize
    first = np.frombuffer((ctypes.c_char * item).from_address(address), dtype)
    if steps is None:
        return as_strided(first, (math.prod(shape),), (item,)).reshape(shape)
    return as_strided(first, shape, [step * item for step in steps])


def _issue(name, reads, writes):
    import cupy

    ranges = [(*byte_bounds(array), False) for array in reads]
    ranges += [(*byte_bounds(array), True) for array in writes]
    driver.memory.issue("launch", name, driver.timeline(cupy.cuda.get_current_stream().ptr), ranges)


def _matrices(count, rows, columns, is_transposed, address, kind, leading, stride=0):
    """A stack of cuBLAS's column-major matrices."""
    if leading < max(1, columns if is_transposed else rows):
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    steps = (stride, leading, 1) if is_transposed else (stride, 1, leading)
    return _array(address, (count, rows, columns), _DTYPES[kind], steps)


def _multiply(count, transposed, sizes, a, b, c):
    """CuPy always passes an alpha of one and a beta of zero."""
    m, n, k = sizes
    a, b = _matrices(count, m, k, transposed[0], *a), _matrices(count, k, n, transposed[1], *b)
    c = _matrices(count, m, n, False, *c)
    _issue("gemm", [a, b], [c])
    if not driver.IS_DRY:
        with np.errstate(all="ignore"):
            c[...] = a @ b


def gemmEx(handle, *args):
    _multiply(1, args[:2], args[2:5], args[6:9], args[9:12], args[13:16])


def gemmStridedBatchedEx(handle, *args):
    _multiply(args[19], args[:2], args[2:5], args[6:10], args[10:14], args[15:19])


def _gemm_batched(kind):
    def multiply(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
        for x, y, z in zip(
            *(_array(p, (count,), np.int64).tolist() for p in (a, b, c)), strict=True
        ):
            _multiply(1, (ta, tb), (m, n, k), (x, kind, lda), (y, kind, ldb), (z, kind, ldc))

    return multiply


def install_cublas():
    from cupy_backends.cuda import libs

    libs.cublas = ModuleType("cupy_backends.cuda.libs.cublas")
    sys.modules[libs.cublas.__name__] = libs.cublas
    vars(libs.cublas).update(
        _CUBLAS_CONSTANTS,
        create=lambda: 1,
        destroy=lambda handle: None,
        gemmEx=gemmEx,
        gemmStridedBatchedEx=gemmStridedBatchedEx,
        sgemmBatched=_gemm_batched(0),
        dgemmBatched=_gemm_batched(1),
    )


def _sort(dtype, address, keys, shape):
    values = _array(address, tuple(shape), dtype)
    _issue("sort", [], [values])
    values.sort(kind="stable")


def _argsort(dtype, result, address, keys, shape):
    order, values = _array(result, tuple(shape), np.int64), _array(address, tuple(shape), dtype)
    _issue("argsort", [values], [order])
    order[...] = values.argsort(kind="stable")


class Generator:
    def __init__(self):
        self._numpy = np.random.default_rng()

    def random(self, size, dtype, out):
        if out.size:
            draws = _array(out.data.ptr, size, dtype)
            _issue("random", [], [draws])
            draws[...] = self._numpy.random(size, dtype)


def install_in(cupy):
    cupy.cuda.compiler._get_arch_for_options_for_nvrtc = lambda arch=None: (
        "-arch=compute_80",
        "ptx",
    )
    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort = _sort, _argsort
    cupy.random.default_rng = Generator
