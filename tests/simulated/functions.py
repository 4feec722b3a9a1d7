"""The array functions and methods that CuPy 14 has, with CuPy's restrictions."""

import numpy as np

from tests.simulated.arrays import compute, device_index, ndarray, upload
from tests.simulated.machine import current
from tests.simulated.memory import address
from tests.simulated.signatures import like
from tests.simulated.streams import current_device, current_timeline

# Names that mean the same on the host.
SHARED = """bool_ broadcast_shapes can_cast dtype e finfo float16 float32 float64 floating generic
    iinfo inf int16 int32 int64 int8 integer intp isscalar issubdtype nan ndindex newaxis number pi
    promote_types uint16 uint32 uint64 uint8"""
UFUNCS = """abs absolute add arccos arcsin arctan arctan2 bitwise_and bitwise_or bitwise_xor cbrt
    ceil copysign cos cosh divide equal exp exp2 expm1 floor floor_divide fmax fmin fmod greater
    greater_equal heaviside hypot invert isfinite isinf isnan left_shift less less_equal log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum mod multiply
    negative not_equal positive power reciprocal remainder right_shift rint sign signbit sin sinh
    sqrt square subtract tan tanh true_divide trunc"""
FUNCTIONS = """all allclose amax amin any arange argmax argmin argpartition argsort around
    array_equal array_split ascontiguousarray atleast_1d atleast_2d broadcast_arrays broadcast_to
    clip concatenate copy count_nonzero cumprod cumsum diag diagonal diff dot einsum expand_dims eye
    flip full full_like hstack isclose linspace max may_share_memory mean min moveaxis nan_to_num
    ndim ones ones_like outer pad partition prod ravel reshape result_type roll round searchsorted
    shape size sort split squeeze stack std sum swapaxes take_along_axis tensordot tile transpose
    tril triu var vstack zeros zeros_like"""
WAITING = "argwhere bincount flatnonzero nonzero unique"  # the result's size depends on the data
METHODS = """all any argmax argmin argpartition argsort clip cumprod cumsum diagonal dot flatten max
    mean min prod ravel reshape round squeeze std sum swapaxes transpose var view"""
ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "pow": "power",
    "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul",
}  # fmt: skip
OTHER_OPERATORS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal", "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert",
}  # fmt: skip
ATOMIC_DTYPES = ("int32", "int64", "uint32", "uint64", "float32", "float64")


def forward(path, function, waits=False):
    @like(path)
    def call(*args, **kwargs):
        writes = [] if kwargs.get("out") is None else [kwargs["out"]]
        name = path.rpartition(".")[2]
        return compute(name, function, args, kwargs, writes=writes, waits=waits)

    return call


def overlaps(a, b):
    return isinstance(a, ndarray) and np.may_share_memory(a._host, b._host)


def layout(array):
    return address(array._host), array.shape, array.strides


class ufunc:
    def __init__(self, name):
        self.__name__, self._numpy = name, getattr(np, name)
        self.nin = self._numpy.nin

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        inputs, out = args[: self.nin], args[self.nin] if len(args) > self.nin else out
        check_operands(inputs)
        if out is not None and any(overlaps(a, out) and layout(a) != layout(out) for a in inputs):
            current().note("allocation", f"a copy of an input that overlaps {self.__name__}'s out")
        options = {"out": out, "dtype": dtype, "casting": casting}
        writes = [] if out is None else [out]
        return compute(self.__name__, self._numpy, inputs, options, writes=writes)

    def _require(self, method, *names):
        if self.__name__ not in names:
            raise NotImplementedError(f"`cupy_{self.__name__}.{method}` is not supported yet")

    def at(self, a, indices, b=None):
        self._require("at", "add", "subtract", "maximum", "minimum")
        if a.dtype.name not in ATOMIC_DTYPES:
            raise TypeError(f"cupy.{self.__name__}.at supports only {ATOMIC_DTYPES}")
        compute(f"{self.__name__}.at", self._numpy.at, (a, device_index(indices)[0], b), writes=[a])

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._require("reduce", "add", "multiply")
        method = array.sum if self.__name__ == "add" else array.prod
        return method(axis=axis, dtype=dtype, out=out, keepdims=keepdims)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        self._require("reduceat", "add")
        args, writes = (array, asarray(indices), axis, dtype, out), [] if out is None else [out]
        return compute("add.reduceat", np.add.reduceat, args, writes=writes)


def check_operands(operands):
    for operand in operands:
        if not isinstance(operand, ndarray | bool | int | float | np.generic):
            raise TypeError(f"Unsupported type {type(operand)}")


@like("cupy.matmul")
def matmul(a, b, out=None):
    flat = max(a.ndim, b.ndim) <= 2
    hidden = [not (x._host.flags.forc if flat else x.flags.c_contiguous) for x in (a, b)]
    hidden += [a.dtype != b.dtype, not flat and a.shape[:-2] != b.shape[:-2]]
    if out is not None:
        hidden.append(not out.flags.c_contiguous or overlaps(a, out) or overlaps(b, out))
    for _ in range(sum(hidden)):
        current().note("allocation", "a temporary in matmul")
    return compute("matmul", np.matmul, (a, b), {"out": out}, writes=[] if out is None else [out])


@like("cupy.empty")
def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


@like("cupy.empty_like")
def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    shape = prototype.shape if shape is None else shape
    return ndarray(shape, prototype.dtype if dtype is None else dtype)


@like("cupy.array")
def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    if isinstance(obj, ndarray):
        obj = obj if obj.device.id == current_device() else obj.copy()
        return obj.astype(obj.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    return upload(np.asarray(obj, dtype), blocking)


@like("cupy.asarray")
def asarray(a, dtype=None, order=None, *, blocking=False):
    return array(a, dtype, False, order, blocking=blocking)


@like("cupy.asnumpy")
def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a)


@like("cupy.copyto")
def copyto(dst, src, casting="same_kind", where=None):
    if isinstance(src, ndarray) and where is None:
        alike = (dst.shape, dst.dtype) == (src.shape, src.dtype)
        if alike and dst.flags.c_contiguous and src.flags.c_contiguous:
            dst.data.copy_from_device_async(src.data, src.nbytes)
            return
        src = src if src.device == dst.device else src.copy()
    compute(
        "copyto", np.copyto, (dst, src, casting, True if where is None else where), writes=[dst]
    )


@like("cupy.where")
def where(condition, x=None, y=None):
    if x is None:
        return NAMES["nonzero"](condition)
    check_operands((condition, x, y))
    return compute("where", np.where, (condition, x, y))


@like("cupy.take")
def take(a, indices, axis=None, out=None):
    if out is not None and out.dtype != a.dtype:
        raise TypeError("Output dtype mismatch")
    indices = indices if np.isscalar(indices) else asarray(indices)
    return compute("take", np.take, (a, indices, axis, out), writes=[] if out is None else [out])


@like("cupy.put_along_axis")
def put_along_axis(arr, indices, values, axis):
    compute("put_along_axis", np.put_along_axis, (arr, indices, values, axis), writes=[arr])


@like("cupy.repeat")
def repeat(a, repeats, axis=None):
    if isinstance(repeats, ndarray):
        raise ValueError("a device array as `repeats` makes the host wait")
    return compute("repeat", np.repeat, (a, np.asarray(repeats).tolist(), axis))


@like("cupy.from_dlpack")
def from_dlpack(array):
    return array.__dlpack__(stream=current_timeline().ptr or 1).array[...]


@like("cupy.get_array_module")
def get_array_module(*args):
    import cupy

    return cupy if any(isinstance(a, ndarray) for a in args) else np


@like("cupy.lib.stride_tricks.as_strided")
def as_strided(x, shape=None, strides=None):
    shape, strides = x.shape if shape is None else shape, x.strides if strides is None else strides
    return ndarray(tuple(shape), x.dtype, x.data, tuple(strides))


sliding_window_view = forward(
    "cupy.lib.stride_tricks.sliding_window_view", np.lib.stride_tricks.sliding_window_view
)


@like("cupy.random.Generator")
class Generator:
    """Its state lives in device memory, so drawing from it under another device is an error."""

    def __init__(self, bit_generator):
        self._numpy, self._state = np.random.Generator(bit_generator), upload(np.zeros(1))

    def _draw(self, name, size, dtype, out):
        def draw(state, out):
            return getattr(self._numpy, name)(size, dtype, out=out)

        if out is not None:
            if size != out.shape:
                raise ValueError("CuPy draws `size` values and copies them to `out`: pass both")
            current().note("allocation", f"a temporary in {name}")
        writes = [self._state] if out is None else [self._state, out]
        return compute(name, draw, (self._state, out), writes=writes)

    def random(self, size=None, dtype=np.float64, out=None):
        return self._draw("random", size, dtype, out)

    def standard_normal(self, size=None, dtype=np.float64, out=None):
        return self._draw("standard_normal", size, dtype, out)


@like("cupy.random.default_rng")
def default_rng(seed=None):
    return Generator(np.random.PCG64(seed))


OWN = (matmul, empty, empty_like, array, asarray, asnumpy, copyto, where, take, repeat)
NAMES = {
    **{name: getattr(np, name) for name in SHARED.split()},
    **{name: ufunc(name) for name in UFUNCS.split()},
    **{name: forward(f"cupy.{name}", getattr(np, name)) for name in FUNCTIONS.split()},
    **{name: forward(f"cupy.{name}", getattr(np, name), waits=True) for name in WAITING.split()},
    **{function.__name__: function for function in (*OWN, from_dlpack, get_array_module)},
    "put_along_axis": put_along_axis,
    "ndarray": ndarray,
    "ufunc": ufunc,
}


def astype(self, dtype, order="K", copy=True):
    return compute("astype", np.ndarray.astype, (self, dtype, order), {"copy": copy})


def copy(self, order="C"):
    if self.device.id == current_device():
        return self.astype(self.dtype, order)
    if not self.flags.c_contiguous:
        raise NotImplementedError("CuPy cannot copy non-contiguous array between devices.")
    result = ndarray(self.shape, self.dtype)
    copyto(result, self)
    return result


def fill(self, value):
    compute("fill", np.ndarray.fill, (self, value), writes=[self])


def dispatch(function, args, kwargs):
    """NumPy's functions pass a device array on to CuPy's function of the same name."""
    own = NAMES.get(function.__name__)
    return NotImplemented if own is None else own(*args, **kwargs)


def dispatch_ufunc(self, function, method, *inputs, out=(None,), **kwargs):
    if method != "__call__":
        return getattr(NAMES[function.__name__], method)(*inputs, **kwargs)
    # NumPy turns its scalars into 0-d arrays before it compares them.
    inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
    return dispatch(function, inputs, {"out": out[0], **kwargs})


def add_methods():
    for name in METHODS.split():
        setattr(ndarray, name, forward(f"cupy.ndarray.{name}", getattr(np.ndarray, name)))
    for method in (astype, copy, fill, take, repeat):
        setattr(ndarray, method.__name__, like(f"cupy.ndarray.{method.__name__}")(method))
    for symbol, name in {**ARITHMETIC, **OTHER_OPERATORS}.items():
        setattr(ndarray, f"__{symbol}__", lambda *operands, f=NAMES[name]: f(*operands))
    for symbol, name in ARITHMETIC.items():
        setattr(ndarray, f"__r{symbol}__", lambda a, b, f=NAMES[name]: f(b, a))
        setattr(ndarray, f"__i{symbol}__", lambda a, b, f=NAMES[name]: f(a, b, out=a))
    ndarray.nonzero = NAMES["nonzero"]
    ndarray.__array_ufunc__ = dispatch_ufunc
    ndarray.__array_function__ = lambda _, f, types, args, kwargs: dispatch(f, args, kwargs)


add_methods()
