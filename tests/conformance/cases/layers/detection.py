"""Priors, matching, NMS, the losses of SSD and YOLOv3, regions and mAP."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report, rng, shares

ANCHORS = [10, 14, 23, 27, 37, 58, 81, 82]


def corners(*shape):
    low = rng.uniform(0, 0.5, shape + (2,))
    return np.concatenate([low, low + rng.uniform(0.2, 0.5, shape + (2,))], -1)


def boxes(*shape, lengths=(), scale=1):
    return given(corners(*shape) * scale, lengths, gradient=False)


def priors(count):
    return given(corners(count), fixed=True, gradient=False)


def values(*shape, **options):
    return shares(*shape, gradient=False, **options)


def integers(rows, lengths=()):
    return given(np.array(rows, "int32"), lengths)


def maps():
    return values(1, 1, 2, 3), values(1, 1, 20, 24)


def head():
    inputs = [normal(1, 1, side, side) for side in (2, 1, 1)]
    return L.multi_box_head(inputs, values(1, 1, 8, 8), 8, 2, [[2.0], [], [3.0]], 20, 90)


def head_by_sizes():
    inputs = [normal(1, 1, 1, 2), normal(1, 1, 1, 1)]
    return L.multi_box_head(
        inputs, values(1, 1, 8, 8), 8, 2, [[2.0], [2.0]], None, None, [2.0, 4.0], [[], 6.0], [4.0, 8.0], flip=False
    )


def ssd_loss(**options):
    lengths = [[2, 1, 2]]
    truth = boxes(5, lengths=lengths), integers([[1], [2], [2], [1], [2]], lengths)
    return L.ssd_loss(normal(3, 12, 4), normal(3, 12, 3), *truth, priors(12), values(12, 4, fixed=True), **options)


def yolo_loss(rows, columns, scored=False, **options):
    truth = np.concatenate([rng.uniform(0, 1, (2, 6, 2)), rng.uniform(0.1, 0.9, (2, 6, 2))], 2)
    truth[0, 1], truth[1, 4:] = truth[0, 0] * 0.99, 0
    truth = given(truth, gradient=False), integers(rng.randint(2, size=(2, 6)))
    scores = values(2, 6) if scored else None
    return L.yolov3_loss(normal(2, 14, rows, columns), *truth, ANCHORS, [1, 2], 2, 0.3, 32, scores, **options)


def regions(layer, **options):
    rois = [[0.6, 1.2, 7.4, 9.0], [-3, -3, 3, 2], [4, 3, 4.4, 3.2], [6, 2, 16, 15], [20, 20, 24, 24]]
    return layer(normal(2, 2, 5, 4), given(rois, [[2, 3]], gradient=False), 2, 3, 0.5, **options)


def mean_precision(**options):
    truth = corners(6)
    found = np.concatenate([truth[[0, 0, 1, 2]], corners(1), truth[[3, 5, 5]]]) + rng.uniform(0, 0.05, (8, 4))
    found = np.column_stack([[1, 1, 2, 1, 2, 2, 1, 4], rng.uniform(size=8), found])
    lengths = [[3, 3]]
    labels, hard = integers([[1], [2], [1], [2], [3], [1]], lengths), integers([[0], [0], [1], [0], [0], [0]], lengths)
    true_boxes = given(truth, lengths, gradient=False)
    return fluid.metrics.DetectionMAP(given(found, [[5, 3]], gradient=False), labels, true_boxes, hard, 5, **options).get_map_var()


LAYERS = {
    "iou_similarity": lambda: L.iou_similarity(boxes(3, lengths=[[1, 2]]), priors(3)),
    "iou_in_pixels": lambda: L.iou_similarity(boxes(3, scale=9), boxes(3, scale=5), False),
    "encode": lambda: L.box_coder(priors(2), values(2, 4, fixed=True), boxes(3, lengths=[[1, 2]])),
    "encode_in_pixels": lambda: L.box_coder(priors(2), [0.1, 0.1, 0.2, 0.2], boxes(2), box_normalized=False),
    "decode": lambda: L.box_coder(priors(3), values(3, 4, fixed=True), values(2, 3, 4), "decode_center_size"),
    "decode_by_rows": lambda: L.box_coder(priors(2), [0.1, 0.1, 0.2, 0.2], values(2, 3, 4), "decode_center_size", False, axis=1),
    "box_clip": lambda: L.box_clip(
        given(corners(3) * 20 - 3, [[1, 2]], gradient=False), given([[9.0, 12, 2], [7, 6, 1]], gradient=False)
    ),
    "prior_box": lambda: L.prior_box(*maps(), [4.0, 9.0], [6.0, 12.0], [2.0, 1.0], flip=True, clip=True)[0],
    "prior_box_ordered": lambda: L.prior_box(*maps(), 4.0, [6.0], [3.0], steps=[5.0, 7.0], offset=0.25, min_max_aspect_ratios_order=True),
    "density_prior_box": lambda: L.density_prior_box(*maps(), [2, 1], [12.0, 5.0], [2.0], flatten_to_2d=True)[0],
    "anchor_generator": lambda: L.anchor_generator(maps()[0], [32.0, 64.0], [0.5, 1.0], stride=[16.0, 8.0])[0],
    "multi_box_head": head,
    "multi_box_head_by_sizes": head_by_sizes,
    "bipartite_match": lambda: L.bipartite_match(values(5, 4, lengths=[[2, 3]])),
    "per_prediction_match": lambda: L.bipartite_match(values(2, 7), "per_prediction", 0.6),
    "target_assign": lambda: L.target_assign(values(3, 3, 2, lengths=[[1, 2]]), integers([[0, -1, -1], [1, -1, 0]])),
    "target_assign_negatives": lambda: L.target_assign(
        values(3, 1, 1, lengths=[[1, 2]]), integers([[0, -1, -1], [1, -1, 0]]), integers([[2], [1]], [[1, 1]]), 7
    ),
    "ssd_loss": ssd_loss,
    "ssd_loss_options": lambda: ssd_loss(
        neg_pos_ratio=0.7, neg_overlap=0.3, loc_loss_weight=0.1, match_type="bipartite", normalize=False
    ),
    "nms": lambda: L.multiclass_nms(boxes(2, 9), values(2, 3, 9), 0.3, 5, 4),
    "nms_adaptive": lambda: L.multiclass_nms(boxes(1, 12, scale=9), values(1, 2, 12), 0.2, -1, -1, 0.7, False, 0.8, -1),
    "nms_finds_nothing": lambda: L.multiclass_nms(boxes(2, 3), values(2, 2, 3), 0.95, 5, 4),
    "nms_by_class": lambda: L.multiclass_nms(boxes(7, 3, lengths=[[3, 4]]), values(7, 3, lengths=[[3, 4]]), 0.2, 3, 3),
    "detection_output": lambda: L.detection_output(values(2, 6, 4), normal(2, 6, 3), priors(6), values(6, 4, fixed=True), keep_top_k=3),
    "detection_output_indexed": lambda: L.detection_output(
        values(2, 6, 4), normal(2, 6, 3), priors(6), values(6, 4, fixed=True), keep_top_k=2, return_index=True
    ),
    "yolo_box": lambda: L.yolo_box(normal(2, 14, 2, 2, gradient=False), integers([[50, 70], [64, 64]]), ANCHORS[:4], 2, 0.4, 32),
    "yolo_box_wide": lambda: L.yolo_box(normal(1, 6, 2, 3, gradient=False), integers([[50, 70]]), ANCHORS[:2], 1, 0.1, 16, False, None, 1.2),
    "yolov3_loss": lambda: yolo_loss(2, 2),
    "yolov3_loss_scored": lambda: yolo_loss(3, 3, True, use_label_smooth=False, scale_x_y=1.1),
    "roi_pool": lambda: regions(L.roi_pool),
    "roi_align": lambda: regions(L.roi_align),
    "roi_align_sampled": lambda: regions(L.roi_align, sampling_ratio=2),
    "map": mean_precision,
    "map_11point": lambda: mean_precision(evaluate_difficult=False, ap_version="11point"),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, ("density_prior_box", "detection_output", "nms"))
