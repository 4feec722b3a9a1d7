"""Priors, matching, NMS, the losses of SSD and YOLOv3, regions and mAP."""

import numpy as np

from feedline import fluid

L = fluid.layers
ANCHORS = [10, 14, 23, 27, 37, 58]


def _boxes(x, count, lengths=(), scale=1):
    low = x.rng.uniform(0, 0.5, (count, 2))
    corners = np.hstack([low, low + x.rng.uniform(0.2, 0.5, (count, 2))])
    return x.given(corners * scale, lengths, gradient=False)


def _ssd(x, lengths):
    maps = [x(2, 2, 2, 2), x(2, 2, 1, 1)]
    head = L.multi_box_head(maps, x(2, 1, 8, 8), 8, 3, [[2], []], 0, 0, [3, 5], [[], 7])
    return head, _boxes(x, 3, lengths), x.given([[1], [2], [1]], lengths)


def _ssd_loss(x):
    (offsets, scores, *priors), boxes, labels = _ssd(x, [[3, 0]])
    return L.ssd_loss(offsets, scores, boxes, labels, *priors)


def _ssd_precision(x):
    head, boxes, labels = _ssd(x, [[2, 1]])
    found = L.detection_output(*head, keep_top_k=5)
    average = fluid.metrics.DetectionMAP(found, labels, boxes, None, 3, overlap_threshold=0.1)
    return _finished(found, L.detection_output(*head, return_index=True)[1], *average.get_map_var())


def _finished(*results):
    for result in results:
        result.stop_gradient = True
    return results


def _yolo_loss(x):
    truth = [[[0.2, 0.3, 0.3, 0.4], [0.8, 0.6, 0.6, 0.9]], [[0.6, 0.1, 0.15, 0.2], [0, 0, 0, 0]]]
    given = x.given(truth, gradient=False), x.given([[0, 1], [1, 0]])
    scores = x.given([[1, 0.6], [0.9, 0]], gradient=False)
    return L.yolov3_loss(x(2, 14, 2, 2), *given, ANCHORS, [1, 2], 2, 0.3, 32, scores)


EXAMPLES = {
    "priors": lambda x: [
        *L.density_prior_box(x(1, 1, 2, 3), x(1, 1, 8, 12), [2], [3], [1, 2]),
        *L.anchor_generator(x(1, 1, 2, 3), [32], [0.5, 1], stride=[16, 16]),
    ],
    "box_clip": lambda x: _finished(
        L.box_clip(_boxes(x, 3, [[1, 2]], 9), x.given([[9.0, 12, 2], [7, 6, 1]]))
    ),
    "target_assign": lambda x: L.target_assign(
        x.given([[[4]], [[5]], [[6]]], [[1, 2]]),
        x.given([[0, -1, -1], [1, -1, 0]]),
        x.given([[2], [1]], [[1, 1]]),
    )[:1],
    "ssd_loss": _ssd_loss,
    "ssd_precision": _ssd_precision,
    "yolo_box": lambda x: _finished(
        *L.yolo_box(x(2, 21, 2, 2), x.given([[50, 70], [64, 64]]), ANCHORS, 2, 0.4, 32)
    ),
    "yolov3_loss": _yolo_loss,
    "roi_pool": lambda x: L.roi_pool(x(2, 2, 5, 4), _boxes(x, 3, [[1, 2]], 6), 2, 2),
    "roi_align": lambda x: L.roi_align(x(2, 2, 5, 4), _boxes(x, 3, [[1, 2]], 6), 2, 2),
}
