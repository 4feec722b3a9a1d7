"""StaticRNN and DynamicRNN, plain and nested, with gradients."""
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


def sequences(lengths, width, phase=0):
    return fluid.create_lod_tensor(wave(sum(lengths[-1]), width, phase=phase), lengths, place)


def cell(x, state, size=2):
    attrs = [weights("wx", x.shape[-1], size), weights("wh_", size, size)]
    return L.fc([x, state], size, param_attr=attrs, bias_attr=weights("b", size), act="tanh")


def data(name, shape, lod_level=0):
    var = fluid.data(name, shape, lod_level=lod_level)
    var.stop_gradient = False
    return var


@record
def static():
    x, boot = data("x", [None, None, 3]), data("boot", [None, 2])
    rnn = L.StaticRNN()
    with rnn.step():
        word, state = rnn.step_input(x), rnn.memory(init=boot)
        total = rnn.memory(shape=[-1, 2], batch_ref=word, init_value=0.5)
        new = cell(word, state)
        rnn.update_memory(state, new)
        rnn.update_memory(total, total + new)
        rnn.output(new, total * new)
    states, products = rnn()
    loss = L.mean(states) + L.mean(products * products)
    feeds = [{"x": wave(t, n, 3), "boot": wave(n, 2)} for t, n in [(3, 2), (1, 2), (4, 1), (2, 3), (3, 2)]]
    return feeds, [states, products] + trained(loss) + ["x@GRAD", "boot@GRAD"]


LENGTHS = [[2, 4, 1], [3, 1, 3], [1], [2, 5], [1, 2, 3]]


@record
def dynamic():
    x, boot, bias = data("x", [None, 3], 1), data("boot", [None, 2]), data("bias", [None, 2])
    rnn = L.DynamicRNN()
    with rnn.block():
        word, extra = rnn.step_input(x), rnn.static_input(bias)
        state, count = rnn.memory(init=boot, need_reorder=True), rnn.memory(shape=[2], value=0.25)
        new = cell(word, state) + extra
        rnn.update_memory(state, new)
        rnn.update_memory(count, count * new + 1)
        rnn.output(new, count)
    states, counts = rnn()
    loss = L.mean(L.sequence_last_step(states)) + L.mean(counts * counts)
    feeds = [{"x": sequences([n], 3), "boot": wave(len(n), 2), "bias": wave(len(n), 2, phase=1)} for n in LENGTHS]
    return feeds, [states, counts] + trained(loss) + ["x@GRAD", "boot@GRAD", "bias@GRAD"]


@record
def dynamic_with_an_embedding_inside():
    ids = fluid.data("ids", [None, 1], "int64", 1)
    rnn = L.DynamicRNN()
    with rnn.block():
        word = L.embedding(rnn.step_input(ids), [5, 3], param_attr=weights("table", 5, 3))
        state = rnn.memory(shape=[2])
        new = cell(word, state)
        rnn.update_memory(state, new)
        rnn.output(new)
    loss = L.mean(L.sequence_pool(rnn(), "sum"))
    trained(loss)
    feeds = [{"ids": fluid.create_lod_tensor(np.arange(sum(n))[:, None] * 3 % 5, [n], place)} for n in LENGTHS]
    return feeds, [loss, "table"]


@record
def dynamic_over_a_static_sequence():
    x, source = data("x", [None, 3], 1), data("source", [None, 2], 1)
    rnn = L.DynamicRNN()
    with rnn.block():
        word, encoded, state = rnn.step_input(x), rnn.static_input(source), rnn.memory(shape=[2], value=0.5)
        scores = L.reduce_sum(encoded * L.sequence_expand_as(state, encoded), 1, True)
        scores = L.sequence_softmax(L.lod_reset(scores, encoded))
        new = cell(word, L.sequence_pool(L.elementwise_mul(encoded, scores, axis=0), "sum"))
        rnn.update_memory(state, new)
        rnn.output(new)
    loss = L.mean(L.square(rnn()))
    feeds = [{"x": sequences([n], 3), "source": sequences([n[::-1]], 2, 1)} for n in LENGTHS]
    return feeds, [rnn()] + trained(loss) + ["x@GRAD", "source@GRAD"]


@record
def dynamic_inside_dynamic():
    x = data("x", [None, 3], 2)
    outer = L.DynamicRNN()
    with outer.block():
        sentence = outer.step_input(x)
        boot = L.fill_constant([3, 2], "float32", 0.5)
        inner = L.DynamicRNN()
        with inner.block():
            word = inner.step_input(sentence)
            state = inner.memory(init=boot)
            new = cell(word, state)
            inner.update_memory(state, new)
            inner.output(new)
        outer.output(L.sequence_last_step(inner()))
    loss = L.mean(L.square(outer()))
    nests = [[[1, 2], [2, 1, 3]], [[2, 1], [1, 2, 2]], [[3], [2, 1, 1]], [[1, 1], [3, 2]]]
    return [{"x": sequences(n, 3)} for n in nests], [outer()] + trained(loss) + ["x@GRAD"]


@record
def reordered_by_rank():
    x, y = data("x", [None, 1], 1), data("y", [None, 2], 1)
    ranked = L.reorder_lod_tensor_by_rank(y, L.control_flow.lod_rank_table(x))
    loss = L.mean(L.sequence_first_step(ranked))
    feeds = [{"x": sequences([n], 1), "y": sequences([n[::-1]], 2)} for n in LENGTHS]
    return feeds, [ranked] + fluid.gradients(loss, y)


print(json.dumps(answer))
