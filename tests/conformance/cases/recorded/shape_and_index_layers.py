"""Layers that rearrange, select and fill, with sizes given as numbers and as tensors.

For each: the outputs' names, declared shapes, LoD levels, values and LoD, then the gradients.
"""

import json

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
exe = fluid.Executor(fluid.CPUPlace())
rng, feed = np.random.RandomState(202), {}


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


def sizes(*values):
    return given(np.array(values, "int32"), fixed=True)


def sequences(*shape):
    return normal(3, *shape, lengths=[[2, 1]])


LAYERS = {
    "reshape_keeps_rows": lambda: L.reshape(sequences(4), [0, 2, -1], act="relu"),
    "reshape_by_tensor": lambda: L.reshape(normal(3, 4), L.shape(normal(2, 6))),
    "reshape_by_list": lambda: L.reshape(normal(3, 4), [L.shape(normal(2))[0], -1, 2]),
    "squeeze_all": lambda: L.squeeze(sequences(1, 2, 1), []),
    "unsqueeze_in_turn": lambda: L.unsqueeze(normal(2, 3, fixed=True), [2, 0, 2]),
    "transpose_drops_lod": lambda: L.transpose(sequences(2, 2), [0, 2, 1]),
    "expand": lambda: L.expand(sequences(2), [1, 2]),
    "expand_by_tensor": lambda: L.expand(normal(1, 2), [sizes(3), 2]),
    "concat_joins_lod": lambda: L.concat([sequences(1), sequences(1)]),
    "stack": lambda: L.stack([sequences(2), sequences(2)], 1),
    "unstack": lambda: L.unstack(normal(2, 3), 1),
    "split_sections": lambda: L.split(sequences(4), [1, -1, 1], 1),
    "slice": lambda: L.slice(sequences(4), [0, 1], [1, -3], [100, -1]),
    "slice_by_tensors": lambda: L.slice(normal(3, 4), [0, 1], sizes(1, 0), [2, sizes(3)]),
    "strided_slice": lambda: L.strided_slice(normal(2, 6), [1], [5], [0], [-2]),
    "subscript_column": lambda: sequences(4)[:, 1],
    "subscript_last": lambda: normal(3, 2)[-1, -1],
    "subscript_reversed": lambda: normal(2, 3)[:, ::-1],
    "pad": lambda: L.pad(sequences(2), [0, 0, 1, 2], 0.5),
    "gather_overwrites": lambda: L.gather(normal(3, 2), given([2, 0, 2])),
    "gather_adds": lambda: L.gather(normal(3, 2), given([[2], [0], [2]]), overwrite=False),
    "topk": lambda: L.topk(sequences(5), 2),
    "argmax_of_vector": lambda: L.argmax(normal(4)),
    "argmin": lambda: L.argmin(normal(2, 3, 2), -2),
    "one_hot_lenient": lambda: L.one_hot(given([[1], [5]]), 3, allow_out_of_range=True),
    "one_hot_new_axis": lambda: fluid.one_hot(given([[1], [0]]), 3),
    "embedding_new_axis": lambda: fluid.embedding(given([[1], [0], [1]], [[1, 2]]), [3, 2], padding_idx=-3),
    "fill_large_integer": lambda: L.fill_constant([2], "int64", 2 ** 40 + 1),
    "fill_by_tensor": lambda: L.fill_constant(sizes(1, 2), "float32", 1.5),
    "fill_counts_sequences": lambda: L.fill_constant_batch_size_like(sequences(2), [-1, 3], "float32", 2),
    "assign_array": lambda: L.assign(np.arange(4).reshape(2, 2)),
    "assign_into": lambda: L.assign(normal(2, 3), L.create_tensor("float32")),
    "create_parameter": lambda: L.create_parameter([2, 3], "float32") * 2,
    "create_global_var": lambda: L.create_global_var([2], 1.5, "float32", persistable=True),
    "step_counter": lambda: L.autoincreased_step_counter(begin=5, step=2),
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
