"""Both ways of convolving, against the definition, over random geometry."""

import itertools

import numpy as np
import pytest

from feedline.program.ops.image.conv import Conv2d
from feedline.program.ops.image.lowering import BandLowering, Lowering


def by_definition(x, w, dy, rows, columns):
    y, dx, dw = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(w)
    for i, j, p, q in itertools.product(*map(range, (*dy.shape[2:], *w.shape[2:]))):
        r = i * rows.stride + p * rows.dilation - rows.before
        c = j * columns.stride + q * columns.dilation - columns.before
        if 0 <= r < rows.size and 0 <= c < columns.size:
            y[:, :, i, j] += x[:, :, r, c] @ w[:, :, p, q].T
            dx[:, :, r, c] += dy[:, :, i, j] @ w[:, :, p, q]
            dw[:, :, p, q] += dy[:, :, i, j].T @ x[:, :, r, c]
    return y, dx, dw


class Poisoned:
    """NumPy, except that memory which was never written shows."""

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape, dtype):
        return np.full(shape, np.nan, dtype)


@pytest.mark.parametrize("kind", [Lowering, BandLowering])
def test_values_and_gradients(kind):
    rng = np.random.default_rng(0)
    for _ in range(400):
        n, c, o, kh, kw = rng.integers(1, 5, 5).tolist()
        op = Conv2d(
            strides=rng.integers(1, 4, 2).tolist(),
            paddings=(rng.integers(0, 4, 4) * rng.integers(2)).tolist(),
            dilations=(
                1 if kind is BandLowering else int(rng.integers(1, 3)),
                int(rng.integers(1, 3)),
            ),
        )
        image = [
            (k - 1) * d + int(rng.integers(1, 7))
            for k, d in zip((kh, kw), op.dilations, strict=True)
        ]
        x, w = rng.normal(size=(n, c, *image)), rng.normal(size=(o, c, kh, kw))
        rows, columns = op._slides(image, w.shape)
        dy = rng.normal(size=(n, o, rows.steps, columns.steps))

        products = kind(Poisoned(), rows, columns, groups=1)
        windows = products.gather(x)
        got = (
            products.forward(windows, w),
            products.input_grad(dy, w),
            products.filter_grad(dy, windows, w.shape),
        )
        for ours, wanted in zip(got, by_definition(x, w, dy, rows, columns), strict=True):
            np.testing.assert_allclose(ours, wanted, atol=1e-9, err_msg=f"{rows} {columns}")
