"""The native matrix product against NumPy's, at sizes that leave remainders."""

import numpy as np
import pytest

from feedline.executor.native.llvm.target import AVX2, AVX512, NEON
from tests.executor.native.kernels.support import check, check_compiles, draw, names, skips_zeros
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import check_replay, record


def layer(machine, x, w):
    """The three products of a dense layer, which take each operand both ways round."""
    y = x @ w
    return y, y @ w.swapaxes(-1, -2), x.swapaxes(-1, -2) @ y


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 1, 1), (5, 784, 10), (67, 530, 1), (1, 70, 301), (301, 135, 77), (2100, 9, 17)],
)
def test_fixed_sizes(rows, depth, columns):
    assert check(layer, draw(rows, depth), draw(depth, columns), tolerance=1e-4)


@pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=lambda target: target.name)
def test_run_time_sizes(target):
    sizes = [(0, 3, 2), (1, 1, 1), (4, 0, 5), (290, 600, 70), (7, 33, 530)]
    others = [((rows, depth), (depth, columns)) for rows, depth, columns in sizes]
    launches = check(
        layer, draw(90, 150), draw(150, 100), others=others, target=target, tolerance=1e-3
    )
    check_compiles(launches, target)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stacks_in_any_layout(dtype):
    def kernel(machine, x, w):
        heads = x.transpose(0, 2, 1, 3)
        out = machine.xp.empty((*heads.shape[:3], 18), dtype)
        out[...] = 0
        machine.xp.matmul(heads, w, out=out[..., ::2])
        return heads @ heads.swapaxes(2, 3), heads[:, :, ::-2, ::3] @ w[::3], out

    x, w = draw(3, 13, 2, 20, dtype=dtype), draw(20, 9, dtype=dtype)
    assert check(kernel, x, w, others=[((2, 5, 2, 20), w.shape)])


def test_what_follows_is_applied_in_registers():
    def kernel(machine, x, w, bias, residual):
        return [machine.xp.maximum(x @ w * 0.5 + bias + residual, 0)]

    arrays = draw(23, 700), draw(700, 45), draw(45), draw(23, 45)
    arrays[3][2, 3] = np.nan
    device = NativeHost()
    check_replay(record(device, kernel, *arrays), device, kernel, *arrays)
    assert names(device.steps) == {"product"}


def test_a_product_does_not_move_past_a_change_to_what_it_reads():
    def kernel(machine, x, w, bias):
        y = x @ w
        w *= 2
        shifted = x @ w + bias
        bias += 1
        x += x @ w
        return y + bias, shifted * bias

    assert check(kernel, draw(9, 12), draw(12, 12), draw(12), tolerance=1e-5)


def test_weights_are_packed_once_for_a_whole_loop():
    def kernel(machine, h, w):
        h = h.copy()
        for (rows,) in machine.steps(np.array([[30], [17], [2], [1]])):
            h[:rows] = machine.xp.tanh(h[:rows] @ w.T)
        return [h]

    launches = check(kernel, draw(30, 50), draw(50, 50) / 8, tolerance=1e-5)
    assert [launch.name for launch in launches] == ["pack", "product"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_zeros_of_a_relu_are_skipped_unless_they_meet_an_infinity(dtype):
    def kernel(machine, x, w, dy):
        h = machine.xp.maximum(x, 0)
        return h @ w + 1, h.T @ dy, dy.T @ h, x @ w

    arrays = [draw(*shape, dtype=dtype) for shape in ((140, 150), (150, 203), (140, 203))]
    arrays[0][5, 149], arrays[1][70, 200], arrays[2][139, 3] = np.nan, np.inf, -np.inf
    others = [((rows, 150), (150, 203), (rows, 203)) for rows in (0, 1, 600)]
    launches = check(kernel, *arrays, others=others, target=AVX2)
    assert [skips_zeros(launch) for launch in launches] == [True, True, True, False]
