"""Recorded steps against eager ones, and when each is used."""

import gc
import weakref

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.plan import cache
from feedline.profiling import profiled
from tests.executor.support import sequences, watched

L = fluid.layers


def convnet(image):
    stem = fluid.nets.simple_img_conv_pool(image, 6, 3, 2, 2, conv_padding=1, act="relu")
    branch = L.batch_norm(L.conv2d(stem, 8, 3, stride=2, padding=1, bias_attr=False), act="relu")
    joined = L.elementwise_add(L.conv2d(branch, 8, 3, padding=1), L.conv2d(stem, 8, 1, stride=2))
    return L.pool2d(
        L.conv2d_transpose(joined, 4, filter_size=2, stride=2), global_pooling=True, pool_type="avg"
    )


def train(network, place, sizes):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        features = network(fluid.data("x", [None, 2, 20, 20]))
        guess = L.fc(features, 5, act="softmax")
        loss = L.mean(L.cross_entropy(guess, fluid.data("y", [None, 1], "int64")))
        fluid.optimizer.Momentum(L.exponential_decay(0.05, 2, 0.9), 0.9).minimize(loss)
        exe, rng = fluid.Executor(place), np.random.default_rng(0)
        exe.run(startup)
        feeds = (
            {"x": rng.random((n, 2, 20, 20), "float32"), "y": rng.integers(5, size=(n, 1))}
            for n in sizes
        )
        return np.concatenate([exe.run(main, feed, [guess])[0] for feed in feeds])


@pytest.mark.parametrize(
    "network", [convnet, lambda x: L.fc(x, 300, act="tanh")], ids=["conv", "mlp"]
)
def test_training_is_the_same_recorded_and_eager(network, place, recordings, monkeypatch):
    sizes = [32, 32, 32, 7, 32, 9, 7]
    recorded = train(network, place, sizes)
    made = len(recordings)
    assert made == (2 if place == fluid.CPUPlace() else 1)  # for full batches, and for any
    monkeypatch.setenv("FEEDLINE_EAGER", "1")
    np.testing.assert_allclose(recorded, train(network, fluid.CPUPlace(), sizes), atol=2e-5)
    assert len(recordings) == made


def test_a_program_that_runs_twice_is_not_recorded(recordings):
    y, exe = fluid.data("x", [2]) * 2, fluid.Executor()
    for count in 0, 0, 1, 1:
        exe.run(feed={"x": np.ones(2, "float32")}, fetch_list=[y])
        assert len(recordings) == count


def padded(x):
    """Uses its sizes as values, the way transformers do."""
    batch, length = L.shape(x)[0], L.shape(x)[1]
    rows = L.fc(L.reshape(x, [batch * length, 4]), 4) + L.fill_constant(
        [batch * length, 4], "float32", 1
    )
    return L.reshape(rows, [batch, -1, 4]) / length.astype("float32")


def stepped(x):
    rnn = L.DynamicRNN()
    with rnn.block():
        word, state = rnn.step_input(x), rnn.memory(shape=[4])
        rnn.update_memory(state, new := L.fc([word, state], 4, act="tanh"))
        rnn.output(new)
    return L.sequence_last_step(rnn())


def unrolled(x):
    rnn = L.StaticRNN()
    with rnn.step():
        word = rnn.step_input(x)
        state = rnn.memory(shape=[-1, 4], batch_ref=word)
        rnn.update_memory(state, new := L.fc([word, state], 4, act="tanh"))
        rnn.output(new)
    return rnn()


@pytest.mark.parametrize(
    ("network", "has_lod"),
    [
        (padded, False),
        (unrolled, False),
        (stepped, True),
        (lambda x: fluid.nets.sequence_conv_pool(x, 4, 3, act="tanh"), True),
    ],
    ids=["shape", "StaticRNN", "DynamicRNN", "sequence_conv"],
)
def test_ever_new_sizes_replay_a_few_recordings(network, has_lod, place, recordings):
    x = fluid.data("x", [None, 4] if has_lod else [None, None, 4], lod_level=int(has_lod))
    fluid.optimizer.Adam().minimize(L.mean(network(x)))
    exe, rng = fluid.Executor(place), np.random.default_rng(0)
    exe.run(fluid.default_startup_program())

    def step():
        sizes = rng.integers(2, 12, 2)
        lengths = rng.integers(0, 9, sizes[0])
        value = sequences(rng, lengths, 4) if has_lod else rng.random((*sizes, 4), "float32")
        exe.run(feed={"x": value})

    for _ in range(15):
        step()
    made = len(recordings)
    with watched() as ways:
        for _ in range(15):
            step()
    assert made == len(recordings) <= 4
    assert (ways.replays, ways.eager) == (15, [])


def test_a_switch_on_the_rate_leaves_the_network_in_one_recording(recordings, record_at_once):
    loss = L.mean(L.fc(fluid.data("x", [None, 2]), 2))
    rate = L.create_global_var([1], 0.1, "float32", persistable=True)
    with L.Switch() as switch, switch.case(L.autoincreased_step_counter() > 1):
        L.assign(rate * 0.5, rate)
    fluid.optimizer.SGD(rate).minimize(loss)
    seen = []
    L.py_func(lambda value: seen.append(float(value)), loss, None)
    exe = fluid.Executor()
    exe.run(fluid.default_startup_program())
    for _ in range(3):
        (last,) = exe.run(feed={"x": np.ones((2, 2), "float32")}, fetch_list=[loss])
    assert any({"mul", "mul_grad", "sgd"} <= set(types) for types in recordings)
    assert seen[2] == last


def test_gradients_cross_a_host_step_between_recordings(place, recordings, monkeypatch):
    x = fluid.data("x", [None, 4], lod_level=1)
    hidden = L.sequence_conv(x, 3, act="tanh")
    middle = hidden.block.create_var("middle", hidden.shape, hidden.dtype, 1)
    L.py_func(lambda value: value, hidden, middle, lambda _, __, dy: dy)
    loss = L.mean(L.square(L.fc(L.sequence_pool(middle, "max"), 2)))
    fluid.optimizer.Adam(0.1).minimize(loss)
    fluid.default_startup_program().random_seed = 1
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    start = {
        v.name: np.array(fluid.global_scope().find_var(v.name))
        for v in fluid.default_main_program().list_vars()
        if v.persistable
    }

    def losses(program):
        rng = np.random.default_rng(0)
        fluid.set_program_state(program, start)
        feeds = ({"x": sequences(rng, rng.integers(1, 6, 3), 4)} for _ in range(8))
        return [exe.run(program, feed, [loss])[0] for feed in feeds]

    recorded = losses(fluid.default_main_program())
    assert any(
        "sequence_conv_grad" in types and "sequence_conv" not in types for types in recordings
    )
    monkeypatch.setenv("FEEDLINE_EAGER", "1")
    np.testing.assert_allclose(recorded, losses(fluid.default_main_program().clone()), rtol=1e-4)


def test_the_profile_names_what_runs_op_by_op(capsys):
    x, size = fluid.data("x", [None]), fluid.data("size", [2], "int32")
    y = L.tanh(L.reshape(L.exp(x), size))
    exe, feed = fluid.Executor(), {"x": np.ones(6, "float32"), "size": np.array([2, 3], "int32")}
    with profiled(show_report=True, trace_path=None):
        for _ in range(5):
            exe.run(feed=feed, fetch_list=[y])
    report = capsys.readouterr().err
    assert "4 x reshape2 (test_recording.py:" in report
    assert "it needs values or random numbers on the host" in report
    assert "Recordings were replayed by: " in report


def test_fetch_lists_and_scopes_in_turn_are_not_recorded_again(recordings):
    y = L.fc(fluid.data("x", [None, 2]), 2)
    results = [y + n for n in range(20)]
    exe, feed = fluid.Executor(), {"x": np.ones((1, 2), "float32")}
    for turn in range(3):
        made = len(recordings)
        for n, result in enumerate(results):
            exe.run(fluid.default_startup_program(), scope=(scope := fluid.Scope()))
            weights = np.array(scope.find_var("fc_0.w_0"))
            (got,) = exe.run(feed=feed, fetch_list=[result], scope=scope)
            np.testing.assert_allclose(got[0], weights.sum(0) + n, atol=1e-5)
        assert turn < 2 or len(recordings) == made == 20


def test_plans_keep_neither_a_scope_nor_a_program_alive():
    program, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(program, startup):
        L.fc(fluid.data("x", [None, 2]), 2).persistable = True
    fluid.Executor().run(startup, scope=scope)
    for _ in range(4):
        fluid.Executor().run(program, {"x": np.ones((1, 2), "float32")}, scope=scope)
    weights, plans = (
        weakref.ref(scope.find_var("fc_0.w_0").array),
        weakref.ref(cache.plans_of(program)),
    )
    del scope
    assert weights() is None
    del program
    gc.collect()
    assert plans() is None


def test_the_plans_unused_for_longest_make_room(monkeypatch):
    x, exe = fluid.data("x", [2]), fluid.Executor()
    plans, results = cache.plans_of(fluid.default_main_program()), [x + n for n in range(1, 4)]

    def run(number):
        exe.run(feed={"x": np.ones(2, "float32")}, fetch_list=[results[number]])

    monkeypatch.setenv("FEEDLINE_EAGER", "1")
    run(0)
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * next(iter(plans.by_call.values())).nbytes)
    for number in 1, 0, 2:
        run(number)
    assert {plan.fetches[0] for plan in plans.by_call.values()} == {
        results[0].name,
        results[2].name,
    }


def test_a_persistable_result_keeps_its_rows_and_its_lod(place, recordings):
    doubled = fluid.data("x", [None, 1], lod_level=1) * 2
    doubled.persistable = True
    exe, rng = fluid.Executor(place), np.random.default_rng(0)
    for lengths in [2, 2], [1, 3], [4, 5], [3, 4], [2, 6]:
        exe.run(feed={"x": (value := sequences(rng, lengths, 1))})
        kept = fluid.global_scope().find_var(doubled.name)
        assert kept.lod() == value.lod()
        np.testing.assert_array_equal(np.array(kept), 2 * np.array(value))
    assert len(recordings) == 1


def test_the_startup_program_draws_anew_on_every_run():
    L.create_parameter([50], "float32", name="w")
    exe = fluid.Executor()
    draws = [exe.run(fluid.default_startup_program(), fetch_list=["w"])[0] for _ in range(4)]
    assert len({draw.tobytes() for draw in draws}) == 4
