"""Layers that compare, encode, match, choose among and pool boxes."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.ops.detection import boxes, matching, nms, regions

Variances = Variable | Sequence[float] | None


@export("layers.detection")
def iou_similarity(
    x: Variable, y: Variable, box_normalized: bool = True, name: str | None = None
) -> Variable:
    """The intersection over union of each box of `x` with each of `y`."""
    return apply(boxes.IouSimilarity(box_normalized=bool(box_normalized)), x, y, name=name)


@export("layers.detection")
def box_coder(
    prior_box: Variable,
    prior_box_var: Variances,
    target_box: Variable,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    name: str | None = None,
    axis: int = 0,
) -> Variable:
    """Boxes to their offsets from each prior, or with "decode_center_size" back again."""
    given = prior_box_var
    numbers, tensor = ([], given) if isinstance(given, Variable | None) else (list(given), None)
    op = boxes.BoxCoder(
        code_type=code_type, box_normalized=bool(box_normalized), axis=axis, variance=numbers
    )
    return apply(op, prior_box, tensor, target_box, name=name)


@export("layers.detection")
def box_clip(input: Variable, im_info: Variable, name: str | None = None) -> Variable:
    """`im_info` has each image's height, width and the scale by which it was resized to those."""
    return apply(boxes.BoxClip(), input, im_info, name=name)


@export("layers.detection")
def bipartite_match(
    dist_matrix: Variable,
    match_type: str | None = None,
    dist_threshold: float | None = None,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """For each image and column, its row or -1, and how alike the two are."""
    threshold = 0.5 if dist_threshold is None else float(dist_threshold)
    op = matching.BipartiteMatch(match_type=match_type or "bipartite", dist_threshold=threshold)
    return tuple(Layer(op.type, name).apply(op, dist_matrix))


@export("layers.detection")
def target_assign(
    input: Variable,
    matched_indices: Variable,
    negative_indices: Variable | None = None,
    mismatch_value: int | None = None,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """For each image and prior, its matched row of the input, and a weight of 1 or 0."""
    op = matching.TargetAssign(mismatch_value=int(mismatch_value or 0))
    return tuple(Layer(op.type, name).apply(op, input, matched_indices, negative_indices))


@export("layers.detection")
def multiclass_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    name: str | None = None,
) -> Variable:
    """Rows of (class, score, box), with a sequence for each image; a lone -1 if there are none."""
    limits = score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta
    return _suppress(nms.MulticlassNms, bboxes, scores, *limits, background_label, name)[0]


@export("contrib.layers")
def multiclass_nms2(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    return_index: bool = False,
    name: str | None = None,
) -> Variable | tuple[Variable, ...]:
    """As `multiclass_nms`. The index is the number of each row's box in the whole batch."""
    limits = score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta
    found = _suppress(nms.MulticlassNmsWithIndex, bboxes, scores, *limits, background_label, name)
    return found if return_index else found[0]


def _suppress(
    kind: type[nms.MulticlassNms],
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
    name: str | None,
) -> tuple[Variable, ...]:
    op = kind(
        score_threshold=float(score_threshold),
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=float(nms_threshold),
        normalized=bool(normalized),
        nms_eta=float(nms_eta),
        background_label=background_label,
    )
    return tuple(map(detached, listed(Layer(op.type, name).apply(op, bboxes, scores))))


@export("layers.nn")
def roi_pool(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    rois_lod: Variable | None = None,
) -> Variable:
    """`rois` has a sequence of boxes for each image, unless `rois_lod` gives the offsets."""
    op = regions.RoiPool(
        pooled_height=pooled_height, pooled_width=pooled_width, spatial_scale=float(spatial_scale)
    )
    return apply(op, input, rois, rois_lod)


@export("layers.nn")
def roi_align(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    name: str | None = None,
    rois_lod: Variable | None = None,
) -> Variable:
    """Each bin has `sampling_ratio` samples along each side, or by default one for each pixel."""
    op = regions.RoiAlign(
        pooled_height=pooled_height,
        pooled_width=pooled_width,
        spatial_scale=float(spatial_scale),
        sampling_ratio=sampling_ratio,
    )
    return apply(op, input, rois, rois_lod, name=name)
