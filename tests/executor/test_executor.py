import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline import fluid

L = fluid.layers


def classifier(place):
    x, label = fluid.data("x", [None, 3]), fluid.data("label", [None, 1], "int64")
    loss = L.mean(L.cross_entropy(L.fc(x, 4, act="softmax", param_attr="w"), label))
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    return exe, loss


def batch(*labels):
    return {"x": np.ones((len(labels), 3), "float32"), "label": np.array(labels)[:, None]}


def stored(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def test_a_fetch_of_one_number_works_as_old_scripts_expect(place):
    exe, loss = classifier(place)
    (value,) = exe.run(feed=batch(1), fetch_list=[loss])
    assert float(value) == value[0]
    assert "%.2f" % (value * 2) == f"{value[0] * 2:.2f}" == f"{value * 2:.2f}"
    assert json.dumps(float(np.mean(value))) and type(value.mean()) is np.float32
    assert repr(value).startswith("array([")
    assert type(pickle.loads(pickle.dumps(value))) is np.ndarray


def test_a_fetched_tensor_reads_as_old_scripts_expect(place):
    exe, loss = classifier(place)
    (tensor,) = exe.run(feed=batch(1), fetch_list=[loss], return_numpy=False)
    value = np.array(tensor)[0]
    assert float(tensor) == float(np.asanyarray(tensor)) == np.mean(tensor) == value
    assert int(tensor) == int(value)
    assert (tensor._get_dims(), tensor._dtype()) == ([1], loss.dtype)
    np.array(tensor)[0] = -1
    assert np.array(tensor, copy=False)[0] == value


@pytest.mark.parametrize("bad", [-1, 4])
@pytest.mark.parametrize("rows", [2, 200])
def test_a_bad_label_is_refused_before_anything_is_updated(place, bad, rows):
    exe, loss = classifier(place)
    before = stored("w")
    with pytest.raises(ValueError, match=rf"(?s)row 1 of 'label' holds {bad}.*test_executor.py"):
        exe.run(feed=batch(0, bad, *[0] * rows), fetch_list=[loss])
    np.testing.assert_array_equal(stored("w"), before)


def test_computed_ids_are_checked_too():
    rows = L.embedding(fluid.data("ids", [None, 1], "int64") - 1, [5, 2])
    exe = fluid.Executor()
    exe.run(fluid.default_startup_program())
    exe.run(feed={"ids": np.array([[1]])}, fetch_list=[rows])
    with pytest.raises(ValueError, match="holds -1, but only 0 to 4"):
        exe.run(feed={"ids": np.array([[0]])}, fetch_list=[rows])


def test_an_op_that_fails_names_the_line_that_made_it(place):
    a, b = fluid.data("a", [None, 3]), fluid.data("b", [None, 3])
    total, line = a + b, inspect.currentframe().f_lineno
    feed = {"a": np.ones((2, 3), "float32"), "b": np.ones((5, 3), "float32")}
    with pytest.raises(ValueError, match=rf"(?s)\[2, 3\] with \[5, 3\].*test_executor.py:{line}"):
        fluid.Executor(place).run(feed=feed, fetch_list=[total])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((1, 3))}, r"'x' is float64.*astype\('float32'\)"),
        ({"x": np.ones((1, 4), "float32")}, r"'x' has shape \[1, 4\]"),
        ({"x": None}, "needs a value for x"),
        ({"x": fluid.LoDTensor()}, "is empty"),
    ],
)
def test_a_bad_feed_says_what_to_do(change, message):
    exe, loss = classifier(fluid.CPUPlace())
    feed = {name: value for name, value in (batch(0) | change).items() if value is not None}
    with pytest.raises(ValueError, match=f"(?s){message}"):
        exe.run(feed=feed, fetch_list=[loss])


def test_mistaken_names_are_reported():
    exe, _ = classifier(fluid.CPUPlace())
    with pytest.raises(ValueError, match="Did you mean 'mean_0"):
        exe.run(feed=batch(0), fetch_list=["mean0.tmp_0"])
    with pytest.warns(UserWarning, match="'extra' is ignored"):
        exe.run(feed=batch(0) | {"extra": np.ones(1)})


def test_a_forgotten_startup_program_is_named():
    y = L.fc(fluid.data("x", [None, 3]), 2)
    with pytest.raises(RuntimeError, match="default_startup_program"):
        fluid.Executor().run(feed={"x": np.ones((1, 3), "float32")}, fetch_list=[y])


def test_later_runs_see_a_changed_scope_and_a_changed_program(place):
    y = L.fc(fluid.data("x", [None, 1]), 1, param_attr="w", bias_attr=False)
    exe, feed = fluid.Executor(place), {"x": np.ones((1, 1), "float32")}
    scopes = fluid.Scope(), fluid.Scope()
    for value in range(4):
        scopes[value % 2].var("w").get_tensor().set(np.full((1, 1), value, "float32"), place)
        assert exe.run(feed=feed, fetch_list=[y], scope=scopes[value % 2])[0].item() == value
    L.assign(y * 2, y)
    assert exe.run(feed=feed, fetch_list=[y], scope=scopes[1])[0].item() == 6


def test_state_follows_the_executor_between_places(cuda):
    exe, loss = classifier(fluid.CPUPlace())
    executors = [exe, fluid.Executor(fluid.CUDAPlace(0))] * 3
    losses = [e.run(feed=batch(1), fetch_list=[loss])[0].item() for e in executors]
    assert losses == sorted(set(losses), reverse=True)


def test_a_copy_of_a_parameter_keeps_its_value_from_before_the_update(place):
    x = fluid.data("x", [None, 2])
    w = L.create_parameter([2], "float32", name="w")
    snapshot = L.reshape(w, [1, 2])
    fluid.optimizer.SGD(1.0).minimize(L.mean(x * w))
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    before = stored("w")
    old, new = exe.run(feed={"x": np.ones((1, 2), "float32")}, fetch_list=[snapshot, w])
    np.testing.assert_array_equal(old[0], before)
    np.testing.assert_allclose(new, before - 0.5)


def test_a_fed_learning_rate_is_used_and_kept(place):
    rate = L.create_global_var([1], 0.0, "float32", persistable=True, name="rate")
    w = L.create_parameter([1], "float32", name="w", is_bias=True)
    fluid.optimizer.SGD(rate).minimize(L.mean(w))
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    exe.run(feed={"rate": np.array([2], "float32")})
    exe.run()
    assert stored("w").item() == -4


def test_an_update_does_not_reach_the_variable_that_a_parameter_was_copied_from(place):
    origin = L.create_global_var([1], 1.0, "float32", persistable=True)
    w = L.create_parameter([1], "float32")
    L.assign(origin, w)
    fluid.optimizer.SGD(0.25).minimize(L.mean(w))
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    for _ in range(3):  # eager, then recorded
        assert exe.run(fetch_list=[origin, w]) == [1, 0.75]


def test_ops_overwrite_what_is_fed_unless_they_are_pruned():
    x = fluid.data("x", [1])
    middle = L.increment(x) * 2
    result, exe = middle + 1, fluid.Executor()
    feed = {"x": np.ones(1, "float32"), middle.name: np.zeros(1, "float32")}
    assert exe.run(feed=feed, fetch_list=[x, result]) == [2, 5]
    assert exe.run(feed=feed, fetch_list=[result], use_prune=True) == [1]
    assert feed["x"] == 1


def test_an_array_fed_to_layers_data_keeps_its_shape():
    doubled = L.data("x", [1]) * 2
    with pytest.warns(UserWarning, match=r"shape \[3\], which is passed on"):
        (result,) = fluid.Executor().run(feed={"x": np.arange(3)}, fetch_list=[doubled])
    np.testing.assert_array_equal(result, np.array([0, 2, 4], "float32"), strict=True)


@pytest.mark.parametrize("is_data", [True, False])
def test_a_persistable_variable_can_get_its_first_value_from_a_feed(place, is_data):
    block = fluid.default_main_program().global_block()
    total = L.reduce_sum(block.create_var("x", [None, 1], persistable=True, is_data=is_data))
    exe = fluid.Executor(place)
    for rows in (2, 2, 2, 1):
        assert exe.run(feed={"x": np.ones((rows, 1), "float32")}, fetch_list=[total]) == [rows]
        assert len(stored("x")) == rows


def test_a_variable_can_be_made_persistable_after_a_run():
    y, exe = L.fill_constant([1], "float32", 3), fluid.Executor()
    exe.run()
    y.persistable = True
    exe.run()
    assert stored(y.name) == 3


def test_any_program_can_fetch_what_the_scope_holds(place):
    exe, _ = classifier(place)
    empty = fluid.Program()
    np.testing.assert_array_equal(exe.run(empty, fetch_list=["w"])[0], stored("w"))
    assert not list(empty.list_vars())


def test_a_child_scope_can_hide_a_variable_that_a_run_has_used():
    y = L.create_global_var([1], 1.0, "float32", persistable=True, name="a") * 2
    exe, child = fluid.Executor(), fluid.global_scope().new_scope()
    exe.run(fluid.default_startup_program())
    assert exe.run(fetch_list=[y], scope=child) == [2]
    child.var("a").get_tensor().set(np.array([5], "float32"), fluid.CPUPlace())
    assert exe.run(fetch_list=[y], scope=child) == [10]


def test_threads_may_share_a_program():
    y = fluid.data("x", [None, 600]) * 2 + 1
    exe = fluid.Executor()

    def predict(value):
        return exe.run(feed={"x": np.full((8, 600), value, "float32")}, fetch_list=[y])[0]

    with ThreadPoolExecutor(4) as pool:
        for value, result in enumerate(pool.map(predict, range(300))):
            assert (result == 2 * value + 1).all()


def test_cpu_and_cuda_programs_can_take_turns_on_one_epoch(cuda):
    reader = L.py_reader(4, [(-1, 1)], ["int64"])
    reader.decorate_paddle_reader(lambda: ([(i,)] for i in range(9)))
    x = L.read_file(reader)
    gpu, cpu = fluid.Executor(fluid.CUDAPlace(0)), fluid.Executor()
    for turns in ([gpu, cpu, cpu], [cpu, gpu], [cpu]):
        seen = [turns[step % len(turns)].run(fetch_list=[x])[0].item() for step in reader.epoch()]
        assert seen == list(range(9))


def test_a_reader_that_fails_costs_another_no_batch(place):
    readers = [L.py_reader(4, [(-1, 1)], ["int64"]) for _ in range(2)]
    for reader in readers:
        reader.decorate_paddle_reader(lambda: ([(i,)] for i in range(3)))
    fields, exe = [L.read_file(reader) for reader in readers], fluid.Executor(place)
    readers[0].start()
    with pytest.raises(RuntimeError, match="not started"):
        exe.run(fetch_list=fields)
    readers[1].start()
    assert [value.item() for value in exe.run(fetch_list=fields)] == [0, 0]
    for reader in readers:
        reader.reset()


def test_sequences_may_be_fed_where_the_declaration_has_no_batch_axis():
    ids = fluid.data("ids", [1], "int64", lod_level=1)
    feed = fluid.DataFeeder([ids], fluid.CPUPlace()).feed([([1, 2],), ([3],)])
    (fetched,) = fluid.Executor().run(feed=feed, fetch_list=[ids], return_numpy=False)
    assert fetched.lod() == [[0, 2, 3]]
