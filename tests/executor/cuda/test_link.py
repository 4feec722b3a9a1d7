"""Generated kernels against NumPy, on the same array code."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from feedline.executor.cuda.generate import codegen, expressions
from tests.executor.cuda.support import compile_with_nvrtc, needs_compiler, open_devices
from tests.executor.tape.kernels import check_replay, on, record

pytestmark = needs_compiler


def draws(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(0, 3, shape).astype(dtype)


def check(cuda, function, *hosts, tolerance=1e-5):
    """Link `function(xp, *arrays)`, and compare its results and what it did to its arguments."""
    (device,) = open_devices(cuda, 0)

    def kernel(machine, *arrays):
        return function(machine.xp, *arrays)

    recording = record(device, kernel, *hosts)
    check_replay(recording, device, kernel, *hosts, tolerance=tolerance)
    arrays = on(device, hosts)

    def launches():
        with cuda.recording() as log, device.active():
            results = recording.run(arrays)
        assert len(log.of("allocation", "sync", "upload")) == len(results)
        return len(log) - len(results)

    return launches


def test_every_expression_agrees_with_numpy(cuda):
    edges = np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, 80, np.inf, -np.inf, np.nan])
    hosts = [edges.astype("float32"), edges, np.array([0, 1, -1, 100, -128, 7, 2] * 2)[:11]]
    hosts += [hosts[2].astype("int8"), hosts[2].astype("uint8"), edges > 0]

    def everything(xp, *arrays):
        for x in arrays:
            for name in sorted(expressions._BY_KIND[x.dtype.kind].keys() - {"copy", "where"}):
                if x.dtype == bool and name in ("subtract", "negative", "sign"):
                    continue
                ufunc = getattr(np, name)
                yield ufunc(*[x[:, None], x][: ufunc.nin])
            yield from (xp.where(x, x, arrays[0]), x.astype(bool), x * arrays[2], x / 2)
        yield from (arrays[0] + -np.inf, arrays[1] * np.nan, -arrays[0] - -1e-7)
        yield np.maximum(arrays[2], np.iinfo("int64").min) - -(2**60)

    check(cuda, everything, *hosts)
    compile_with_nvrtc(cuda)


def test_what_has_no_expression_goes_to_cupy(cuda):
    def function(xp, x, n):
        half = x.astype("float16")
        return [n // 3 + 1, np.arctan(x) * 2, xp.where(x > 0, half, 0).max(1), x.argmax(0) + 1]

    check(cuda, function, draws(4, 5), np.arange(-4, 4), tolerance=1e-3)


@pytest.mark.parametrize("index_limit", [1 << 30, 0], ids=["int", "long long"])
def test_reductions_of_any_length_along_any_axes(cuda, monkeypatch, index_limit):
    monkeypatch.setattr(codegen, "_INT_LIMIT", index_limit)

    def function(xp, x, poisoned):
        y = x.transpose(2, 0, 1)[::-1] * 2
        sums = [y.sum(axis) for axis in (0, 1, 2, (0, 2), None)]
        return [*sums, y, x.max((1, 2)), x.min(0), (x > 0).sum(2), poisoned.max(1)]

    poisoned = draws(3, 200)
    poisoned[1, 77] = np.nan
    check(cuda, function, draws(3, 65, 67, dtype="float64"), poisoned, tolerance=1e-9)
    compile_with_nvrtc(cuda)


def test_products_of_any_layout_allocate_nothing(cuda):
    def function(xp, a, b, out):
        xp.matmul(a[0], b[0], out=out[:4, :6])
        xp.matmul(out[:4, :4], a[0], out=out[4:, :5])
        bands = xp.lib.stride_tricks.as_strided(a, (5, 4, 5), (40, 20, 4))
        stacked = [bands @ b[0], a.swapaxes(1, 2) @ a, a[:1] @ b[:1]]
        return [*stacked, a[0, ::2] @ b[1, :, 1:], (a[0] @ b[0]).T, a[0].T @ a[1]]

    check(cuda, function, draws(3, 4, 5), draws(3, 5, 6), draws(8, 8), tolerance=1e-3)()


@pytest.mark.parametrize("stride", [1, 2])
def test_additions_to_overlapping_windows_take_one_launch(cuda, stride):
    def function(xp, shares):
        image = xp.zeros((2, 9, 9, 3), "float32").transpose(3, 0, 1, 2)
        for i, j in np.ndindex(3, 3):
            image[..., i : i + 4 * stride : stride, j : j + 4 * stride : stride] += shares[i, j]
        return [image[..., 1:, 1:]]

    assert check(cuda, function, draws(3, 3, 3, 2, 4, 4))() == 2  # the second crops
    compile_with_nvrtc(cuda)


@pytest.mark.parametrize(("parameters", "launches"), [(20, 2), (260, 3)])
def test_the_updates_of_all_parameters_share_launches(cuda, parameters, launches):
    def function(xp, rate, *state):
        for value, velocity in zip(state[::2], state[1::2], strict=True):
            velocity *= 0.9
            velocity += np.tanh(value)
            value -= np.sqrt(rate) * velocity
        return []

    state = [draws(1 + n // 2 % 7, 50) for n in range(2 * parameters)]
    assert check(cuda, function, np.full(1, 0.01, "float32"), *state)() == launches


def test_a_part_of_a_table_waits_for_what_an_index_reaches(cuda):
    def function(xp, table, rows, values):
        xp.add.at(table, rows, values)
        later = table[2:] * 2
        picked = table.take(rows)
        table[3:] = 0
        return [later, picked]

    check(cuda, function, draws(6), np.array([4, 2, 4, 5, 3]), draws(5))


PARTS = [np.s_[:3], np.s_[1:4], np.s_[3:], np.s_[::2], np.s_[1::2], np.s_[4:1:-1]]
WHERE = st.tuples(st.integers(0, 3), st.sampled_from(PARTS), st.booleans())
STATEMENT = st.tuples(st.sampled_from(["=", "+=", "sum", "row", "@", "new"]), WHERE, WHERE)


@settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(STATEMENT, min_size=12, max_size=30))
def test_reordering_keeps_the_meaning_of_aliased_writes(cuda, statements):
    def function(xp, first, second):
        arrays = [first, second, first + second, xp.zeros((6, 6), "float64")]
        for kind, *places in statements:
            target, source = ((arrays[n].T if flip else arrays[n])[at] for n, at, flip in places)
            if kind == "=":
                target[...] = np.tanh(source)
            elif kind == "+=":
                target += source
            elif kind == "sum":
                target -= (source * 0.5).sum(0) + source.max(1, keepdims=True)
            elif kind == "row":
                target *= np.cos(source[1])
            elif kind == "@":
                target[:, :3] = np.sin(target @ source.T)
            else:
                arrays[places[0][0]] = arrays[places[1][0]] * 0.5
        return arrays

    check(cuda, function, draws(6, 6, dtype="float64"), np.eye(6), tolerance=1e-7)
