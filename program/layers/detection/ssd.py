"""The single shot detector: its head, its loss and its output."""

from collections.abc import Sequence
from typing import Any

from feedline.program import unique_name
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.activations import floor, softmax
from feedline.program.layers.composed_losses import smooth_l1
from feedline.program.layers.detection import boxes
from feedline.program.layers.detection.priors import VARIANCE, prior_box
from feedline.program.layers.image import conv2d
from feedline.program.layers.layer import detached
from feedline.program.layers.losses import softmax_with_cross_entropy
from feedline.program.layers.math import cast, reduce_sum
from feedline.program.layers.scatter import argsort
from feedline.program.layers.shapes import concat, flatten, reshape, shape, transpose

PerMap = Sequence[Any] | None


@export("layers.detection")
def multi_box_head(
    inputs: Sequence[Variable],
    image: Variable,
    base_size: int,
    num_classes: int,
    aspect_ratios: PerMap,
    min_ratio: int | None = None,
    max_ratio: int | None = None,
    min_sizes: PerMap = None,
    max_sizes: PerMap = None,
    steps: PerMap = None,
    step_w: PerMap = None,
    step_h: PerMap = None,
    offset: float = 0.5,
    variance: Sequence[float] = VARIANCE,
    flip: bool = True,
    clip: bool = False,
    kernel_size: int = 1,
    pad: int = 0,
    stride: int = 1,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, Variable, Variable, Variable]:
    """Over all feature maps: predicted offsets, class scores, prior boxes and their variances."""
    if min_sizes is None or max_sizes is None:
        min_sizes, max_sizes = _spaced_sizes(len(inputs), base_size, min_ratio, max_ratio)
    zeros = [0.0] * len(inputs)
    options = min_sizes, max_sizes, aspect_ratios or [[]] * len(inputs)
    spacing = steps or step_w or zeros, steps or step_h or zeros
    if any(len(each) < len(inputs) for each in (*options, *spacing)):
        raise ValueError(f"multi_box_head needs sizes, ratios and steps for {len(inputs)} inputs.")
    parts = []
    for x, least, most, ratios, *step in zip(inputs, *options, *spacing, strict=False):
        placing = variance, flip, clip, step, offset, None, min_max_aspect_ratios_order
        priors = prior_box(x, image, least, most, ratios, *placing)
        heads = [
            conv2d(x, priors[0].shape[2] * width, kernel_size, stride, pad)
            for width in (4, num_classes)
        ]
        rows = [flatten(transpose(head, [0, 2, 3, 1])) for head in heads]
        parts.append([*rows, *priors])
    if len(parts) == 1:  # Paddle reshapes only what it joins
        offsets, scores, box, var = parts[0]
        return offsets, scores, box, var
    all_offsets, all_scores, *all_priors = map(list, zip(*parts, strict=True))
    box, var = (detached(concat([flatten(p, 3) for p in each])) for each in all_priors)
    offsets = reshape(concat(all_offsets, 1), [0, -1, 4])
    return offsets, reshape(concat(all_scores, 1), [0, -1, num_classes]), box, var


def _spaced_sizes(
    count: int, base: int, least: int | None, most: int | None
) -> tuple[list[float], list[float]]:
    if count <= 2 or least is None or most is None:
        raise ValueError(
            "multi_box_head needs min_sizes and max_sizes, or else min_ratio, max_ratio and at "
            "least three inputs."
        )
    step = (most - least) // (count - 2)
    percents = [(10, 20), *((start, start + step) for start in range(least, most + 1, step))]
    return [base * low / 100 for low, _ in percents], [base * high / 100 for _, high in percents]


@export("layers.detection")
def ssd_loss(
    location: Variable,
    confidence: Variable,
    gt_box: Variable,
    gt_label: Variable,
    prior_box: Variable,
    prior_box_var: boxes.Variances = None,
    background_label: int = 0,
    overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5,
    loc_loss_weight: float = 1.0,
    conf_loss_weight: float = 1.0,
    match_type: str = "per_prediction",
    mining_type: str = "max_negative",
    normalize: bool = True,
    sample_size: int | None = None,  # only for another mining_type
) -> Variable:
    """A loss for each image, of the priors that match a true box and the worst of the others."""
    if mining_type != "max_negative":
        raise ValueError(f"ssd_loss needs mining_type='max_negative', not {mining_type!r}.")
    likeness = boxes.iou_similarity(gt_box, prior_box)
    matches, overlaps = map(
        detached, boxes.bipartite_match(likeness, match_type, overlap_threshold)
    )
    positive, grid = cast(matches >= 0, confidence.dtype), shape(matches)

    def by_prior(rows: Variable) -> Variable:
        return reshape(rows, [-1, confidence.shape[1]], grid)

    labels = boxes.target_assign(reshape(gt_label, [0, -1, 1]), matches, None, background_label)[0]
    labels = detached(flatten(cast(labels, "int64"), 2))
    losses = softmax_with_cross_entropy(flatten(confidence, 2), labels)
    assert isinstance(losses, Variable)
    class_loss = by_prior(losses)

    eligible = (1 - positive) * (overlaps < neg_overlap)
    ranks = argsort(argsort(class_loss * eligible + eligible - 1, descending=True)[1])[1]
    # Named, so that a script's own sum keeps Paddle's number: checkpoints hold it by that name.
    matched = reduce_sum(positive, 1, keep_dim=True, name=unique_name.generate("ssd_loss"))
    quota = floor(matched * neg_pos_ratio)
    counted = detached(positive + eligible * (cast(ranks, quota.dtype) - quota < 0))

    targets = boxes.target_assign(boxes.box_coder(prior_box, prior_box_var, gt_box), matches)[0]
    box_loss = by_prior(smooth_l1(flatten(location, 2), detached(flatten(targets, 2))))
    loss = class_loss * counted * conf_loss_weight + box_loss * positive * loc_loss_weight
    loss = reduce_sum(loss, 1, keep_dim=True)
    return loss / reduce_sum(positive) if normalize else loss


@export("layers.detection")
def detection_output(
    loc: Variable,
    scores: Variable,
    prior_box: Variable,
    prior_box_var: boxes.Variances,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    score_threshold: float = 0.01,
    nms_eta: float = 1.0,
    return_index: bool = False,
) -> Variable | tuple[Variable, ...]:
    """As `multiclass_nms`. As in Paddle, `background_label` and `nms_eta` have no effect."""
    decoded = boxes.box_coder(prior_box, prior_box_var, loc, "decode_center_size")
    chances = detached(transpose(softmax(scores), [0, 2, 1]))
    given = decoded, chances, score_threshold, nms_top_k, keep_top_k, nms_threshold
    if return_index:
        return boxes.multiclass_nms2(*given, return_index=True)
    return boxes.multiclass_nms(*given, name=unique_name.generate("detection_output"))
