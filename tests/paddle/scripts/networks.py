"""Small networks that between them use every supported layer and optimizer."""

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
ROWS, LENGTHS = 4, [2, 1, 3, 2]


class Inputs:
    """Declares the inputs that a network asks for, and makes batches for them."""

    def __init__(self):
        self.makers = {}

    def _declare(self, name, shape, dtype, make, lod_level=0):
        self.makers[name] = make
        return fluid.data(name, [None, *shape], dtype, lod_level)

    def floats(self, name, *shape):
        return self._declare(name, shape, "float32", lambda rng: rng.rand(ROWS, *shape).astype("f"))

    def ints(self, name, limit, *shape):
        return self._declare(
            name, shape, "int64", lambda rng: rng.randint(1, limit, (ROWS, *shape))
        )

    def sentences(self):
        def make(rng):
            ids = rng.randint(9, size=(sum(LENGTHS), 1))
            return fluid.create_lod_tensor(ids, [LENGTHS], fluid.CPUPlace())

        return self._declare("words", [1], "int64", make, lod_level=1)

    def hidden(self, name="x", size=6):
        return L.fc(self.floats(name, 3), size)

    def maps(self):
        return L.conv2d(self.floats("image", 2, 6, 6), 4, 3, padding=1)

    def batch(self, seed):
        rng = np.random.RandomState(seed)
        return {name: make(rng) for name, make in sorted(self.makers.items())}


def activations(inputs):
    x = inputs.hidden()
    signed = [L.relu, L.relu6, L.tanh, L.sigmoid, L.softmax, L.square, L.abs, L.exp, L.leaky_relu]
    return [f(x) for f in signed] + [f(L.sigmoid(x)) for f in (L.sqrt, L.log)]


def rarer_functions(inputs):
    x = inputs.hidden()
    names = "ceil floor round sign sin cos elu swish hard_sigmoid hard_swish logsigmoid softplus"
    signed = [getattr(L, name)(x) for name in [*names.split(), "softsign", "thresholded_relu"]]
    return signed + [f(L.exp(x)) for f in (L.reciprocal, L.rsqrt, L.pow)]


def logic(inputs):
    a, b = inputs.ints("a", 4, 6), inputs.ints("b", 4, 6)
    tests = [f(a, b) for f in (L.equal, L.not_equal, L.less_equal, L.greater_equal)]
    tests += [f(*tests[2:]) for f in (L.logical_and, L.logical_or, L.logical_xor)]
    numbers = [L.elementwise_mod(a, b), L.elementwise_floordiv(a, b)]
    tests.append(L.logical_not(tests[0]))
    return [inputs.hidden(), *numbers, *(L.cast(test, "int32") for test in tests)]


def run_time_sizes(inputs):
    x = inputs.hidden()
    rows = L.shape(x)[0]
    return [
        L.reshape(x, [rows, 2, 3]),
        L.fill_constant([rows, 2], "float32", 3),
        L.slice(x, [0], [1], [rows]),
        L.expand(x, [rows, 1]),
    ]


def convolutions(inputs):
    x = inputs.maps()
    return [
        L.conv2d(x, 4, [3, 2], stride=2, padding=1, dilation=[1, 2], groups=2, act="relu"),
        L.conv2d(x, 4, 3, groups=4, use_cudnn=False),
        L.conv2d(x, 2, 3, stride=2, padding="SAME"),
        L.conv2d_transpose(x, 2, filter_size=4, stride=2, padding=1),
        L.conv2d_transpose(x, 2, output_size=[12, 12], stride=2),
    ]


def pooling(inputs):
    x = inputs.maps()
    return [
        L.pool2d(x, 3, "max", 2, ceil_mode=True),
        L.pool2d(x, 3, "avg", 2, pool_padding=1, exclusive=False),
        L.pool2d(x, pool_type="avg", global_pooling=True),
        fluid.nets.simple_img_conv_pool(x, 2, 3, 2, 2, act="relu"),
        fluid.nets.img_conv_group(x, [2, 2], 2, conv_with_batchnorm=True, conv_act="relu"),
    ]


def normalisation(inputs):
    x = inputs.hidden()
    return [
        L.batch_norm(inputs.maps(), act="relu", momentum=0.5),
        L.dropout(inputs.floats("y", 3), 0.3, is_test=True),
        L.dropout(x, 0.0, dropout_implementation="upscale_in_train"),
        L.l2_normalize(x, axis=1),
        L.layer_norm(x),
        L.clip_by_norm(inputs.floats("z", 3), 0.5),
    ]


def arithmetic(inputs):
    x, y = inputs.hidden(), L.sigmoid(inputs.hidden("y"))
    names = ["add", "sub", "mul", "div", "max", "min"]
    return [getattr(L, "elementwise_" + name)(x, y) for name in names] + [
        L.scale(x, 2, 1, bias_after_scale=False),
        L.sums([x, y]),
        L.sum([x, y]),
        L.clip(x, -0.2, 0.3),
        L.matmul(x, y, transpose_y=True, alpha=0.5),
        L.cos_sim(x, y),
        L.cast(L.less_than(x, y), "int64"),
    ]


def python_operators(inputs):
    x, y = inputs.hidden(), L.sigmoid(inputs.hidden("y"))
    return [-x + 1, 2 - x * y, 1 / y, x / 3, y**2, x[:, 1:3], x[0], (x > y).astype("int32")]


def reductions(inputs):
    x = inputs.maps()
    return [
        L.reduce_sum(x, [2, 3]),
        L.reduce_mean(x, 1, keep_dim=True),
        L.reduce_max(x),
        L.reduce_min(x, -1),
        L.reduce_prod(x, 1),
        L.argmin(x, axis=-1),
        L.mean(x),
        L.argmax(x, axis=1),
        *L.topk(x, 2),
    ]


def rearranging(inputs):
    x = inputs.maps()
    return [
        L.reshape(x, [0, -1, 6]),
        L.transpose(x, [0, 2, 3, 1]),
        L.flatten(x, 2),
        L.squeeze(L.unsqueeze(x, [1]), [1]),
        L.slice(x, [1, 3], [1, -4], [3, 100]),
        L.concat(L.split(x, [1, 3], dim=1)[::-1], axis=1),
        L.stack(L.split(x, 2, dim=-1), axis=1),
        L.expand(x, [1, 2, 1, 1]),
        L.gather(x, inputs.ints("rows", ROWS)),
        L.shape(x),
        L.pad(x, [0, 0, 1, 0, 0, 2, 0, 0], 0.5),
        L.reverse(x, [2]),
        L.strided_slice(x, [3], [5], [0], [-2]),
        *L.unstack(x, axis=1),
    ]


def constants(inputs):
    x = inputs.hidden()
    return [
        x + L.fill_constant([6], "float32", 0.1),
        x * L.fill_constant_batch_size_like(x, [-1, 6], "float32", 2),
        x + L.assign(np.arange(6, dtype="float32")),
        x * L.create_parameter([6], "float32") + L.create_global_var([1], 3, "float32", True),
        L.assign(x),
        L.ones_like(x),
        L.zeros_like(x),
        L.fill_constant([2], "int64", 2**24 + 1),
    ]


def losses(inputs):
    x, label = inputs.hidden(), inputs.ints("label", 6, 1)
    soft = L.label_smooth(L.one_hot(label, 6))
    score, truth = inputs.hidden("y", 1), inputs.floats("truth", 1)
    return [
        L.cross_entropy(L.softmax(x), label),
        L.cross_entropy(L.softmax(x), soft, soft_label=True),
        L.softmax_with_cross_entropy(x, label),
        L.sigmoid_cross_entropy_with_logits(score, truth),
        L.square_error_cost(score, truth),
        L.log_loss(L.sigmoid(score), truth),
        L.accuracy(x, label, k=2),
        fluid.one_hot(label, 6),
    ]


def click_through(inputs):
    ids = L.embedding(inputs.ints("ids", 9, 1), [9, 4], is_sparse=True)
    chance = L.fc([ids, inputs.hidden()], 2, act="softmax")
    label = L.cast(L.less_than(inputs.floats("a", 1), inputs.floats("b", 1)), "int64")
    L.auc(chance, label, num_thresholds=15)
    return [L.cross_entropy(chance, label)]


def sequences(inputs):
    words = L.embedding(inputs.sentences(), [9, 4], padding_idx=0)
    unpadded = L.sequence_unpad(
        fluid.embedding(inputs.ints("padded", 9, 3), [9, 4]), inputs.ints("lengths", 4)
    )
    return [L.sequence_pool(words, kind) for kind in ("sum", "average", "sqrt", "max")] + [
        L.sequence_first_step(words),
        L.sequence_first_step(L.sequence_reverse(words)),
        L.sequence_first_step(L.sequence_softmax(L.fc(words, 1))),
        L.sequence_pool(L.sequence_expand_as(inputs.hidden(), words), "sum"),
        L.sequence_pool(L.lod_reset(words, target_lod=[0, 5, sum(LENGTHS)]), "sum"),
        *L.sequence_pad(words, L.zeros([1], "float32")),
        L.sequence_mask(inputs.ints("sizes", 4), 4),
        L.sequence_last_step(unpadded),
        fluid.nets.sequence_conv_pool(words, 3, 3, act="tanh"),
    ]


def branches(inputs):
    x = inputs.hidden()
    chosen = L.cond(L.mean(x) > 0, lambda: L.fc(x, 2), lambda: L.tanh(L.fc(x, 2)))
    halves = L.fill_constant_batch_size_like(x, [-1, 1], "float32", 0.5)
    choice = L.IfElse(L.less_than(inputs.floats("key", 1), halves))
    with choice.true_block():
        choice.output(L.square(choice.input(x)))
    with choice.false_block():
        choice.output(L.sigmoid(choice.input(x)))
    return [chosen, *choice()]


def loops(inputs):
    i, count = L.fill_constant([1], "int64", 0), L.fill_constant([1], "int64", 3)
    states = L.array_write(inputs.hidden(), i)
    goes_on = L.less_than(i, count)
    with L.While(goes_on).block():
        state = L.fc(L.array_read(states, i), 6, act="tanh")
        L.array_write(state, L.increment(i), states)
        L.less_than(i, count, cond=goes_on)
    return [L.array_read(states, i)]


def recurrent_blocks(inputs):
    frames, static = L.fc(inputs.floats("frames", 2, 3), 3, 2), L.StaticRNN()
    with static.step():
        frame = static.step_input(frames)
        state = static.memory(shape=[-1, 4], batch_ref=frame)
        new = L.fc([frame, state], 4, act="tanh")
        static.update_memory(state, new)
        static.output(new)
    words, boot = L.embedding(inputs.sentences(), [9, 3]), inputs.hidden()
    extra, dynamic = inputs.hidden("extra"), L.DynamicRNN()
    with dynamic.block():
        word, state = dynamic.step_input(words), dynamic.memory(boot, need_reorder=True)
        new = L.fc([word, state, dynamic.static_input(extra)], 6, act="tanh")
        dynamic.update_memory(state, new)
        dynamic.output(new)
    return [static(), L.sequence_last_step(dynamic())]


def adam():
    return fluid.optimizer.Adam(L.exponential_decay(0.01, 2, 0.5))


def momentum():
    rate = L.linear_lr_warmup(L.piecewise_decay([3], [0.02, 0.01]), 2, 0.0, 0.02)
    return fluid.optimizer.Momentum(rate, 0.9, regularization=fluid.regularizer.L2Decay(0.1))


def adagrad():
    return fluid.optimizer.Adagrad(L.piecewise_decay([3], [0.02, 0.01]))


def rmsprop():
    return fluid.optimizer.RMSProp(L.noam_decay(1000, 4), momentum=0.5, centered=True)


def sgd():
    return fluid.optimizer.SGD(0.01)


NETWORKS = {
    activations: adam,
    rarer_functions: adagrad,
    logic: sgd,
    run_time_sizes: sgd,
    convolutions: momentum,
    pooling: sgd,
    normalisation: momentum,
    arithmetic: adagrad,
    python_operators: rmsprop,
    reductions: sgd,
    rearranging: sgd,
    constants: adam,
    losses: rmsprop,
    click_through: adam,
    sequences: adam,
    branches: sgd,
    loops: adam,
    recurrent_blocks: adam,
}
