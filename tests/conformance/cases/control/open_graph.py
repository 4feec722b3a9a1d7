"""Ops, layers and gradients that scripts build by hand, and Python called from a program."""
import json

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
place = fluid.CPUPlace()
exe = fluid.Executor(place)
answer = {}


def wave(*shape, phase=0):
    return np.sin(np.arange(np.prod(shape)) * 1.7 + phase).reshape(shape).astype("float32")


def weights(name, *shape):
    return fluid.ParamAttr(name, fluid.initializer.NumpyArrayInitializer(wave(*shape, phase=len(name))))


def plain(tensor):
    if not hasattr(tensor, "lod"):
        return [plain(item) for item in tensor]
    return np.array(tensor).tolist()


def record(build):
    """Runs the program that `build` makes on each of its feeds."""
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        feeds, fetches = build()
        exe.run(startup)
        runs = [exe.run(main, feed, fetches, return_numpy=False) for feed in feeds]
        answer[build.__name__] = [[plain(tensor) for tensor in run] for run in runs]
        lods = [run[0].lod() for run in runs if hasattr(run[0], "lod")]
        answer[build.__name__ + " lod"] = lods


def trained(loss, rate=0.1):
    return [grad for _, grad in fluid.optimizer.SGD(rate).minimize(loss)[1]]


@record
def layer_helper():
    from paddle.fluid.layer_helper import LayerHelper

    def dense(input, size, param_attr=None, bias_attr=None, act=None, name=None):
        helper = LayerHelper("dense", **locals())
        w = helper.create_parameter(helper.param_attr, [input.shape[1], size], helper.input_dtype())
        out = helper.create_variable_for_type_inference(helper.input_dtype())
        helper.append_op(type="mul", inputs={"X": input, "Y": w}, outputs={"Out": out}, attrs={"use_mkldnn": False})
        return helper.append_activation(helper.append_bias_op(out))

    y = dense(fluid.data("x", [None, 3]), 2, weights("a", 3, 2), act="tanh")
    answer["names"] = [y.name, list(y.shape), [p.name for p in y.block.all_parameters()]]
    return [{"x": wave(2, 3)}] * 4, [y] + trained(L.mean(y))


@record
def append_op_by_name():
    block = fluid.default_main_program().global_block()
    startup = fluid.default_startup_program().global_block()
    x = block.create_var(name="x", shape=[-1, 2], dtype="float32", lod_level=0)
    startup.create_parameter(name="w", shape=[2], dtype="float32", initializer=fluid.initializer.Constant(1.5))
    w = block.create_parameter(name="w", shape=[2], dtype="float32", trainable=True, optimize_attr={"learning_rate": 2.0})
    y, z, k = [block.create_var(name=name, dtype="float32") for name in "yzk"]
    block.append_op(type="elementwise_mul", inputs={"X": [x], "Y": [w]}, outputs={"Out": [y]}, attrs={"axis": 1})
    block.append_op(type="reduce_sum", inputs={"X": y}, outputs={"Out": z}, attrs={"dim": [0], "keep_dim": True})
    block.append_op(type="cast", inputs={"X": z}, outputs={"Out": k}, attrs={"in_dtype": z.dtype, "out_dtype": fluid.core.VarDesc.VarType.INT32})
    answer["inferred"] = [list(y.shape), list(z.shape)]
    return [{"x": wave(3, 2) * 4}] * 4, [z, k] + trained(L.mean(L.square(z)))


@record
def decay_under_the_optimized_guard():
    loss = L.mean(L.fc(fluid.data("x", [None, 3]), 2, param_attr=weights("a", 3, 2), bias_attr=False))
    main = fluid.default_main_program()
    before = main.global_block().var("a") * 1.0
    before.stop_gradient = True
    for param, grad in fluid.optimizer.SGD(0.1).minimize(loss)[1]:
        with main._optimized_guard([param, grad]):
            L.assign(param - before * 0.25, param)
    answer["test clone"] = [op.type for op in main.clone(for_test=True).global_block().ops]
    return [{"x": wave(2, 3)}] * 4, [loss, "a"]


@record
def calc_gradient_with_weights():
    x, weight = fluid.data("x", [2, 2]), fluid.data("weight", [2, 2])
    x.stop_gradient = False
    found = fluid.backward.calc_gradient([L.tanh(x), L.square(x)], x, [weight, None])
    return [{"x": wave(2, 2), "weight": wave(2, 2, phase=1)}] * 3, [found]


@record
def py_func_and_print():
    x = fluid.data("x", [None, 2])
    h = L.fc(x, 2, param_attr=weights("a", 2, 2), bias_attr=False)
    y = h.block.create_var(name="y", shape=h.shape, dtype=h.dtype)

    def backward(y, dy):
        return np.array(dy) * (1 - np.array(y) ** 2)

    L.py_func(lambda h: np.tanh(np.array(h)), h, y, backward, skip_vars_in_backward_input=h)
    L.py_func(lambda y: answer.setdefault("seen", []).append(y.shape()), y, None)
    loss = L.mean(L.square(L.Print(y, first_n=1, message="y")))
    return [{"x": wave(n, 2)} for n in (2, 3, 2, 1)], [y] + trained(loss)


print(json.dumps(answer))
