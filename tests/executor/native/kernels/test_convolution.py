"""Native convolution and pooling against their expansions, at sizes that leave remainders."""

import numpy as np
import pytest

from feedline.executor.native.llvm.target import AVX2, AVX512, NEON
from feedline.executor.tape.recorder import Recorder
from feedline.program.ops.base import Context
from feedline.program.ops.image.conv import Conv2d, Conv2dTranspose
from feedline.program.ops.image.pool import Pool2d
from tests.executor.native.kernels.support import check, check_compiles, draw, names, skips_zeros
from tests.executor.native.support import NativeHost

WINOGRAD = {"winograd", "winograd_filters", "winograd_filter_grad"}
on_every_target = pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=lambda t: t.name)


def both_ways(op):
    def kernel(machine, *inputs):
        ctx = Context(machine, ())
        ctx.needs = True, True
        y = op.compute(ctx, *inputs)
        gradients = op.grad(ctx, machine.xp.where(y > 0.123, 1, y.dtype.type(-0.5)), y, *inputs)
        return [y, *gradients] if len(inputs) > 1 else [y, gradients]

    return kernel


@pytest.mark.parametrize(
    ("op", "x", "w"),
    [
        (Conv2d(), (9, 1, 12, 12), (20, 1, 5, 5)),
        (Conv2d(strides=(2, 2), paddings=(3, 3)), (1, 3, 41, 40), (33, 3, 7, 7)),
        (Conv2d(strides=(2, 3)), (3, 37, 6, 7), (11, 37, 1, 1)),
        (Conv2d(), (2, 600, 5, 5), (70, 600, 1, 1)),
        (Conv2d(dilations=(2, 3), paddings=(2, 0, 1, 4), groups=3), (2, 15, 9, 8), (27, 5, 3, 2)),
        (Conv2d(groups=4), (2, 4, 7, 7), (12, 1, 3, 3)),
        (Conv2d(paddings=(1, 1), groups=2), (2, 100, 4, 5), (98, 50, 3, 3)),
        (Conv2dTranspose(strides=(2, 2)), (1, 19, 5, 6), (19, 9, 2, 2)),
        (Conv2dTranspose(strides=(2, 2), paddings=(1, 1)), (1, 70, 13, 13), (70, 21, 4, 4)),
    ],
)
def test_direct_convolution(op, x, w):
    assert names(check(both_ways(op), draw(*x), draw(*w))) == {"pack", "product"}


@on_every_target
def test_direct_convolution_at_any_size(target):
    kernel, w = both_ways(Conv2d(strides=(2, 1), paddings=(1, 1))), (21, 17, 3, 3)
    others = [((3, 17, 15, 4), w), ((1, 17, 3, 30), w)]
    launches = check(kernel, draw(2, 17, 9, 11), draw(*w), others=others, target=target)
    check_compiles(launches, target)


@pytest.mark.parametrize(("window", "stride", "skipping"), [(1, 1, 2), (3, 2, 1)])
def test_the_zeros_of_a_relu_are_skipped(window, stride, skipping):
    convolve = both_ways(Conv2d(strides=(stride, stride), paddings=(window // 2,) * 2))

    def kernel(machine, x, w):
        return convolve(machine, machine.xp.maximum(x, 0), w)

    launches = check(kernel, draw(3, 128, 9, 10), draw(70, 128, window, window), target=AVX2)
    assert sum(map(skips_zeros, launches)) == skipping


def test_double_precision():
    x, w = draw(2, 5, 6, 6, dtype=np.float64) / 3, draw(7, 5, 3, 3, dtype=np.float64)
    assert check(both_ways(Conv2d(paddings=(1, 1))), x, w, tolerance=1e-12)


@on_every_target
def test_winograd_at_any_size(target):
    kernel, w = both_ways(Conv2d(paddings=(1, 0, 2, 1))), (35, 67, 3, 3)
    others = [((1, 67, 3, 2), w), ((7, 67, 21, 17), w)]
    launches = check(
        kernel, draw(4, 67, 14, 13), draw(*w), others=others, target=target, tolerance=2e-3
    )
    assert names(launches) == WINOGRAD
    check_compiles(launches, target)


@pytest.mark.parametrize("side", [3, 5])
def test_winograd_keeps_nan_and_infinity_where_the_definition_has_them(side):
    x, w = draw(8, 32, 16, 16), draw(32, 32, side, side)
    x[0, 3, 5, 5], x[1, 0, 0, 15], x[2, 31, 8, 9] = np.nan, np.inf, -np.inf
    x[3:] = np.abs(x[3:])
    kernel = both_ways(Conv2d(paddings=(side // 2,) * 2))
    assert names(check(kernel, x, w, tolerance=2e-3)) == WINOGRAD


@on_every_target
def test_depthwise_convolution_at_any_size(target):
    kernel, w = both_ways(Conv2d(strides=(2, 1), paddings=(1, 1), groups=75)), (75, 1, 3, 3)
    others = [((1, 75, 2, 1), w), ((9, 75, 12, 13), w)]
    launches = check(kernel, draw(8, 75, 15, 16), draw(*w), others=others, target=target)
    assert names(launches) == {"depthwise", "depthwise_filter_grad"}
    check_compiles(launches, target)


def test_a_large_dilated_depthwise_window():
    op = Conv2d(strides=(1, 3), dilations=(2, 1), paddings=(4, 2), groups=6)
    assert "depthwise" in names(check(both_ways(op), draw(2, 6, 9, 10), draw(6, 1, 5, 5)))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    "window",
    [
        {"ksize": (2, 2), "strides": (2, 2)},
        {"ksize": (3, 3), "strides": (2, 2), "paddings": (1, 1)},
        {"ksize": (5, 1), "strides": (1, 4), "ceil_mode": True},
    ],
)
def test_pooling(kind, window):
    x = draw(3, 8, 6, 43)
    x[0, 0, 0, 0], x[1, :2, :2] = np.nan, -np.inf
    op = Pool2d(pooling_type=kind, data_format="NHWC", **window)
    launches = check(both_ways(op), x, others=[[(1, 8, 6, 43)]])
    assert len(launches) == 2
    check_compiles(launches, NEON)


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 1), (1, 32)])
def test_an_empty_batch_gives_the_filters_a_gradient_of_zero(stride, groups):
    kernel = both_ways(Conv2d(strides=(stride, stride), paddings=(1, 1), groups=groups))
    x, w = draw(8, 32, 16, 16), draw(32, 32 // groups, 3, 3)
    recorder = Recorder(NativeHost())
    recording = recorder.finish(kernel(recorder, recorder.input(x, [0]), recorder.input(w)))
    y, dx, dw = recording.run([x[:0], w])
    assert (len(y), len(dx), dw.shape, dw.any()) == (0, 0, w.shape, False)


def test_images_without_rows_or_columns_give_zeros():
    kernel, x, w = both_ways(Conv2dTranspose(strides=(2, 2))), draw(2, 4, 9, 10), draw(4, 5, 3, 3)
    recorder = Recorder(NativeHost())
    recording = recorder.finish(kernel(recorder, recorder.input(x, [2, 3]), recorder.input(w)))
    for empty, sides in ((x[:, :, :0], (1, 21)), (x[..., :0], (19, 1))):
        y, dx, dw = recording.run([empty, w])
        assert (y.shape[2:], dx.shape, y.any(), dw.any()) == (sides, empty.shape, False, False)
