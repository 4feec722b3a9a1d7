"""What the cases of this folder share: making inputs, and reporting what a layer does with them."""

import json
import zlib

import numpy as np
import paddle.fluid as fluid

L = fluid.layers
rng, feed = np.random.RandomState(), {}


def given(values, lengths=(), fixed=False, gradient=True):
    array = np.array(values)
    array = array.astype("float32") if array.dtype.kind == "f" else array
    shape = list(array.shape) if fixed else [None] + list(array.shape[1:])
    var = fluid.data("x%d" % len(feed), shape, str(array.dtype), len(lengths))
    var.stop_gradient = not (gradient and array.dtype.kind == "f")
    feed[var.name] = fluid.create_lod_tensor(array, lengths, fluid.CPUPlace()) if lengths else array
    return var


def normal(*shape, **options):
    return given(rng.randn(*shape), **options)


def shares(*shape, **options):
    return given(rng.uniform(0.1, 0.9, shape), **options)


def sequences(*shape):
    return normal(3, *shape, lengths=[[2, 1]])


def sizes(*values):
    return given(np.array(values, "int32"), fixed=True)


def rounded(tensor):
    array = np.array(tensor)
    if array.dtype.kind != "f":
        return [list(array.shape), array.ravel().tolist()]
    return [list(array.shape), [float("%.6g" % value) for value in array.ravel()]]


def build(name, layer):
    """A layer's programs and outputs. Its inputs depend on its name alone."""
    feed.clear()
    rng.seed(zlib.crc32(name.encode()))
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 7
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        outs = layer()
    return main, startup, list(outs) if isinstance(outs, (list, tuple)) else [outs]


def observe(exe, name, layer):
    main, startup, outs = build(name, layer)
    parameters = sorted(p.name for p in main.all_parameters())
    if outs[0].dtype == fluid.core.VarDesc.VarType.FP32 and not outs[0].stop_gradient:
        with fluid.program_guard(main, startup):
            fluid.backward.append_backward(L.reduce_sum(L.sin(outs[0])))
    leaves = [leaf + "@GRAD" for leaf in sorted(feed) + parameters]
    gradients = [leaf for leaf in leaves if main.global_block().has_var(leaf)]
    scope = fluid.Scope()
    exe.run(startup, scope=scope)
    tensors = [scope.find_var(parameter).get_tensor() for parameter in parameters]
    first = [rounded(np.array(tensor).ravel()[:8]) for tensor in tensors]
    for tensor in tensors:  # scales of one and biases of zero would hide mistakes
        array = np.array(tensor)
        if array.dtype.kind == "f":
            tensor.set(array + rng.uniform(0, 0.5, array.shape).astype(array.dtype), fluid.CPUPlace())
    got = exe.run(main, feed=feed, fetch_list=outs + gradients, scope=scope, return_numpy=False)
    return {
        "declared": [list(out.shape) for out in outs],
        "values": [rounded(tensor) for tensor in got[: len(outs)]],
        "dtypes": [str(np.array(tensor).dtype) for tensor in got[: len(outs)]],
        "lod": [tensor.lod() for tensor in got[: len(outs)]],
        "gradients": dict(zip(gradients, map(rounded, got[len(outs) :]))),
        "parameters": dict(zip(parameters, first)),
    }


def report(exe, layers, misdeclared=()):
    """Paddle declares shapes that its results lack for the layers whose names start so."""
    seen = {name: observe(exe, name, layers[name]) for name in sorted(layers)}
    for name in seen:
        if name.startswith(misdeclared):
            del seen[name]["declared"]
    print(json.dumps(seen))
