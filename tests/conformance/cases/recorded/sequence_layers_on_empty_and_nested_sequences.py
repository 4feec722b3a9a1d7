"""Sequence layers on batches with empty sequences, ties and two levels of LoD.

For each: the outputs' names, declared shapes, LoD levels, values and LoD, then the gradients.
"""

import json

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
exe = fluid.Executor(fluid.CPUPlace())
rng, feed = np.random.RandomState(203), {}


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


def gappy(*shape):
    return normal(5, *shape, lengths=[[0, 2, 0, 3, 0]])


def nested(*shape):
    return normal(5, *shape, lengths=[[2, 1], [2, 1, 2]])


LAYERS = {
    "average_gappy": lambda: L.sequence_pool(gappy(2), "average", pad_value=0.5),
    "average_nested": lambda: L.sequence_pool(nested(1, 2), "average"),
    "sum_gappy": lambda: L.sequence_pool(gappy(2), "sum", pad_value=0.5),
    "sum_nested": lambda: L.sequence_pool(nested(1, 2), "sum"),
    "sqrt_gappy": lambda: L.sequence_pool(gappy(2), "sqrt", pad_value=0.5),
    "sqrt_nested": lambda: L.sequence_pool(nested(1, 2), "sqrt"),
    "max_gappy": lambda: L.sequence_pool(gappy(2), "max", pad_value=0.5),
    "max_nested": lambda: L.sequence_pool(nested(1, 2), "max"),
    "first_gappy": lambda: L.sequence_pool(gappy(2), "first", pad_value=0.5),
    "first_nested": lambda: L.sequence_pool(nested(1, 2), "first"),
    "last_gappy": lambda: L.sequence_pool(gappy(2), "last", pad_value=0.5),
    "last_nested": lambda: L.sequence_pool(nested(1, 2), "last"),
    "max_tie": lambda: L.sequence_pool(given([[0.0], [1], [1]], [[3]]), "max"),
    "both_levels": lambda: L.sequence_first_step(L.sequence_last_step(nested(2))),
    "conv_even_window": lambda: L.sequence_conv(gappy(2), 2, 4, act="tanh"),
    "conv_looking_back": lambda: L.sequence_conv(gappy(2), 2, 3, padding_start=-2, bias_attr=False),
    "conv_pool": lambda: fluid.nets.sequence_conv_pool(gappy(2), 2, 3, pool_type="sqrt"),
    "softmax": lambda: L.sequence_softmax(gappy(1)),
    "reverse": lambda: L.sequence_reverse(gappy(2)),
    "expand_as": lambda: L.sequence_expand_as(normal(5, 2), gappy(1)),
    "pad": lambda: L.sequence_pad(gappy(2), L.assign(np.array([9, 8], "float32")), 4),
    "unpad": lambda: L.sequence_unpad(normal(3, 3, 2), given([2, 0, 3])),
    "unpad_numbers": lambda: L.sequence_unpad(normal(2, 3), given([2, 1])),
    "mask": lambda: L.sequence_mask(given([2, 0, 3])),
    "lod_from_offsets": lambda: L.lod_reset(gappy(1), target_lod=[0, 4, 5]),
    "lod_from_other": lambda: L.lod_reset(normal(5, 1), nested(1)),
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
