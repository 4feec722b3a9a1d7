"""The backward pass and the optimizers."""

import numpy as np
import pytest

from feedline import fluid
from feedline.program.ops.sparse import SparseRows

L, optimizer, clip = fluid.layers, fluid.optimizer, fluid.clip


def parameter(name, value):
    start = fluid.initializer.Constant(value)
    return L.create_parameter([1], "float32", name, default_initializer=start)


def run(*fetches, steps=1, place=None, **feed):
    exe = fluid.Executor(place or fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    return [exe.run(feed=feed, fetch_list=list(fetches)) for _ in range(steps)][-1]


def value_of(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizer.SGD(0.1),
        lambda: optimizer.SGD(0.1, grad_clip=clip.GradientClipByValue(0.1)),
        lambda: optimizer.SGD(0.1, grad_clip=clip.GradientClipByNorm(0.1)),
        lambda: optimizer.Adagrad(0.1, grad_clip=clip.GradientClipByGlobalNorm(0.1)),
    ],
)
def test_an_embedding_is_trained_without_a_dense_gradient(place, monkeypatch, make):
    monkeypatch.delattr(SparseRows, "dense")
    ids = fluid.data("ids", [None], "int64")
    attr = fluid.ParamAttr("table", fluid.initializer.Constant(1))
    make().minimize(L.mean(L.sums([fluid.embedding(ids, [9, 2], param_attr=attr) for _ in "ab"])))
    run(steps=2, place=place, ids=np.array([7, 2, 7]))
    assert np.flatnonzero(value_of("table")[:, 0] != 1).tolist() == [2, 7]


@pytest.mark.parametrize("make", [optimizer.Adagrad, optimizer.Adam])
def test_a_table_too_large_for_the_cache_is_updated_in_every_used_row(make):
    ids = np.random.default_rng(0).integers(400, size=(500, 1))
    attr = fluid.ParamAttr("table", fluid.initializer.Constant(1))
    rows = L.embedding(fluid.data("ids", [None, 1], "int64", 1), [400, 300], param_attr=attr)
    make(0.25).minimize(L.reduce_sum(L.sequence_pool(rows, "sum")))
    run(ids=fluid.create_lod_tensor(ids, [[200, 0, 300]], fluid.CPUPlace()))
    expected = np.ones((400, 300))
    expected[ids] = 0.75  # under both rules the first step is as long as the rate
    np.testing.assert_allclose(value_of("table"), expected, rtol=1e-5)


def test_gradients_can_be_changed_between_backward_and_apply_gradients():
    sgd = optimizer.SGD(0.5)
    ((weight, gradient),) = sgd.backward(L.square(parameter("w", 3)))
    (update,) = sgd.apply_gradients([(weight, gradient * -1)])
    run()
    assert (update.type, value_of("w").tolist()) == ("sgd", [6])


def test_two_losses_in_one_program_keep_their_own_gradients():
    weight = parameter("w", 3)
    pairs = [fluid.backward.append_backward(loss)[0] for loss in (weight * weight, weight * 5)]
    assert [g.tolist() for g in run(*(gradient for _, gradient in pairs))] == [[6], [5]]


def test_an_input_that_the_target_does_not_use_has_no_gradient():
    used, unused = parameter("used", 1), parameter("unused", 1)
    assert [g is None for g in fluid.gradients(used * 2, [used, unused])] == [False, True]


def test_a_second_derivative_that_an_op_lacks_is_refused():
    weight = parameter("w", 3)
    (slope,) = fluid.gradients(L.sin(weight), weight)
    with pytest.raises(NotImplementedError, match=r"sin: .* no second derivatives"):
        optimizer.SGD(0.1).minimize(L.square(slope))


def test_an_unreduced_loss_is_refused():
    with pytest.raises(ValueError, match=r"layers\.mean"):
        optimizer.SGD(0.1).minimize(L.fc(fluid.data("x", [None, 2]), 1))


def test_a_schedule_of_another_program_is_refused():
    sgd = optimizer.SGD(L.exponential_decay(0.1, 1, 0.5))
    with fluid.program_guard(fluid.Program()), pytest.raises(ValueError, match="another program"):
        sgd.minimize(L.square(parameter("w", 1)))


def test_a_clip_that_has_no_effect_warns():
    loss = parameter("a", 1) * parameter("b", 1)
    clip.set_gradient_clip(clip.GradientClipByNorm(0.1), ["a"])
    with pytest.warns(UserWarning, match="left out 'b'"):
        optimizer.SGD(0.1).minimize(loss)
    with pytest.warns(UserWarning, match="earlier minimize"):
        clip.set_gradient_clip(clip.GradientClipByNorm(0.1))


def test_a_shared_parameter_starts_as_its_first_layer_says_and_trains_as_its_last_says():
    def weight(start, rate):
        attr = fluid.ParamAttr("w", fluid.initializer.Constant(start), learning_rate=rate)
        return L.create_parameter([1], "float32", attr=attr)

    optimizer.SGD(1.0).minimize(weight(5, rate=1) + weight(9, rate=0.25))
    run()
    assert value_of("w") == [4.5]


def test_a_pruned_program_does_only_what_leads_to_its_targets():
    policy, target = parameter("policy", 3), parameter("target", 0)
    optimizer.SGD(1.0).minimize(L.square(target - 1), parameter_list=[target])
    copying = fluid.default_main_program()._prune([L.assign(policy, target)])
    assert [operator.type for operator in copying.global_block().ops] == ["assign"]


def test_a_network_that_is_built_twice_under_the_same_names_gets_true_gradients():
    def critic(x):
        with fluid.unique_name.guard("D/"):
            attr = fluid.initializer.Constant(0.5)
            score = L.fc(x, 1, param_attr=attr, bias_attr=False, act="tanh")
        return L.mean(score)  # before the next call takes the score's name

    real, fake = (fluid.data(name, [None, 1]) for name in ("real", "fake"))
    ((_, grad),) = fluid.backward.append_backward(critic(real) + critic(fake))
    (slope,) = run(grad, real=np.float32([[1]]), fake=np.float32([[3]]))
    np.testing.assert_allclose(slope, [[np.cosh(0.5) ** -2 + 3 * np.cosh(1.5) ** -2]], rtol=1e-5)


def test_a_frozen_parameter_trains_once_it_is_made_trainable():
    attr = fluid.ParamAttr("w", fluid.initializer.Constant(3), trainable=False)
    weight = L.create_parameter([1], "float32", attr=attr)
    weight.trainable = True
    optimizer.SGD(1.0).minimize(weight * 2)
    run()
    assert value_of("w") == [1]
