"""The geometry of boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, require_floats
from feedline.program.ops.math import same_dtype
from feedline.program.ops.spans import Spans, column


def corners(boxes: Array) -> list[Array]:
    return [boxes[..., side] for side in range(4)]


def overlap(xp: Any, first: Sequence[Array], second: Sequence[Array], pixel: int = 0) -> Array:
    """Intersection over union, from corners. `pixel` is 1 where a box includes its last pixel."""
    shared, areas = 1, [1, 1]
    for low, high in ((0, 2), (1, 3)):
        side = xp.minimum(first[high], second[high]) - xp.maximum(first[low], second[low])
        shared = shared * xp.maximum(side + pixel, 0)
        areas = [
            a * (b[high] - b[low] + pixel) for a, b in zip(areas, (first, second), strict=True)
        ]
    return xp.where(shared > 0, shared / (areas[0] + areas[1] - shared), 0)


def require_boxes(spec: Spec, what: str, *ranks: int) -> None:
    require_floats(spec)
    if len(spec.shape) not in ranks or spec.shape[-1] not in (4, -1):
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{what} must have {wanted} sizes, the last 4, not {list(spec.shape)}")


class IouSimilarity(Op, type="iou_similarity", inputs="X Y"):
    box_normalized: bool = True

    def infer(self, x: Spec, y: Spec) -> Spec:
        same_dtype(x, y)
        require_boxes(x, "x", 2)
        require_boxes(y, "y", 2)
        return x.like((x.shape[0], y.shape[0]))

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        return overlap(ctx.xp, corners(x[:, None]), corners(y), int(not self.box_normalized))


class BoxCoder(Op, type="box_coder", inputs="PriorBox PriorBoxVar? TargetBox", outputs="OutputBox"):
    """Boxes to or from their offsets and log sizes relative to prior boxes."""

    code_type: str = "encode_center_size"
    box_normalized: bool = True
    axis: int = 0  # when decoding, the axis of the targets along which the priors repeat
    variance: Sequence[float] = ()

    def infer(self, prior: Spec, variance: Spec | None, target: Spec) -> Spec:
        same_dtype(prior, target)
        require_boxes(prior, "prior_box", 2)
        if len(self.variance) not in (0, 4):
            raise ValueError(f"prior_box_var must be four numbers, not {list(self.variance)}")
        if self.code_type == "encode_center_size":
            require_boxes(target, "target_box", 2)
            return target.like((target.shape[0], prior.shape[0], 4))
        if self.code_type != "decode_center_size":
            raise ValueError("code_type must be 'encode_center_size' or 'decode_center_size'")
        require_boxes(target, "target_box", 3)
        return (prior if self.axis else target).like(target.shape)

    def compute(self, ctx: Context, prior: Array, variance: Array, target: Array) -> Array:
        xp, pixel = ctx.xp, int(not self.box_normalized)
        encodes = self.code_type == "encode_center_size"
        if variance is None:
            variance = ctx.machine.constant(np.array([self.variance or [1] * 4], prior.dtype))
        if self.axis and not encodes:
            prior, variance = prior[:, None], variance[:, None]
        size = prior[..., 2:] - prior[..., :2] + pixel
        centre = prior[..., :2] + size / 2
        if encodes:
            low, high = target[:, None, :2], target[:, None, 2:]
            parts = ((low + high) / 2 - centre) / size, xp.log(xp.abs((high - low + pixel) / size))
            return xp.concatenate(parts, 2) / variance
        code = target * variance
        middle, half = code[..., :2] * size + centre, xp.exp(code[..., 2:]) * size / 2
        return xp.concatenate([middle - half, middle + half - pixel], 2)


class BoxClip(Op, type="box_clip", inputs="Input ImInfo", outputs="Output"):
    """Into each image as it was before scaling. ImInfo has its height, width and scale."""

    def infer(self, boxes: Spec, info: Spec) -> Spec:
        same_dtype(boxes, info)
        require_boxes(boxes, "the input", 2, 3)
        return boxes

    def compute(self, ctx: Context, boxes: Array, info: Array) -> Array:
        if ctx.lods[0]:
            info = Spans(ctx, ctx.lods[0], boxes.shape[0]).spread(info)
        height, width = (ctx.xp.floor(info[:, side] / info[:, 2] + 0.5) - 1 for side in (0, 1))
        limits = ctx.xp.stack([column(side, boxes[..., 0]) for side in (width, height) * 2], -1)
        return ctx.xp.maximum(ctx.xp.minimum(boxes, limits), 0)
