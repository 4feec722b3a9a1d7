"""Several places in one process. Literal answers are those of Paddle 1.8.5, except where noted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from feedline import fluid

layers = fluid.layers


@pytest.fixture
def places(place, request):
    if isinstance(place, fluid.CPUPlace):
        return [place, place]
    return [place, fluid.CUDAPlace(1 % request.getfixturevalue("cuda").device_count)]


def column(*values, dtype="float32"):
    return np.array(values, dtype).reshape(-1, 1)


def ones(name):
    return fluid.ParamAttr(name, fluid.initializer.Constant(1.0))


def value(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def line(optimizer=None):
    """The mean of w * x, whose gradient is the mean of x."""
    loss = layers.mean(layers.fc(fluid.data("x", [None, 1]), 1, 1, ones("w"), bias_attr=False))
    (optimizer or fluid.optimizer.SGD(0.1)).minimize(loss)
    return loss


def start(places, loss=None, **options):
    """A function that runs the main program on `places`."""
    exe = fluid.Executor(places[0])
    exe.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program())
    program.with_data_parallel(loss and loss.name, places=places, **options)
    return lambda feed, *fetches, **how: exe.run(program, feed, fetches, **how)


def test_every_place_gives_its_part_of_each_fetch(places):
    run = start(places, loss := line())
    fetched = run({"x": column(1, 2)}, loss, "w", "w@GRAD", "learning_rate_0")
    expected = [[1, 2], [[0.85], [0.85]], [[1.5], [1.5]], [0.1, 0.1]]
    for found, wanted in zip(fetched, expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize(("count", "expected"), [(1, [[1.5]]), (2, [[1], [2]])])
def test_unmerged_fetches_have_an_entry_for_each_place(places, count, expected):
    run = start(places[:count], loss := line())
    (parts,) = run({"x": column(1, 2)}, loss, return_merged=False)
    assert [part.tolist() for part in parts] == expected


def test_parts_that_cannot_be_merged_are_named(places):
    doubled = fluid.data("x", [None, None]) * 2
    feed = [{"x": column(1)}, {"x": column(1, 2).T}]
    with pytest.raises(ValueError, match=rf"'{doubled.name}'.*\[1, 2\].*return_merged=False"):
        start(places)(feed, doubled)


def test_sequences_are_split_whole_and_their_offsets_joined(places):
    x = fluid.data("x", [None, 1], lod_level=1)
    fetches = layers.sequence_pool(x, "sum"), x * 2, layers.reduce_sum(x)
    tensor = fluid.create_lod_tensor(column(1, 2, 3, 4, 5, 6), [[1, 3, 2]], fluid.CPUPlace())
    pooled, doubled, totals = start(places)({"x": tensor}, *fetches, return_numpy=False)
    assert np.array(pooled).ravel().tolist() == [1, 9, 11]
    assert doubled.lod() == [[0, 1, 4, 6]]
    assert np.array(totals).tolist() == [10, 11]


def test_a_short_round_is_averaged_over_the_places_that_have_data(places):
    """Paddle refuses to train on such a round."""
    run = start([*places, places[0]], loss := line())
    assert run([{"x": column(1)}, {"x": column(3)}], loss)[0].tolist() == [1, 3]
    assert_allclose(value("w"), 0.8, rtol=1e-6)


def test_more_feeds_than_places_are_refused(places):
    with pytest.raises(ValueError, match="entries for 3 places, but the program runs on 2"):
        start(places, line())([{"x": column(1)}] * 3)


def test_clipping_follows_averaging(places):
    clip = fluid.clip.GradientClipByValue(2.5)
    start(places, line(fluid.optimizer.SGD(0.1, grad_clip=clip)))({"x": column(1, 5)})
    assert_allclose(value("w"), 0.75, rtol=1e-6)


def test_a_schedule_advances_once_a_step(places):
    rate = layers.exponential_decay(0.1, 1, 0.5)
    run = start(places, line(fluid.optimizer.SGD(rate)))
    rates = [run({"x": column(1, 3)}, rate)[0] for _ in range(3)]
    assert_allclose(rates, [[0.1] * 2, [0.05] * 2, [0.025] * 2], rtol=1e-6)
    assert_allclose(value("w"), 0.65, rtol=1e-6)


def test_batch_norm_sees_one_place_and_keeps_the_first_ones_statistics(places):
    x = fluid.data("x", [None, 1])
    normal = layers.batch_norm(x, moving_mean_name="mean")
    run = start(places)
    for _ in range(2):
        assert_allclose(run({"x": column(1, 3, 10, 30)}, normal)[0], column(-1, 1, -1, 1), 1e-4)
    assert_allclose(value("mean"), 0.38, rtol=1e-6)


def test_lazy_adam_moves_only_the_rows_that_some_place_used(places):
    ids = fluid.data("ids", [None, 1], "int64")
    loss = layers.mean(layers.embedding(ids, [5, 1], is_sparse=True, param_attr=ones("w")))
    fluid.optimizer.Adam(0.1, lazy_mode=True).minimize(loss)
    run = start(places, loss)
    for used in ([1, 2], [3, 3], [1, 4]):
        run({"ids": column(*used, dtype="int64")})
    assert_allclose(value("w"), column(1, 0.8475, 0.9256, 0.9361, 0.9419), atol=1e-4)


def test_a_load_or_a_set_between_steps_reaches_every_place(places, tmp_path):
    run, feed = start(places, loss := line()), {"x": column(1, 1)}
    fluid.save(fluid.default_main_program(), str(tmp_path / "start"))
    run(feed, loss), run(feed, loss)
    fluid.load(fluid.default_main_program(), str(tmp_path / "start"))
    assert run(feed, loss)[0].tolist() == [1, 1]
    fluid.global_scope().find_var("w").get_tensor().set(column(7), places[0])
    assert run(feed, loss)[0].tolist() == [7, 7]


def test_share_vars_from_reads_the_trained_weights_in_their_own_scope(places):
    loss, main, scope = line(), fluid.default_main_program(), fluid.Scope()
    exe, feed = fluid.Executor(places[0]), {"x": column(1, 3)}
    exe.run(fluid.default_startup_program(), scope=scope)
    train = fluid.CompiledProgram(main).with_data_parallel(loss.name, places=places)
    test = fluid.CompiledProgram(main.clone(for_test=True))
    test.with_data_parallel(share_vars_from=train, places=places)
    for weight in (0.8, 0.6):
        exe.run(train, feed, scope=scope)
        assert_allclose(exe.run(test, feed, [loss])[0], [weight, 3 * weight], rtol=1e-6)


def test_parallel_executor_runs_on_cpu_num_places(monkeypatch):
    monkeypatch.setenv("CPU_NUM", "3")
    loss = line()
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    executor = fluid.ParallelExecutor(use_cuda=False, loss_name=loss.name)
    assert executor.device_count == 3
    assert executor.run([loss.name], {"x": column(1, 2, 3)})[0].tolist() == [1, 2, 3]


def test_strategies_take_hints_and_refuse_what_would_change_results():
    build, execution = fluid.BuildStrategy(), fluid.ExecutionStrategy()
    build.reduce_strategy, execution.num_threads = build.ReduceStrategy.Reduce, 4
    run = start(fluid.cpu_places(2), line(), build_strategy=build, exec_strategy=execution)
    run({"x": column(1, 3)})
    assert_allclose(value("w"), 0.8, rtol=1e-6)
    with pytest.raises(NotImplementedError, match=r"BuildStrategy\.sync_batch_norm = True"):
        build.sync_batch_norm = True
    with pytest.raises(AttributeError, match=r"no setting ExecutionStrategy\.threads"):
        execution.threads = 4


def test_misuse_of_with_data_parallel():
    program = fluid.CompiledProgram(fluid.default_main_program())
    with pytest.raises(ValueError, match="all CPU places or all CUDA places"):
        program.with_data_parallel(places=[fluid.CPUPlace(), fluid.CUDAPlace(0)])
    with pytest.raises(RuntimeError, match="already called"):
        program.with_data_parallel().with_data_parallel()


def test_a_loop_and_an_update_in_a_branch_run_on_every_place(places):
    x = fluid.data("x", [None, 1])
    start = [layers.fill_constant([1], "int64", 0), x * 1.5]
    start[1].stop_gradient = False
    _, y = layers.while_loop(
        lambda i, _: i < 2,
        lambda i, y: (i + 1, layers.fc(y, 1, 1, ones("w"), bias_attr=False)),
        start,
    )
    optimizer = fluid.optimizer.SGD(0.1)
    pairs = optimizer.backward(loss := layers.mean(y))
    is_second = layers.autoincreased_step_counter() == 2
    layers.cond(is_second, lambda: optimizer.apply_gradients(pairs) and None)
    (exe := fluid.Executor(places[0])).run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program())
    program.with_data_parallel(loss.name, places=places[:2])
    feed = {"x": np.array([[1], [3]], "float32")}
    seen = [exe.run(program, feed, ["w"])[0][0, 0] for _ in range(3)]
    assert seen == pytest.approx([1, 0.4, 0.4])  # the mean of 2 * 1.5 * x is 6


def test_a_copy_of_a_parameter_is_not_changed_by_the_update():
    layers, start = fluid.layers, fluid.initializer.Constant(1)
    weight = layers.create_parameter([1], "float32", default_initializer=start)
    before, loss = layers.assign(weight), layers.mean(weight)
    fluid.optimizer.SGD(1).minimize(loss)
    moved = before - weight
    exe = fluid.Executor()
    exe.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(
        loss.name, places=fluid.cpu_places(2)
    )
    for step in range(5):
        found = exe.run(program, fetch_list=[before, moved])
        assert [value.tolist() for value in found] == [[1 - step] * 2, [1, 1]]
