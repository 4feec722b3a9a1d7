"""Where Paddle 1.8.5 gives other numbers than the textbook formula."""

import numpy as np

from feedline import fluid

L = fluid.layers


def test_batch_norm_passes_a_single_row_through_and_learns_nothing(place):
    x = fluid.data("x", [None, 3])
    x.stop_gradient = False
    y = L.batch_norm(x, moving_variance_name="variance", bias_attr="bias")
    fluid.optimizer.SGD(1.0).minimize(L.reduce_sum(y))
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    feed = {"x": np.array([[2, 3, 4]], "float32")}
    results = exe.run(feed=feed, fetch_list=[y, x.grad_name, "variance", "bias"])
    assert [r.ravel().tolist() for r in results] == [[2, 3, 4], [1] * 3, [1] * 3, [0] * 3]


def test_a_max_over_padding_alone_is_finite(place):
    y = L.pool2d(fluid.data("x", [1, 1, 1, 2]), 1, pool_stride=2, ceil_mode=True)
    (result,) = fluid.Executor(place).run(feed={"x": np.ones((1, 1, 1, 2), "f")}, fetch_list=[y])
    assert result.ravel().tolist() == [1, np.finfo("float32").min]
