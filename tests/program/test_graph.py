"""Programs: building, naming, cloning, printing and their errors."""

import inspect

import numpy as np
import pytest

from feedline import fluid

L = fluid.layers


def op_types(program):
    return [op.type for op in program.global_block().ops]


def classifier():
    x, label = fluid.data("x", [None, 4]), fluid.data("label", [None, 1], "int64")
    guess = L.fc(L.dropout(L.batch_norm(x), 0.5), 3, act="softmax")
    return L.mean(L.cross_entropy(guess, label))


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def test_program_guard_restores_the_defaults_after_an_error():
    outer, inner = fluid.default_main_program(), fluid.Program()
    with pytest.raises(KeyError), fluid.program_guard(inner):
        L.relu(fluid.data("x", [2]))
        raise KeyError
    assert fluid.default_main_program() is outer
    assert (op_types(outer), op_types(inner)) == ([], ["relu"])


def test_names_count_from_zero_under_a_guard_and_resume_after_it():
    assert fluid.unique_name.generate("fc") == "fc_0"
    with fluid.unique_name.guard("a/"):
        assert fluid.unique_name.generate("fc") == "a/fc_0"
    assert fluid.unique_name.generate("fc") == "fc_1"


def test_a_test_clone_keeps_only_the_forward_pass_in_test_mode():
    main, loss = fluid.default_main_program(), classifier()
    forward = op_types(main)
    clip = fluid.clip.GradientClipByGlobalNorm(1)
    fluid.optimizer.Adam(L.piecewise_decay([2], [0.1, 0.01]), grad_clip=clip).minimize(loss)
    test = main.clone(for_test=True)
    assert op_types(test) == forward

    def modes(program):
        return [op.attr("is_test") for op in program.global_block().ops if op.has_attr("is_test")]

    assert (modes(main), modes(test)) == ([False, False], [True, True])
    state = [var.name for var in test.list_vars() if var.persistable]
    assert state == [parameter.name for parameter in main.all_parameters()]


def test_a_clone_grows_apart_from_its_original():
    main, y = fluid.default_main_program(), L.relu(fluid.data("x", [2]))
    twin = main.clone()
    with fluid.program_guard(twin):
        L.tanh(twin.global_block().var(y.name)).persistable = True
    twin.global_block().var(y.name).stop_gradient = True
    assert (op_types(main), op_types(twin)) == (["relu"], ["relu", "tanh"])
    assert not y.stop_gradient


def test_printing_shows_inputs_state_and_each_phase():
    loss = L.mean(L.fc(fluid.data("x", [None, 2]), 1, bias_attr=False, name="fc"), name="loss")
    fluid.optimizer.SGD(0.1).minimize(loss)
    assert str(fluid.default_main_program()).splitlines() == [
        "program {",
        "  data x: float32[-1, 2]",
        "  param fc.w_0: float32[2, 1]",
        "  state learning_rate_0: float32[1]",
        "  # forward",
        "  fc.tmp_0 = mul(x, fc.w_0) -> float32[-1, 1]",
        "  loss.tmp_0 = mean(fc.tmp_0) -> float32[1]",
        "  # backward",
        "  loss.tmp_0@GRAD = fill_constant(shape=[1], value=1.0) -> float32[1]",
        "  fc.tmp_0@GRAD = mean_grad(loss.tmp_0@GRAD) -> float32[-1, 1]",
        "  fc.w_0@GRAD = mul_grad(fc.tmp_0@GRAD) -> float32[2, 1]",
        "  # optimize",
        "  fc.w_0 = sgd(fc.w_0, fc.w_0@GRAD, learning_rate_0) -> float32[2, 1]",
        "}",
    ]


def test_a_misfit_while_building_names_the_users_line():
    a, b = fluid.data("a", [None, 3]), fluid.data("b", [None, 4])
    with pytest.raises(fluid.core.EnforceNotMet) as caught:
        _ = (line := here()), a + b
    assert "elementwise_add: cannot broadcast [-1, 3] with [-1, 4]" in str(caught.value)
    assert line in str(caught.value)


def test_a_misfit_while_running_names_the_line_that_built_the_op():
    y, line = L.reshape(fluid.data("x", [None, 3]), [2, -1]), here()
    with pytest.raises(fluid.core.EnforceNotMet) as caught:
        fluid.Executor(fluid.CPUPlace()).run(feed={"x": np.ones((3, 3), "f")}, fetch_list=[y])
    assert "cannot reshape [3, 3], which has 9 values, to [2, -1]" in str(caught.value)
    assert line in str(caught.value)


def test_a_mistyped_name_gets_a_suggestion():
    L.fc(fluid.data("x", [None, 2]), 1)
    with pytest.raises(ValueError, match=r"Did you mean 'fc_0\.w_0'"):
        fluid.default_main_program().global_block().var("fc0.w_0")


def test_a_temporary_of_another_program_is_refused():
    y = L.relu(fluid.data("x", [2]))
    with fluid.program_guard(fluid.Program()), pytest.raises(ValueError, match="another program"):
        L.tanh(y)


def test_a_shared_parameter_is_initialised_once_and_keeps_its_shape():
    x = fluid.data("x", [None, 2])
    for _ in range(2):
        L.fc(x, 3, param_attr="w", bias_attr=False)
    assert op_types(fluid.default_startup_program()) == ["uniform_random"]
    with pytest.raises(ValueError, match=r"'w' is shared, but was made as w: float32\[2, 3\]"):
        L.fc(x, 4, param_attr="w")


def test_operators_add_to_the_variables_own_program():
    program = fluid.Program()
    with fluid.program_guard(program):
        x = fluid.data("x", [None, 2])
    _ = (np.float32(2) * x)[:, 0]
    assert op_types(program) == ["scale", "slice"]
    assert op_types(fluid.default_main_program()) == []


def test_a_variable_is_hashable_and_not_iterable():
    x = fluid.data("x", [None, 2])
    assert {x: 1}[x] == 1
    assert x not in (None, "x")
    with pytest.raises(TypeError, match="not iterable"):
        list(x)
