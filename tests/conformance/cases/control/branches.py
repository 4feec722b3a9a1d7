"""cond, case, switch_case, Switch and IfElse: results, gradients and optimizers inside."""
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
def cond_nested_with_gradients():
    x, k = fluid.data("x", [None, 3]), fluid.data("k", [1], "int64")
    x.stop_gradient = False
    h = L.fc(x, 3, param_attr=weights("a", 3, 3), bias_attr=False)

    def inner():
        y = L.fc(h, 3, param_attr=weights("bb", 3, 3), bias_attr=False)
        return L.cond(k < 1, lambda: L.tanh(y), lambda: y * y), h * 2

    first, second = L.cond(k < 2, inner, lambda: (L.sigmoid(h), h * h))
    loss = L.mean(first + second)
    feeds = [{"x": wave(2 + n % 2, 3), "k": np.array([n])} for n in (0, 1, 2, 0, 2, 1)]
    return feeds, [first, loss] + trained(loss) + ["x@GRAD"]


@record
def case_and_switch_case():
    k = fluid.data("k", [1], "int32")

    def constant(value):
        return lambda: L.fill_constant([1, 2], "float32", value)

    results = [
        L.case([(k < 1, constant(1)), (k < 3, constant(2))], constant(3)),
        L.case([(k < 1, constant(1)), (k < 0, constant(2))]),
        L.switch_case(k, {1: constant(4), 3: constant(5)}, constant(6)),
        L.switch_case(k, [(2, constant(7)), (0, constant(8))]),
        L.switch_case(k, [constant(9), constant(10)]),
    ]
    return [{"k": np.array([n], "int32")} for n in range(5)], results


@record
def layers_in_branches_are_numbered():
    x, k = fluid.data("x", [None, 3]), fluid.data("k", [1], "int32")

    def dense(size):
        return lambda: L.mean(L.fc(x, size))

    L.switch_case(k, {0: dense(4), 1: dense(5), 2: dense(6)})
    L.case([(k < 1, dense(7)), (k < 2, dense(8))], dense(9))
    main = fluid.default_main_program()
    answer["parameters"] = sorted([p.name, list(p.shape)] for p in main.all_parameters())
    answer["parents"] = [main.num_blocks, [block.parent_idx for block in main.blocks]]
    return [], []


@record
def switch_sets_the_rate():
    x = fluid.data("x", [None, 3])
    loss = L.mean(L.square(L.fc(x, 2, param_attr=weights("a", 3, 2), bias_attr=False)))
    with fluid.default_main_program()._lr_schedule_guard():
        rate = L.create_global_var([1], 0.5, "float32", persistable=True, name="rate")
        step = L.autoincreased_step_counter().astype("float32")
        with L.Switch() as switch:
            with switch.case(step < 2):
                L.assign(step * 0.1, rate)
            with switch.case(step < 4):
                pass
            with switch.default():
                L.assign(rate * 0.5, rate)
    trained(loss, rate)
    return [{"x": wave(2, 3)}] * 6, [loss, rate]


@record
def a_variable_keeps_its_value_unless_written():
    x, k = fluid.data("x", [2]), fluid.data("k", [1], "int64")
    y = x * 2
    with L.Switch() as switch, switch.case(k < 1):
        L.assign(x * x, y)
    return [{"x": wave(2), "k": np.array([n])} for n in (0, 1, 1, 0)], [y]


@record
def an_optimizer_in_each_branch():
    x, k = fluid.data("x", [None, 3]), fluid.data("k", [1], "int64")
    y = L.fc(x, 2, param_attr=weights("a", 3, 2), bias_attr=False)
    adam, sgd = fluid.optimizer.Adam(0.1), fluid.optimizer.SGD(0.5)

    def step(optimizer, measure):
        loss = L.mean(measure(y))
        optimizer.minimize(loss)
        return loss

    loss = L.case([(k < 1, lambda: step(adam, L.square))], lambda: step(sgd, L.tanh))
    return [{"x": wave(2, 3), "k": np.array([n])} for n in (0, 1, 0, 0, 1, 0)], [loss, "a"]


@record
def if_else_by_rows():
    x = fluid.data("x", [None, 2])
    x.stop_gradient = False
    mask = L.less_than(L.reduce_sum(x, 1, True), L.fill_constant_batch_size_like(x, [-1, 1], "float32", 0))
    choice = L.IfElse(mask)
    with choice.true_block():
        choice.output(L.fc(choice.input(x), 2, param_attr=weights("a", 2, 2), bias_attr=False))
    with choice.false_block():
        choice.output(L.square(choice.input(x)))
    (y,) = choice()
    loss = L.mean(y * y)
    return [{"x": wave(n, 2)} for n in (5, 4, 6, 5)], [y] + trained(loss) + ["x@GRAD"]


print(json.dumps(answer))
