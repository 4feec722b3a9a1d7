"""While, while_loop and tensor arrays, with gradients."""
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


def count(value):
    return L.fill_constant([1], "int64", value)


@record
def while_with_arrays():
    x, n = fluid.data("x", [None, 3]), fluid.data("n", [1], "int64")
    x.stop_gradient = False
    i = count(0)
    states = L.array_write(x, i)
    goes_on = L.less_than(i, n)
    with L.While(goes_on).block():
        h = L.fc(L.array_read(states, i), 3, param_attr=weights("a", 3, 3), bias_attr=False, act="tanh")
        L.increment(i)
        L.array_write(h, i, states)
        L.less_than(i, n, cond=goes_on)
    last = L.array_read(states, i)
    loss = L.mean(last * last)
    feeds = [{"x": wave(2, 3), "n": np.array([n])} for n in (3, 1, 4, 2)]
    return feeds, [last, L.array_length(states), states] + trained(loss) + ["x@GRAD"]


@record
def nested_loops_and_a_branch():
    x, n = fluid.data("x", [2]), fluid.data("n", [1], "int64")

    def outer(i, total):
        def inner(j, part):
            return j + 1, L.cond(j % count(2) == 0, lambda: part + x, lambda: part * 0.5)

        return i + 1, L.while_loop(lambda j, _: j <= i, inner, [count(0), total * 1.5])[1]

    results = L.while_loop(lambda i, _: i < n, outer, [count(0), x * 1.1])
    return [{"x": wave(2), "n": np.array([n])} for n in (3, 0, 4, 1)], results


@record
def a_carried_tensor_grows():
    x, n = fluid.data("x", [None, 2]), fluid.data("n", [1], "int64")

    def grow(i, rows):
        return i + 1, L.concat([rows, x * i.astype("float32")])

    _, rows = L.while_loop(lambda i, _: i < n, grow, [count(0), x * 3])
    return [{"x": wave(1, 2), "n": np.array([n])} for n in (2, 0, 3, 1)], [rows]


@record
def arrays_joined_and_stacked():
    x = fluid.data("x", [None, 2])
    x.stop_gradient = False
    items = L.create_array("float32")
    for at, item in [(0, x), (1, x * 9), (2, L.square(x)), (1, L.tanh(x))]:
        L.array_write(item, count(at), items)
    joined, sizes = L.tensor_array_to_tensor(items, axis=1)
    stacked, _ = L.tensor_array_to_tensor(items, axis=0, use_stack=True)
    return [{"x": wave(n, 2)} for n in (2, 3, 1)], [joined, sizes, stacked, L.is_empty(x)]


@record
def gradient_of_a_joined_array():
    x = fluid.data("x", [2, 2])
    x.stop_gradient = False
    items = L.array_write(L.tanh(x), count(0))
    L.array_write(L.square(x), count(1), items)
    joined, _ = L.tensor_array_to_tensor(items, axis=1)
    return [{"x": wave(2, 2)}] * 3, fluid.gradients(L.reduce_sum(joined * joined), x)


@record
def a_position_slices():
    x = fluid.data("x", [None, 3])
    rows = L.shape(x)[0].astype("int64")

    def add(i, total):
        at = i.astype("int32")
        return i + 1, total + L.slice(x, [0], [at], [at + 1]) * i.astype("float32")

    _, total = L.while_loop(lambda i, _: i < rows, add, [count(0), L.zeros([1, 3], "float32")])
    return [{"x": wave(n, 3)} for n in (4, 2, 5, 3)], [total]


print(json.dumps(answer))
