"""Activations at their kinks, ties, integer division and each form of matmul.

For each: the outputs' names, declared shapes, LoD levels, values and LoD, then the gradients.
"""

import json

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
exe = fluid.Executor(fluid.CPUPlace())
rng, feed = np.random.RandomState(201), {}


def given(values, lengths=(), fixed=False):
    array = np.array(values)
    array = array.astype("float32") if array.dtype.kind == "f" else array
    shape = list(array.shape) if fixed else [None] + list(array.shape[1:])
    var = fluid.data("x%d" % len(feed), shape, str(array.dtype), len(lengths))
    var.stop_gradient = False
    feed[var.name] = fluid.create_lod_tensor(array, lengths, fluid.CPUPlace()) if lengths else array
    return var


def normal(*shape, **options):
    return given(rng.randn(*shape), **options)


def kinks():
    return given([[-7, -3, -0.75, 0, 0.25, 1, 3, 6]])


def positive(*shape):
    return given(rng.uniform(0.2, 2, shape))


LAYERS = {
    "abs": lambda: L.abs(kinks()),
    "ceil": lambda: L.ceil(kinks()),
    "elu": lambda: L.elu(kinks()),
    "floor": lambda: L.floor(kinks()),
    "hard_sigmoid": lambda: L.hard_sigmoid(kinks()),
    "hard_swish": lambda: L.hard_swish(kinks()),
    "leaky_relu": lambda: L.leaky_relu(kinks()),
    "logsigmoid": lambda: L.logsigmoid(kinks()),
    "relu6": lambda: L.relu6(kinks()),
    "round": lambda: L.round(kinks()),
    "sigmoid": lambda: L.sigmoid(kinks()),
    "sign": lambda: L.sign(kinks()),
    "softplus": lambda: L.softplus(kinks()),
    "softsign": lambda: L.softsign(kinks()),
    "square": lambda: L.square(kinks()),
    "swish": lambda: L.swish(kinks()),
    "tanh": lambda: L.tanh(kinks()),
    "thresholded_relu": lambda: L.thresholded_relu(kinks()),
    "exp": lambda: L.exp(normal(3)),
    "log": lambda: L.log(positive(3)),
    "sqrt": lambda: L.sqrt(positive(3)),
    "rsqrt": lambda: L.rsqrt(positive(3)),
    "pow": lambda: L.pow(positive(3), 1.5),
    "clip": lambda: L.clip(kinks(), 0.0, 3.0, name="clipped"),
    "max_tie": lambda: L.elementwise_max(given([1.0, 2, 5]), given([1.0, 3, 4])),
    "min_tie": lambda: L.elementwise_min(given([1.0, 2, 5]), given([1.0, 3, 4])),
    "div_wider_y": lambda: L.elementwise_div(positive(2, 1), positive(2, 3)),
    "div_integers": lambda: L.elementwise_div(given([7, -7, 5]), given([2, 2, -3])),
    "floordiv": lambda: L.elementwise_floordiv(given([7, -7, 5]), given([2, 2, -3])),
    "mod": lambda: L.elementwise_mod(given([7, -7, 5]), given([2, 2, -3])),
    "reduce_max_tie": lambda: L.reduce_max(given([[1.0, 1, 0.5]]), 1),
    "reduce_min_axes": lambda: L.reduce_min(normal(2, 2, 3), [0, -1], keep_dim=True),
    "reduce_prod": lambda: L.reduce_prod(positive(2, 3), 0),
    "reduce_mean_integers": lambda: L.reduce_mean(given([[1, 2], [-3, -8]]), 1),
    "scale_by_tensor": lambda: L.scale(normal(2, 2), given([3.0], fixed=True) * 1, 1.0, bias_after_scale=False),
    "scale_integers": lambda: L.scale(given([3, 4]), 2.5, 1.5),
    "sum": lambda: L.sum([normal(2, 2), normal(2, 2)]),
    "sums": lambda: L.sums([normal(3)]),
    "matmul_stack_by_matrix": lambda: L.matmul(normal(2, 3, 4), normal(2, 4, fixed=True), False, True, 0.5),
    "matmul_matrix_by_stack": lambda: L.matmul(normal(4, 3, fixed=True), normal(2, 2, 4), True, True),
    "matmul_vectors": lambda: L.matmul(normal(3, fixed=True), normal(3, fixed=True)),
    "matmul_stack_by_vector": lambda: L.matmul(normal(2, 2, 3), normal(3, fixed=True)),
    "l2_normalize": lambda: L.l2_normalize(normal(2, 3, 2), -2, epsilon=0.1),
    "cos_sim_one_row": lambda: L.cos_sim(normal(3, 2, 2), normal(1, 2, 2)),
    "layer_norm": lambda: L.layer_norm(normal(2, 2, 3), begin_norm_axis=2, act="relu"),
    "less_than": lambda: L.less_than(normal(2, 3), given([0.0], fixed=True)),
    "equal_within_tolerance": lambda: L.equal(given([1e-9, 1e-7]), given([0.0, 0.0])),
    "ignored_label": lambda: L.cross_entropy(positive(3, 2), given([[1], [-100], [0]])),
    "softmax_loss_on_axis": lambda: L.softmax_with_cross_entropy(normal(2, 3, 2), given([[[1, 0]], [[2, 2]]]), axis=1),
    "softmax_loss_is_capped": lambda: L.softmax_with_cross_entropy(given([[0.0, 200]]), given([[0]])),
}


def observe(build):
    feed.clear()
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 7
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        outs = build()
        outs = list(outs) if isinstance(outs, (list, tuple)) else [outs]
        leaves = sorted(feed) + [p.name for p in main.all_parameters()]
        if outs[0].dtype == fluid.core.VarDesc.VarType.FP32 and not outs[0].stop_gradient:
            fluid.backward.append_backward(L.reduce_sum(L.sin(outs[0])))
    grads = [name + "@GRAD" for name in leaves if main.global_block().has_var(name + "@GRAD")]
    exe.run(startup)
    got = exe.run(main, feed=feed, fetch_list=outs + grads, return_numpy=False)
    return {
        "declared": [[v.name, list(v.shape), v.lod_level] for v in outs],
        "values": [np.array(t).tolist() for t in got],
        "lod": [t.lod() for t in got[: len(outs)]],
    }


print(json.dumps({key: observe(LAYERS[key]) for key in sorted(LAYERS)}))
