"""AUC over a sliding window and its state, accuracy's counts, and the classes of fluid.metrics."""

import json

import numpy as np
import paddle.fluid as fluid

L, M = fluid.layers, fluid.metrics
rng = np.random.RandomState(204)
scores, label = fluid.data("scores", [None, 2]), fluid.data("label", [None, 1], "int64")
overall, recent, state = L.auc(scores, label, num_thresholds=4, slide_steps=3)
correct, total = L.create_tensor("int32"), L.create_tensor("int32")
accuracy = L.accuracy(scores, label, correct=correct, total=total)

exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
mean, auc, both = M.Accuracy(), M.Auc("auc", num_thresholds=50), M.CompositeMetric()
both.add_metric(M.Precision())
both.add_metric(M.Recall())
steps = []
for size in (1, 6, 4, 7, 5):
    p = rng.rand(size, 1).astype("float32")
    feed = {"scores": np.hstack([1 - p, p]), "label": (rng.rand(size, 1) < p).astype("int64")}
    got = exe.run(feed=feed, fetch_list=[accuracy, correct, total, overall, recent] + state)
    mean.update(value=got[0], weight=size)
    auc.update(preds=feed["scores"], labels=feed["label"])
    both.update(p, feed["label"])
    steps.append([[v.tolist() for v in got], mean.eval().tolist(), auc.eval(), both.eval()])
print(json.dumps({"steps": steps, "state": [[v.name, list(v.shape)] for v in state]}))
