"""The boxes of a small SSD and a small YOLOv3 that Paddle exported, and of the same exported anew.

Paddle writes `exported/` if it is missing.
"""

import json
import os

import numpy as np
import paddle.fluid as fluid
from observing import L, build, feed, given, normal, rounded

exe = fluid.Executor(fluid.CPUPlace())
FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "exported")


def features(image):
    fine = L.batch_norm(L.conv2d(image, 4, 3, 2, 1), "leaky_relu", is_test=True)
    return fine, L.conv2d(fine, 4, 3, 2, 1, act="relu")


def ssd():
    image = normal(2, 3, 8, 8)
    head = L.multi_box_head(features(image), image, 8, 3, [[2.0], [3.0]], None, None, [2.0, 4.0], [[], 6.0])
    return L.detection_output(*head, keep_top_k=8)


def yolov3():
    (fine, coarse), size = features(normal(2, 3, 8, 8)), given(np.array([[40, 60], [32, 32]], "int32"))
    joined = L.concat([L.resize_nearest(coarse, scale=2, actual_shape=L.shape(coarse)[2:] * 2), fine], 1)
    boxes, scores = zip(*[
        L.yolo_box(L.conv2d(x, 14, 1), size, anchors, 2, 0.3, ratio)
        for x, anchors, ratio in ((coarse, [3, 5, 6, 4], 4), (joined, [1, 2, 2, 3], 2))
    ])
    by_class = L.transpose(L.concat(list(scores), 1), [0, 2, 1])
    return L.multiclass_nms(L.concat(list(boxes), 1), by_class, 0.1, 20, 8, 0.45, background_label=-1)


def export(folder, main, outs):
    fluid.io.save_inference_model(folder, sorted(feed), outs, exe, main, params_filename="params")


def forget_call_stacks(path):
    """They hold the paths of the machine that recorded the case."""
    with open(path, "rb") as file:
        program = fluid.proto.framework_pb2.ProgramDesc.FromString(file.read())
    for op in program.blocks[0].ops:
        for attr in op.attrs:
            if attr.name == "op_callstack":
                del attr.strings[:]
    with open(path, "wb") as file:
        file.write(program.SerializeToString())


def boxes(folder):
    with fluid.scope_guard(fluid.Scope()):
        program, _, outs = fluid.io.load_inference_model(folder, exe, params_filename="params")
        (found,) = exe.run(program, feed, outs, return_numpy=False)
    return rounded(found), found.lod()


answers = {}
for network in (ssd, yolov3):
    name = network.__name__
    main, startup, outs = build(name, network)
    exe.run(startup)
    if not os.path.exists(os.path.join(FOLDER, name)):
        export(os.path.join(FOLDER, name), main, outs)
        forget_call_stacks(os.path.join(FOLDER, name, "__model__"))
    export(name, main, outs)
    answers[name] = boxes(os.path.join(FOLDER, name)), boxes(name)
print(json.dumps(answers))
