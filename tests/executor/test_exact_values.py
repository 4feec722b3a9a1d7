"""A value reaches a program, a checkpoint or a batch unchanged, or is refused at once."""

import numpy as np
import pytest

from feedline import Dataset, Pipeline, fluid
from feedline.reader.exact import first_changed
from feedline.reader.loader.collate import default_collate

L = fluid.layers
LARGE = 2**60 + 1
ONES = {"x": np.ones((1, 2), "float32")}


def stored(name):
    return fluid.global_scope().var(name).get_tensor()


@pytest.fixture
def product():
    return L.fc(fluid.data("x", [None, 2]), 1, param_attr="w", bias_attr=False)


@pytest.fixture
def exe(place, product):
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    return exe


@pytest.mark.parametrize(
    ("value", "dtype", "exact"),
    [
        (0.5, "float32", True),
        (np.nan, "float32", True),
        (2**40, "float32", True),
        (3.0, "uint8", True),
        (0.1, "float32", False),
        (1e300, "float32", False),
        (2**63 - 1, "float64", False),
        (LARGE, "float64", False),
        (np.nan, "int64", False),
        (2.0**63, "int64", False),
        (np.uint64(2**63), "int64", False),
        (-1, "uint8", False),
        (2, "bool", False),
    ],
)
def test_a_changed_value_is_found(value, dtype, exact):
    assert first_changed(np.array([value]), np.dtype(dtype)) == (None if exact else 0)


@pytest.mark.parametrize("dtype", ["float64", "int64", "float16", ">f4"])
def test_a_parameter_keeps_its_dtype_and_its_checkpoint_loads(exe, product, tmp_path, dtype):
    stored("w").set(np.array([[1], [2]], dtype), exe.place)
    fluid.io.save_persistables(exe, tmp_path)
    fluid.io.load_persistables(exe, tmp_path)
    (result,) = exe.run(feed=ONES, fetch_list=[product])
    assert (result.dtype, result.tolist()) == ("float32", [[3]])


def test_values_that_would_be_rounded_leave_the_parameter_as_it_was(exe):
    stored("w").set([[0.1], [0.2]])
    with pytest.raises(ValueError, match=r"'w' is float32.* 0\.3 exactly"):
        stored("w").set(np.array([[0.5], [0.3]]))
    with pytest.raises(TypeError, match="holds numbers"):
        stored("w").set(np.array([["a"], ["b"]]))
    np.testing.assert_array_equal(stored("w"), np.float32([[0.1], [0.2]]), strict=True)


def test_a_value_set_before_any_run_is_checked_at_its_first_use(product, place, tmp_path):
    exe = fluid.Executor(place)
    stored("w").set(np.array([[0.5], [0.3]]), place)
    with pytest.raises(ValueError, match="'w' is float32"):
        exe.run(feed=ONES, fetch_list=[product])
    with pytest.raises(ValueError, match="'w' is float32"):
        fluid.io.save_params(exe, tmp_path)
    stored("w").set(np.array([[0.5], [0.25]]), place)
    (result,) = exe.run(feed=ONES, fetch_list=[product])
    assert (result.dtype, result.tolist()) == ("float32", [[0.75]])


def test_what_would_not_load_is_not_saved(exe, tmp_path):
    stored("w").set_lod([[0, 5]])
    with pytest.raises(fluid.core.EnforceNotMet, match="Cannot save 'w': its sequence lengths"):
        fluid.io.save_params(exe, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_value_set_to_another_shape_is_saved_with_a_warning_and_loads(exe, tmp_path):
    stored("w").set(np.ones((5, 1), "float32"))
    with pytest.warns(UserWarning, match=r"'w' is saved as float32\[5, 1\]"):
        fluid.io.save_params(exe, tmp_path)
    stored("w").set(np.zeros((5, 1), "float32"))
    fluid.io.load_params(exe, tmp_path)
    assert np.array(stored("w")).tolist() == [[1]] * 5
    with fluid.scope_guard(fluid.Scope()), fluid.program_guard(fluid.Program(), fluid.Program()):
        L.create_parameter([5, 1], "float32", name="w")
        fluid.io.load_params(exe, tmp_path)
        assert np.array(stored("w")).tolist() == [[1]] * 5


def test_a_result_that_outgrew_its_declaration_is_saved_and_loaded(tmp_path):
    kept = L.create_global_var([1], 0.0, "float32", persistable=True, name="kept")
    L.assign(fluid.data("x", [None, 2]), kept)
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(feed=ONES)
    fluid.io.save_persistables(exe, tmp_path)
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(exe, tmp_path)
        np.testing.assert_array_equal(stored("kept"), ONES["x"])


def feed_ids(frame):
    ids = L.data("ids", [2], dtype="int64")
    return fluid.Executor().run(feed={"ids": frame}, fetch_list=[L.assign(ids)])[0]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: next(iter(Pipeline.from_tensor_slices(frame).batch(1))),
        lambda frame: Dataset(1, preloaded=frame).next_batch(1).data,
        lambda frame: np.array(fluid.create_lod_tensor(frame, [[1]], fluid.CPUPlace())),
        feed_ids,
    ],
)
def test_a_dataframes_integers_are_not_rounded_beside_floats(convert):
    pandas = pytest.importorskip("pandas")
    assert convert(pandas.DataFrame({"id": [2**60], "x": [2.0]})).tolist() == [[2**60, 2]]
    with pytest.raises(ValueError, match=f"integer {LARGE} would become"):
        convert(pandas.DataFrame({"id": [LARGE], "x": [2.0]}))


@pytest.mark.parametrize("values", [[LARGE, 0.5], [0.5, np.int64(LARGE)], [2**63 + 1, -1]])
def test_nor_are_those_of_a_list_or_a_batch(values):
    with pytest.raises(ValueError, match="would become"):
        default_collate(values)
    with pytest.raises(ValueError, match="would become"):
        list(Pipeline.from_tensor_slices(values))


def test_an_array_of_integers_is_not_rounded_to_fit_a_float_input():
    ids, exe = L.cast(L.data("ids", [1]), "int64"), fluid.Executor()
    assert exe.run(feed={"ids": np.array([[2**30]])}, fetch_list=[ids])[0] == 2**30
    with pytest.raises(ValueError, match="16777217, which float32 cannot hold"):
        exe.run(feed={"ids": np.array([[2**24 + 1]])}, fetch_list=[ids])


CHANCES = np.array([[0.2, 0.8], [0.6, 0.4]], "float32")


@pytest.mark.parametrize(
    ("layer", "on_paddle"),
    [
        (L.cross_entropy, [0.22314353, 0.5108256]),
        (lambda x, y: L.cross_entropy(x, L.reshape(y, [-1, 1])), [0.22314353, 0.5108256]),
        (L.softmax_with_cross_entropy, [0.437488, 0.59813887]),
        (L.accuracy, [1]),
        (L.gather, [0.6, 0.4, 0.2, 0.8]),
    ],
)
def test_a_label_declared_float32_takes_int64(place, layer, on_paddle):
    result = layer(L.data("x", [2]), L.data("label", [1]))
    feed = {"x": CHANCES, "label": np.array([[1], [0]])}
    (values,) = fluid.Executor(place).run(feed=feed, fetch_list=[result])
    np.testing.assert_allclose(values.ravel(), on_paddle, rtol=1e-6)


def test_such_a_label_is_still_checked():
    x, exe = L.data("x", [2]), fluid.Executor()
    loss = L.cross_entropy(x, L.data("label", [1]))
    with pytest.raises(fluid.core.EnforceNotMet, match="only 0 to 1 are valid"):
        exe.run(feed={"x": CHANCES, "label": np.array([[2], [0]])}, fetch_list=[loss])
    with pytest.warns(UserWarning, match="'label' holds fractions"):
        exe.run(feed={"x": CHANCES, "label": CHANCES[:, :1]}, fetch_list=[loss])
    with pytest.raises(ValueError, match="labels must be integers"):
        L.cross_entropy(x, L.reduce_max(x, 1, keep_dim=True))
