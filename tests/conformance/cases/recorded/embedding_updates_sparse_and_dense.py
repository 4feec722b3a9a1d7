"""A table that two look-ups share, under each optimizer, with and without `is_sparse`."""

import json
import warnings

import numpy as np
import paddle.fluid as fluid

L, O, C = fluid.layers, fluid.optimizer, fluid.clip
exe = fluid.Executor(fluid.CPUPlace())
warnings.simplefilter("ignore")


def clipped_by_default(param_list=None):
    C.set_gradient_clip(C.GradientClipByGlobalNorm(0.1), param_list)
    return O.SGD(0.5)


OPTIMIZERS = {
    "sgd": lambda: O.SGD(0.5),
    "nesterov": lambda: O.Momentum(0.5, 0.9, use_nesterov=True),
    "adagrad": lambda: O.Adagrad(0.1, initial_accumulator_value=0.1),
    "rmsprop": lambda: O.RMSProp(0.01, momentum=0.5, centered=True),
    "adam": lambda: O.Adam(0.1),
    "adam_lazy": lambda: O.Adam(0.1, lazy_mode=True),
    "adam_l1": lambda: O.Adam(0.1, lazy_mode=True, regularization=fluid.regularizer.L1Decay(0.1)),
    "adam_clipped": lambda: O.Adam(0.1, lazy_mode=True, grad_clip=C.GradientClipByGlobalNorm(0.1)),
    "clip_value": lambda: O.SGD(0.5, grad_clip=C.GradientClipByValue(0.05)),
    "clip_norm": lambda: O.SGD(0.5, grad_clip=C.GradientClipByNorm(0.1)),
    "clip_some": lambda: O.SGD(0.5, grad_clip=C.GradientClipByGlobalNorm(0.1, need_clip=is_table)),
    "set_clip": clipped_by_default,
    "set_clip_on_some_clips_none": lambda: clipped_by_default(["table"]),
}
STEPS = [([1, 1, 2], [0, 1, 1]), ([3, 0, 3], [3, 3, 4]), ([1, 2, 2], [2, 0, 1]), ([4, 4, 4], [1, 1, 1])]


def is_table(parameter):
    return parameter.name == "table"


def train(optimizer, is_sparse):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 3
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        vectors = [
            fluid.embedding(
                fluid.data(name, [None], "int64"), [6, 2], is_sparse, padding_idx=0, param_attr="table"
            )
            for name in "ab"
        ]
        optimizer().minimize(L.mean(L.square(L.fc(L.concat(vectors, 1), 1) - 1)))
    exe.run(startup)
    for a, b in STEPS:
        exe.run(main, feed={"a": np.array(a), "b": np.array(b)})
    return np.array(fluid.global_scope().find_var("table").get_tensor()).tolist()


print(json.dumps({k: [train(OPTIMIZERS[k], s) for s in (False, True)] for k in sorted(OPTIMIZERS)}))
