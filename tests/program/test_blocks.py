"""Programs with several blocks: building, cloning, serialising, and what mistakes are told."""

import copy

import numpy as np
import pytest

from feedline import fluid
from feedline.program.formats import decoding, operators, schema
from feedline.program.formats.errors import CheckpointError
from tests.program.examples import FAMILIES, build

L = fluid.layers


def results(example, program):
    exe, names = fluid.Executor(), [var.name for var in example.fetches]
    with fluid.scope_guard(fluid.Scope()):
        exe.run(example.startup)
        runs = [exe.run(program, example.feed, names, return_numpy=False) for _ in range(2)]
    return [np.array(tensor).tolist() for run in runs for tensor in run]


@pytest.mark.parametrize("name", [*FAMILIES["control"], *FAMILIES["training"]])
def test_a_training_program_survives_serialising_and_copying(name):
    example = build(name)
    wanted = results(example, example.main)
    parsed = fluid.Program.parse_from_string(example.main.desc.serialize_to_string())
    for got, expected in zip(results(example, parsed), wanted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)  # attributes are stored as float32
    assert results(example, copy.deepcopy(example.main)) == wanted


def test_every_op_can_be_appended_by_name():
    for name in (name for family in FAMILIES.values() for name in family):
        source = build(name).main.global_block()
        block = source.program.clone().global_block()
        for operator in source.ops:
            if not operator.type.endswith("_grad"):
                inputs = {slot: operator.input(slot) for slot in operator.input_names}
                outputs = {slot: operator.output(slot) for slot in operator.output_names}
                twin = block.append_op(operator.type, inputs, outputs, operator.all_attrs())
                assert (twin.inputs, twin.outputs) == (operator.inputs, operator.outputs), name


def test_append_op_names_what_it_lacks():
    x, block = fluid.data("x", [2]), fluid.default_main_program().global_block()
    with pytest.raises(NotImplementedError, match="op my_kernel"):
        block.append_op(type="my_kernel", inputs={"X": x})
    with pytest.raises(NotImplementedError, match="gain=2 of op relu"):
        block.append_op(type="relu", inputs={"X": x}, attrs={"gain": 2})


def test_a_test_clone_leaves_out_the_optimizer_in_a_branch():
    loss = L.mean(L.fc(fluid.data("x", [None, 2]), 1))
    L.cond(loss > -1e9, lambda: fluid.optimizer.Adam().minimize(loss) and None)
    test = fluid.default_main_program().clone(for_test=True)
    assert [block.ops for block in test.blocks[1:]] == [[]]
    assert not [var.name for var in test.list_vars() if "moment" in var.name]


def test_a_carried_variable_has_its_true_gradient_and_a_swap_is_one():
    x = fluid.data("x", [1])
    x.stop_gradient = False
    start = [L.fill_constant([1], "int64", 0), x * 2, x * x]
    _, a, b = L.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a), start)
    fetches = [a, b, *fluid.gradients(a, x)]
    assert fluid.Executor().run(feed={"x": np.array([3], "f")}, fetch_list=fetches) == [9, 6, 6]


def test_assigning_to_a_variable_does_not_change_the_ops_that_read_it_before():
    doubled = fluid.data("words", [None, 1], lod_level=1) * 2
    pooled = L.sequence_pool(doubled, "sum")
    L.assign(L.ones([2, 1], "float32"), doubled)
    words = fluid.create_lod_tensor(np.ones((5, 1), "f"), [[2, 3]], fluid.CPUPlace())
    assert fluid.Executor().run(feed={"words": words}, fetch_list=[pooled])[0].tolist() == [
        [4],
        [6],
    ]


def test_a_gradient_that_reaches_an_output_without_one_is_an_error():
    x, label = fluid.data("x", [None, 3]), fluid.data("label", [None, 1], "int64")
    loss, softmax = L.softmax_with_cross_entropy(L.fc(x, 3), label, return_softmax=True)
    with pytest.raises(fluid.core.EnforceNotMet, match=r"no gradient.*set its stop_gradient"):
        fluid.backward.append_backward(L.mean(loss) + L.mean(softmax))


def test_a_variable_of_a_branch_is_not_known_outside():
    flag, inner = fluid.data("flag", [1], "bool"), []
    L.cond(flag, lambda: inner.append(L.ones([1], "float32")))
    with pytest.raises(ValueError, match=r"only inside the loop or branch.*assign"):
        L.tanh(inner[0])
    with pytest.raises(ValueError, match="only inside a loop or a branch"):
        fluid.Executor().run(feed={"flag": np.array([True])}, fetch_list=inner)


def test_a_value_that_no_branch_wrote_is_an_error():
    flag, out = fluid.data("flag", [1], "bool"), L.create_tensor("float32")
    L.cond(flag, lambda: L.assign(L.ones([1], "float32"), out) and None)
    exe, doubled = fluid.Executor(), out * 2.5
    for fetch in out, doubled:
        with pytest.raises(RuntimeError, match="branch or loop that writes it has not run"):
            exe.run(feed={"flag": np.array([False])}, fetch_list=[fetch])
    assert exe.run(feed={"flag": np.array([True])}, fetch_list=[doubled]) == [2.5]


def test_an_error_inside_a_loop_names_the_inner_op():
    i, items = L.fill_constant([1], "int64", 0), L.create_array("float32")
    with L.While(i < 1).block():
        L.Print(L.array_read(items, i))
    with pytest.raises(fluid.core.EnforceNotMet, match=r"^read_from_array: nothing was written"):
        fluid.Executor().run()


def test_a_py_funcs_error_reaches_the_caller_as_it_is():
    L.py_func(lambda: {}["missing"], None, None)
    with pytest.raises(KeyError, match="missing"):
        fluid.Executor().run()


def test_print_shows_a_value_and_its_gradient_first_n_times(capsys):
    x = fluid.data("x", [3])
    x.stop_gradient = False
    fetches = fluid.gradients(L.reduce_sum(L.Print(x, 2, "look", summarize=2) * 3), x)
    for _ in range(4):
        fluid.Executor().run(feed={"x": np.array([1, 2, 5], "f")}, fetch_list=fetches)
    printed = capsys.readouterr().out
    assert [printed.count(part) for part in ("look", "[1.0 2.0]", "x@GRAD", "[3.0 3.0]")] == [
        4,
        2,
        2,
        2,
    ]


def nested_blocks(bodies):
    """A model in which block n runs block `bodies[n]`."""
    fluid.data("flag", [1], "bool")
    desc = schema.parse("ProgramDesc", fluid.default_main_program().desc.serialize_to_string())
    for number, body in enumerate(bodies):
        desc.blocks.add(idx=number + 1, parent_idx=number)
        attrs = [operators.encode_attribute("sub_block", "block_idx", body)]
        desc.blocks[number].ops.append(
            operators.encode("while", {"Condition": ["flag"]}, {}, attrs)
        )
    return desc.SerializeToString()


@pytest.mark.parametrize(
    "bodies", [[0], [-1], [5], [1, 1], range(1, decoding.MAX_BLOCK_DEPTH + 2)], ids=str
)
def test_blocks_in_a_circle_out_of_range_or_too_deep_are_refused(bodies):
    with pytest.raises(CheckpointError, match=r"cannot run block|nested more than"):
        fluid.Program.parse_from_string(nested_blocks(bodies))


def test_an_if_else_block_that_gets_no_rows_does_not_run():
    x, choice = fluid.data("x", [None, 1]), L.IfElse(fluid.data("mask", [None, 1], "bool"))
    x.stop_gradient = False
    with choice.true_block():
        choice.output(choice.input(x) * L.reduce_max(choice.input(x)))
    with choice.false_block():
        choice.output(choice.input(x) * 3)
    feed = {"x": np.ones((2, 1), "float32"), "mask": np.zeros((2, 1), bool)}
    fetched = fluid.Executor().run(feed=feed, fetch_list=[y := choice()[0], *fluid.gradients(y, x)])
    assert np.array(fetched).tolist() == [[[3], [3]]] * 2


def count(value):
    return L.fill_constant([1], "int64", value)


def run(fetches, **feed):
    return [value.tolist() for value in fluid.Executor().run(feed=feed, fetch_list=fetches)]


def test_concat_stack_and_sums_take_tensor_arrays():
    x = fluid.data("x", [2])
    x.stop_gradient = False
    short, long = L.array_write(x, count(0)), L.array_write(x * 2, count(0))
    L.array_write(x * 10, count(1), long)
    both = L.sums([short, long], L.create_array("float32"))
    joined, stacked = L.concat(both), L.stack([both], 1)
    found = run([joined, stacked, *fluid.gradients(joined, x)], x=np.float32([1, 2]))
    assert found == [[3, 6, 10, 20], [[3, 10], [6, 20]], [13, 13]]


def test_a_tensor_array_and_a_tensor_are_told_apart():
    with pytest.raises(TypeError, match="must be a tensor array"):
        L.array_read(count(1), count(0))
    with pytest.raises(fluid.core.EnforceNotMet, match="got a tensor array"):
        run([L.array_write(count(1), count(0))[0]])


@pytest.mark.parametrize(("start", "result"), [(3, None), (None, 3)])
def test_while_loop_refuses_a_python_number(start, result):
    with pytest.raises(TypeError, match="there is 3 in"):
        L.while_loop(lambda _: count(0) < 1, lambda i: result or i, [start or count(0)])


def test_a_gradient_passes_through_increment():
    x = fluid.data("x", [1])
    x.stop_gradient = False
    assert run(fluid.gradients(L.square(L.increment(x * 1)), x), x=np.float32([2])) == [[6]]


def test_the_step_of_a_subscript_may_be_a_variable():
    x, step = fluid.data("x", [5]), fluid.data("step", [1], "int32")
    part, values = x[1::step], np.arange(5, dtype="float32")
    for size in 1, 2, 3, 2, 1:
        assert run([part], x=values, step=np.int32([size])) == [values[1::size].tolist()]


def test_declaring_a_variable_again_keeps_it_persistable():
    block = fluid.default_main_program().global_block()
    block.create_var(name="a", shape=[2], persistable=True)
    assert block.create_var(name="a", shape=[2]).persistable


def test_a_program_that_writes_to_its_input_can_be_parsed():
    L.increment(fluid.data("x", [1]))
    parsed = fluid.Program.parse_from_string(
        fluid.default_main_program().desc.serialize_to_string()
    )
    assert fluid.Executor().run(parsed, {"x": np.float32([2])}, ["x"]) == [3]


def test_split_sequences_merge_again_and_their_gradient_has_their_lod():
    x, mask = fluid.data("x", [-1, 1], lod_level=1), fluid.data("mask", [-1, 1], "bool")
    x.stop_gradient = False
    yes, no = L.control_flow.split_lod_tensor(x, mask)
    merged = L.control_flow.merge_lod_tensor(yes * 2, no, x, mask)
    batch = fluid.create_lod_tensor(np.float32([[1], [2], [3]]), [[1, 2]], fluid.CPUPlace())
    feed, fetches = {"x": batch, "mask": np.array([[False], [True]])}, fluid.gradients(merged, x)
    found = fluid.Executor().run(feed=feed, fetch_list=[*fetches, merged], return_numpy=False)
    assert [np.array(tensor).ravel().tolist() for tensor in found] == [[1, 2, 2], [1, 4, 6]]
    assert [tensor.lod() for tensor in found] == [[[0, 1, 3]]] * 2
