"""What one recorded run of Paddle cannot show: bad values, fresh draws, and state between runs."""

import numpy as np
import pytest

from feedline import fluid

L = fluid.layers
CPU = fluid.CPUPlace()


def started(place=CPU):
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    return exe


def by_image(rows, lengths, dtype="float32"):
    return fluid.create_lod_tensor(np.array(rows, dtype), [lengths], CPU)


def zeros(*shape):
    return L.zeros(shape, "float32")


BAD_VALUES = [
    (lambda v: L.gather_nd(zeros(3, 2), v), [[0, 1]], [[0, 2]], "on axis 1 is 2, but only 0 to 1"),
    (lambda v: L.one_hot(v, L.shape(zeros(3))), [[2]], [[3]], "an id is 3"),
    (lambda v: L.mean_iou(v, L.zeros_like(v), 2)[0], [1], [-1], "a prediction is -1"),
    (lambda v: L.range(0, 4, v, "int64"), [1], [0], "a step of 0 does not lead from 0 to 4"),
    (lambda v: L.crop_tensor(zeros(4), [2], v), [2], [3], r"\[2\] at \[3\] does not fit"),
    (lambda v: L.pad2d(zeros(1, 1, 2, 2), v, "reflect"), [1] * 4, [2] * 4, "by at most 1"),
]


@pytest.mark.parametrize(("layer", "good", "bad", "words"), BAD_VALUES)
def test_a_bad_value_is_explained(layer, good, bad, words, record_at_once):
    out, exe = layer(fluid.data("v", np.shape(good), "int64")), started()
    exe.run(feed={"v": np.array(good)}, fetch_list=[out])
    with pytest.raises(fluid.core.EnforceNotMet, match=words):
        exe.run(feed={"v": np.array(bad)}, fetch_list=[out])


def test_draws_without_a_seed_are_fresh_and_have_the_right_spread(place, record_at_once):
    like = zeros(100, 1)
    draws = [
        L.gaussian_random_batch_size_like(like, [-1, 100], mean=1, std=2),
        L.uniform_random_batch_size_like(like, [-1, 100], min=1, max=2),
    ]
    exe = started(place)
    (normal, uniform), (other, _) = (exe.run(fetch_list=draws) for _ in range(2))
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.15)
    assert (abs(normal - 1) < 2).mean() == pytest.approx(0.683, abs=0.04)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((1, 1.5, 2), abs=0.03)
    assert abs(np.corrcoef(normal.ravel(), other.ravel())[0, 1]) < 0.07


def test_shuffle_batch_sends_each_row_to_each_place_equally_often():
    rows = L.assign(np.arange(4, dtype="float32")[:, None])
    shuffled, exe = fluid.contrib.layers.shuffle_batch(rows, seed=3), started()
    orders = np.hstack([exe.run(fetch_list=[shuffled])[0] for _ in range(400)]).T
    assert (np.sort(orders) == np.arange(4)).all()
    assert len(np.unique(orders, axis=0)) == 24
    assert abs((orders[..., None] == np.arange(4)).sum(0) - 100).max() < 35


def test_the_tree_sampler_draws_each_other_node_of_a_level_once_at_most():
    tables = np.full((1, 1), 3), np.arange(1, 7)[:, None]
    paths, nodes = map(fluid.initializer.NumpyArrayInitializer, tables)
    leaves = L.zeros([300, 1], "int32")
    outs = fluid.contrib.layers.tdm_sampler(leaves, [3], [6], 1, paths, nodes, True, False, 1)
    samples, labels, _ = started().run(fetch_list=list(outs))
    assert (samples[:, 0] == 3).all()
    assert (labels == [1, 0, 0, 0]).all()
    assert all(len(set(row)) == 4 for row in samples.tolist())
    assert abs(np.bincount(samples[:, 1:].ravel())[[1, 2, 4, 5, 6]] - 180).max() < 35


def test_mean_precision_adds_up_batches_until_it_is_reset(place):
    found, box = (
        fluid.data(name, [None, n], lod_level=1) for name, n in (("found", 6), ("box", 4))
    )
    average = fluid.metrics.DetectionMAP(
        found, fluid.data("label", [None, 1], "int32", 1), box, None, 2
    )
    exe, truth = started(place), [0.1, 0.1, 0.5, 0.5]

    def after(detections):
        feed = {
            "found": by_image(detections, [1]),
            "box": by_image([truth], [1]),
            "label": by_image([[1]], [1], "int32"),
        }
        return [value.item() for value in exe.run(feed=feed, fetch_list=average.get_map_var())]

    assert after([[1, 0.9, 0.6, 0.6, 0.9, 0.9]]) == [0, 0]
    assert after([[1, 0.8, *truth]]) == [1, 0.25]  # half of the boxes, at a precision of a half
    average.reset(exe)
    assert after([[1, 0.8, *truth]]) == [1, 1]


def test_an_average_is_taken_back_even_after_an_error():
    weight = L.create_parameter([1], "float32", "w", None, False, fluid.initializer.Constant(0))
    fluid.optimizer.SGD(1.0).minimize(L.mean(weight))
    average, exe = fluid.optimizer.ModelAverage(1.0, 10, 10), started()
    for _ in range(3):
        exe.run()

    def value():
        return np.array(fluid.global_scope().find_var("w").get_tensor()).item()

    with pytest.raises(KeyError, match="-2"), average.apply(exe):
        raise KeyError(value())
    assert value() == -3


def test_gradient_compression_says_that_it_is_not_done():
    with pytest.warns(UserWarning, match="trains as Momentum"):
        optimizer = fluid.optimizer.DGCMomentumOptimizer(0.1, 0.9, 0)
    updates, _ = optimizer.minimize(L.mean(L.fc(zeros(1, 2), 1)))
    assert {op.type for op in updates} == {"momentum"}


@pytest.mark.parametrize("in_two_calls", [False, True])
def test_mixed_precision_trains_in_float32_and_says_so(in_two_calls):
    amp = fluid.contrib.mixed_precision
    weight = L.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(3))
    loss, lists = L.mean(weight * weight), amp.AutoMixedPrecisionLists(custom_black_list=["mul"])
    with pytest.warns(UserWarning, match="trains in float32"):
        optimizer = amp.decorate(fluid.optimizer.SGD(0.25), lists, init_loss_scaling=8)
    if in_two_calls:
        optimizer.apply_gradients(optimizer.backward(loss))
    else:
        optimizer.minimize(loss)
    exe, fetches = started(), [loss, optimizer.get_scaled_loss(), optimizer.get_loss_scaling()]
    steps = [np.ravel(exe.run(fetch_list=fetches)).tolist() for _ in range(2)]
    assert steps == [[9, 72, 8], [2.25, 18, 8]]


def test_whole_numbers_are_drawn_from_their_range():
    draws = L.randint(-2, 3, [500], seed=1), L.randperm(20, seed=1), L.randn([2, 3])
    numbers, order, normal = fluid.Executor(fluid.CPUPlace()).run(fetch_list=list(draws))
    assert set(numbers) == {-2, -1, 0, 1, 2}
    assert sorted(order) == list(range(20)) != list(order)
    assert (numbers.dtype, order.dtype, normal.shape) == ("int64", "int64", (2, 3))
