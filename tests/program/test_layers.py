"""What layers refuse, and behaviour that Paddle's recorded answers cannot show."""

import numpy as np
import pytest

from feedline import fluid
from feedline.program.ops.draws import SeededDraws

L = fluid.layers
Misfit = fluid.core.EnforceNotMet


def images():
    return fluid.data("images", [None, 6, 4, 4])


MISTAKES = [
    (lambda x, ids: L.relu(ids), Misfit, "int64. Convert it with layers.cast"),
    (lambda x, ids: L.relu(np.ones(2)), TypeError, "must be a Variable, not ndarray"),
    (lambda x, ids: L.elementwise_add(x, ids), Misfit, "float32 and int64"),
    (lambda x, ids: L.cross_entropy(x, x), Misfit, "soft_label=True"),
    (lambda x, ids: L.cross_entropy(x, L.expand(ids, [1, 2])), Misfit, "shape [-1, 1], not"),
    (lambda x, ids: L.reshape(x, [-1, -1]), Misfit, "only one size may be -1"),
    (lambda x, ids: L.reshape(x, [-1, 4 / 2]), TypeError, "use //"),
    (lambda x, ids: L.transpose(x, [0, 0]), Misfit, "each axis"),
    (lambda x, ids: L.squeeze(x, [1]), Misfit, "its size is not 1"),
    (lambda x, ids: L.concat([x, L.unsqueeze(x, 2)], 1), Misfit, "do not fit together"),
    (lambda x, ids: L.split(x, 3), Misfit, "size 4 into 3 equal parts"),
    (lambda x, ids: L.matmul(x, L.ones([3, 2], "float32")), Misfit, "cannot multiply"),
    (lambda x, ids: L.reduce_sum(x, 2), Misfit, "axis 2 is out of range"),
    (lambda x, ids: L.topk(x, 5), Misfit, "the 5 largest"),
    (lambda x, ids: L.dropout(x, 1.5), Misfit, "from 0 to 1"),
    (lambda x, ids: L.fc(x, 2, act="rleu"), NotImplementedError, "act='rleu'"),
    (lambda x, ids: L.fc(x, 2, act={"type": "relu"}), NotImplementedError, "act={"),
    (lambda x, ids: fluid.ParamAttr("w", fluid.initializer.MSRA), TypeError, "Xavier(), not"),
    (lambda x, ids: L.sequence_pool(x, "sum"), Misfit, "lod_level=1"),
    (lambda x, ids: L.embedding(L.expand(ids, [1, 2]), [5, 2]), Misfit, "fluid.embedding"),
    (lambda x, ids: L.embedding(ids, [5, 2], padding_idx=5), ValueError, "has 5 rows"),
    (lambda x, ids: L.embedding(ids, [5, 2], False, True), NotImplementedError, "is_distributed"),
    (lambda x, ids: L.assign(np.ones(2)), TypeError, "astype('float32')"),
    (lambda x, ids: L.fill_constant([-1, 2], "float32", 0), Misfit, "every size must be known"),
    (lambda x, ids: L.piecewise_decay([1], [1]), ValueError, "one value more than boundaries"),
    (lambda x, ids: L.resize_bilinear(images()), ValueError, "an out_shape or a positive scale"),
    (lambda x, ids: L.resize_nearest(x, [2, 2]), Misfit, "must have 4 sizes"),
    (lambda x, ids: L.pad2d(images(), [1] * 4, "wrap"), Misfit, "not 'wrap'"),
    (lambda x, ids: L.group_norm(images(), 4), Misfit, "6 channels cannot be split into 4"),
    (lambda x, ids: L.pixel_shuffle(images(), 2), Misfit, "do not divide by"),
    (lambda x, ids: L.conv3d(images(), 2, 1), ValueError, "Expected NCDHW"),
    (lambda x, ids: L.scatter(x, ids, L.ones([2, 3], "float32")), Misfit, "N rows like those"),
    (lambda x, ids: L.gather_nd(x, L.expand(ids, [1, 3])), Misfit, "must be from 1 to 2"),
    (lambda x, ids: L.reduce_all(x), Misfit, "layers.cast(x, 'bool')"),
    (lambda x, ids: L.yolo_box(images(), ids, [8, 8], 3, 0.1, 32), Misfit, "images of 8 channels"),
    (lambda x, ids: L.iou_similarity(x, x[:, :3]), Misfit, "the last 4"),
    (lambda x, ids: ids * 0.5, TypeError, "drop the fraction"),
    (lambda x, ids: x[:, 4], IndexError, "out of range for axis 1"),
    (lambda x, ids: x[..., 0], TypeError, "not Ellipsis"),
]


@pytest.mark.parametrize(("mistake", "error", "words"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_explained_while_building(mistake, error, words):
    with pytest.raises(error) as caught:
        mistake(fluid.data("x", [None, 4]), fluid.data("ids", [None, 1], "int64"))
    assert words in str(caught.value)


def run(place, fetches, **feed):
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    return exe.run(feed=feed, fetch_list=fetches)


@pytest.mark.parametrize(
    "index",
    [np.s_[::2], np.s_[::-2], np.s_[:1:-1], np.s_[-1, ::-1], np.s_[1:, -2], np.s_[2::-1, 1:9:3]],
    ids=str,
)
def test_subscripts_mean_what_they_do_in_numpy(index):
    values = np.arange(20, dtype="float32").reshape(4, 5)
    (part,) = run(fluid.CPUPlace(), [fluid.data("x", [None, 5])[index]], x=values)
    np.testing.assert_array_equal(part, values[index], strict=True)


@pytest.mark.parametrize("bad", [-1, 5])
@pytest.mark.parametrize(
    "layer",
    [
        lambda ids: L.embedding(ids, [5, 2]),
        lambda ids: L.one_hot(ids, 5),
        lambda ids: L.gather(L.ones([5, 2], "float32"), ids),
        lambda ids: L.cross_entropy(L.ones([2, 5], "float32"), ids),
        lambda ids: L.softmax_with_cross_entropy(L.ones([2, 5], "float32"), ids),
    ],
)
def test_an_id_out_of_range_is_an_error(place, layer, bad):
    y = layer(fluid.data("ids", [None, 1], "int64"))
    with pytest.raises(Misfit, match=f"holds {bad}, but only 0 to 4"):
        run(place, [y], ids=np.array([[0], [bad]]))


@pytest.mark.parametrize("ignore", [-100, -1, 0, 2, 255, 2**31 - 1])
def test_an_ignored_label_hides_a_probability_of_zero(place, ignore):
    p = fluid.data("p", [None, 2])
    p.stop_gradient = False
    loss = L.cross_entropy(p, fluid.data("label", [None, 1], "int64"), ignore_index=ignore)
    feed = {"p": np.array([[0, 1], [0.5, 0.5]], "float32"), "label": np.array([[ignore], [1]])}
    losses, slopes = run(place, [loss, *fluid.gradients(loss, p)], **feed)
    np.testing.assert_allclose(losses, [[0], [np.log(2)]], rtol=1e-6)
    assert slopes.tolist() == [[0, 0], [0, -2]]


def test_unseeded_dropout_draws_afresh_and_its_gradient_follows(place):
    x = fluid.data("x", [None, 100])
    x.stop_gradient = False
    y = L.dropout(x, 0.25)
    fetches, exe = [y, *fluid.gradients(y, x)], fluid.Executor(place)
    feed = {"x": np.ones((100, 100), "float32")}
    (first, slope), (second, _) = (exe.run(feed=feed, fetch_list=fetches) for _ in range(2))
    np.testing.assert_array_equal(first, slope)
    assert 0.7 < first.mean() < 0.8
    assert 0.3 < (first != second).mean() < 0.45


def test_an_auc_that_does_not_slide_covers_all_steps(place):
    scores, label = fluid.data("scores", [None, 1]), fluid.data("label", [None, 1], "int64")
    overall, recent, state = L.auc(scores, label, num_thresholds=9, slide_steps=0)
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    for truth in ([[0], [1]], [[1], [0]]):
        feed = {"scores": np.array([[0.2], [0.8]], "float32"), "label": np.array(truth)}
        areas = exe.run(feed=feed, fetch_list=[overall, recent])
    assert np.ravel(areas).tolist() == [0.5, 0.5]
    assert [counts.shape for counts in state] == [(1, 10)] * 4  # as Paddle saves them


def test_an_auc_loads_as_paddle_saves_it_before_the_first_step(place):
    scores, label = fluid.data("scores", [None, 1]), fluid.data("label", [None, 1], "int64")
    _, recent, state = L.auc(scores, label, num_thresholds=9, slide_steps=0)
    main, exe = fluid.default_main_program(), fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    scored = {"scores": np.array([[0.2], [0.8]], "float32")}
    exe.run(feed={**scored, "label": np.array([[1], [0]])})
    with pytest.raises(fluid.core.EnforceNotMet, match=r"as int64\[11\]"):
        fluid.set_program_state(main, {state[0].name: np.ones(11, "int64")})
    fluid.set_program_state(main, {counts.name: np.zeros(11, "int64") for counts in state[:2]})
    assert exe.run(feed={**scored, "label": np.array([[0], [1]])}, fetch_list=[recent]) == [1]


def test_a_sum_of_ssd_losses_has_the_name_that_paddles_checkpoints_give_it():
    found = fluid.data("boxes", [None, 3, 4]), fluid.data("scores", [None, 3, 2])
    truth = fluid.data("truth", [None, 4], lod_level=1), fluid.data("ids", [None, 1], "int32", 1)
    losses = L.ssd_loss(*found, *truth, fluid.data("priors", [3, 4]))
    assert L.reduce_sum(losses).name == "reduce_sum_2.tmp_0"


def test_seeded_draws_follow_the_recurrence_to_its_published_value():
    # The C++ standard gives the 10,000th value of minstd_rand from seed 1.
    assert SeededDraws(1).random(10_000)[-1] == np.float32(399268537 - 1) / 2**31
