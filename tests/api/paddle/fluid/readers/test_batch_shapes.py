"""An iterable loader hands on a batch generator's arrays as they are, and a run fits them."""

import numpy as np
import pytest

from feedline import fluid


def first_step(var, array, places, **options):
    loader = fluid.io.DataLoader.from_generator([var], 2, **options)
    loader.set_batch_generator(lambda: [(array,)] * len(places), places)
    return next(iter(loader))


@pytest.mark.parametrize(
    ("array", "shape", "dtype"),
    [
        ([7, 8], [None, 1], "int32"),
        (np.array([7.0, 8.0]), [None, 1], "int64"),
        (np.array([[7], [8]]), [None, 1], "float32"),
        (np.arange(8, dtype="uint8").reshape(2, 4), [None, 2, 2], "float32"),
    ],
)
def test_the_loop_sees_the_generators_array_and_the_program_its_own(places, array, shape, dtype):
    x = fluid.data("x", shape, dtype)
    (feed,) = first_step(x, array, places[:1])
    fetches = [fluid.layers.assign(x)]
    fitted = np.asarray(array, dtype).reshape(2, *shape[1:])
    spread = fluid.CompiledProgram(x.block.program).with_data_parallel(places=places)
    for program in x.block.program, spread:
        (result,) = fluid.Executor(places[0]).run(program, feed, fetches)
        np.testing.assert_array_equal(np.array(result), fitted, strict=True)
    np.testing.assert_array_equal(np.array(feed["x"]), np.asarray(array), strict=True)


def test_an_array_that_cannot_fit_is_refused_only_if_it_is_fed(places):
    names = fluid.data("names", [None, 2], "int32")
    _, feed = first_step(names, [7, 8, 9], places)
    assert np.array(feed["names"]).tolist() == [7, 8, 9]
    with pytest.raises(ValueError, match=r"batch 1: slot 'names'.* found shape \[3\]"):
        fluid.Executor(places[1]).run(feed=feed, fetch_list=[names])


def test_a_tensor_may_go_to_another_variable_that_it_fits(places):
    flat = fluid.data("flat", [None], "int64")
    ((tensor,),) = first_step(fluid.data("x", [None, 1]), [7], places[:1], return_list=True)
    (result,) = fluid.Executor(places[0]).run(feed={"flat": tensor}, fetch_list=[flat])
    assert (result.dtype, result.tolist()) == ("int64", [7])


def test_a_copy_of_a_loaders_tensor_is_fitted_too(places):
    x = fluid.data("x", [None, 1], "float32")
    fetches = [fluid.layers.assign(x)]
    (feed,) = first_step(x, np.array([0.5, 2.0]), places[:1])
    for program in x.block.program, x.block.program.clone(for_test=True):
        (result,) = fluid.Executor(places[0]).run(program, {"x": np.array(feed["x"])}, fetches)
        assert (result.dtype, result.tolist()) == ("float32", [[0.5], [2.0]])
