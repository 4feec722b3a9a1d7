import numpy as np
import pytest

from feedline.executor.native.launch import Launch
from feedline.executor.native.loops import ufuncs
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import record

NAMES = sorted({name for table in ufuncs._BY_KIND.values() for name in table} - {"where"})
SERIES = "exp", "expm1", "log", "log1p", "tanh"


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        return np.array([info.min, info.max, *np.arange(-3, 8).astype(dtype)], dtype)
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        1e-9,
        0.5,
        1,
        2.5,
        89,
        104,
        1e3,
        info.max,
        np.inf,
    ]
    return np.array([np.nan, *sizes, *np.negative(sizes)], dtype)


def natively(kernel, *arrays):
    host = NativeHost()
    results = record(host, lambda machine, *xs: kernel(*xs), *arrays).run(arrays)
    assert all(isinstance(step, Launch) for step in host.steps)
    return results


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "uint8", "bool"])
def test_every_ufunc_agrees_with_numpy_on_awkward_values(dtype):
    dtype = np.dtype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(*[awkward(dtype)] * 2))
    names = [name for name in NAMES if name in ufuncs._BY_KIND[dtype.kind]]
    names += list(ufuncs._LIBRARY) * (dtype.kind == "f")

    def kernel(x, y):
        return [(ufunc := getattr(np, name))(*(x, y)[: ufunc.nin]) for name in names]

    with np.errstate(all="ignore"):
        expected = kernel(x, y)
    for name, found, wanted in zip(names, natively(kernel, x, y), expected, strict=True):
        if name in (*SERIES, *ufuncs._LIBRARY) and dtype.kind == "f":
            info = np.finfo(dtype)
            np.testing.assert_allclose(
                found, wanted, 5 * info.eps, info.smallest_subnormal, True, name
            )
            assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all(), name
        else:
            np.testing.assert_array_equal(found, wanted, name, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_series_are_within_three_units_in_the_last_place(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    wider = np.dtype("float64" if dtype == "float32" else "longdouble")
    if np.finfo(wider).nmant <= info.nmant:
        pytest.skip("this machine has no wider type to compare with")
    any_bits = rng.integers(256, size=800_000, dtype=np.uint8).view(dtype)
    usual = [rng.uniform(-scale, scale, 50_000) for scale in (0.5, 2, 20, info.maxexp * 0.75)]
    x = np.concatenate([any_bits[np.isfinite(any_bits)], *usual], dtype=dtype)
    results = natively(lambda x: [getattr(np, name)(x) for name in SERIES], x)
    for name, found in zip(SERIES, results, strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.astype(wider))
            rounded = exact.astype(dtype)
            error = abs(found - exact) / np.spacing(abs(rounded))
        is_finite = np.isfinite(rounded)
        np.testing.assert_array_equal(found[~is_finite], rounded[~is_finite], name)
        assert error[is_finite].max() <= 3, name


def test_casts_agree_with_numpy():
    dtypes = "float32", "float64", "int64", "int32", "int8", "uint8", "bool"
    arrays = [(np.arange(-20, 21) * 2.7).astype(dtype) for dtype in dtypes]

    def kernel(*arrays):
        return [x.astype(dtype) for x in arrays for dtype in dtypes]

    for found, wanted in zip(natively(kernel, *arrays), kernel(*arrays), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
