"""YOLOv3's boxes and loss.

For each anchor, the channels are x, y, width, height, objectness and a score for each class. Like
Paddle, both ops scale by the grid's height in both directions, which is right for square grids.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.activations import sigmoid, softplus
from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    agree,
    product,
    require_floats,
    require_integers,
)
from feedline.program.ops.detection.boxes import corners, overlap, require_boxes
from feedline.program.ops.math import same_dtype
from feedline.program.ops.scatter import last_writers
from feedline.program.ops.spans import take_or
from feedline.program.ops.sparse import sum_rows


class YoloHead(Op):
    class_num: int = 1
    anchors: Sequence[int] = ()  # width, height, width, height...
    downsample_ratio: int = 32
    scale_x_y: float = 1.0

    def check(self, x: Spec, anchors: int) -> None:
        require_floats(x)
        if not agree(x.shape, (-1, anchors * (5 + self.class_num), -1, -1)):
            raise ValueError(
                f"{anchors} anchors and {self.class_num} classes need images of "
                f"{anchors * (5 + self.class_num)} channels, not {list(x.shape)}"
            )

    def by_anchor(self, x: Array) -> Array:
        return x.reshape(x.shape[0], x.shape[1] // (5 + self.class_num), -1, *x.shape[2:])

    def anchor_sizes(self, ctx: Context, x: Array, chosen: Any = slice(None)) -> Array:
        """[anchors, 2], as shares of the image."""
        pixels = np.array(self.anchors, x.dtype).reshape(-1, 2)[chosen]
        return ctx.machine.constant(pixels) / (self.downsample_ratio * x.shape[-2])

    def decode(self, ctx: Context, cells: Array, sizes: Array) -> list[Array]:
        """The corners of the predicted boxes, each [images, anchors, rows, columns]."""
        xp, (rows, columns), lows, highs = ctx.xp, cells.shape[3:], [], []
        for axis, grid in enumerate((xp.arange(columns), xp.arange(rows)[:, None])):
            shift = (sigmoid(ctx, cells[:, :, axis]) - 0.5) * self.scale_x_y + 0.5
            centre = (grid.astype(cells.dtype) + shift) / rows
            half = xp.exp(cells[:, :, 2 + axis]) * sizes[:, axis, None, None] / 2
            lows.append(centre - half)
            highs.append(centre + half)
        return lows + highs


class YoloBox(YoloHead, type="yolo_box", inputs="X ImgSize", outputs="Boxes Scores"):
    """Boxes in pixels, and scores. Both are zero where the objectness is below `conf_thresh`."""

    conf_thresh: float = 0.01
    clip_bbox: bool = True
    neutral_attrs: ClassVar = {"iou_aware": (False,), "iou_aware_factor": (0.5,)}

    def infer(self, x: Spec, image: Spec) -> tuple[Spec, Spec]:
        self.check(x, len(self.anchors) // 2)
        if not agree(image.shape, (x.shape[0], 2)):
            raise ValueError(f"img_size must be [images, 2], not {list(image.shape)}")
        boxes = x.shape[0], product([len(self.anchors) // 2, *x.shape[2:]])
        return Spec((*boxes, 4), x.dtype), Spec((*boxes, self.class_num), x.dtype)

    def compute(self, ctx: Context, x: Array, image: Array) -> Array:
        xp, cells = ctx.xp, self.by_anchor(x)
        height, width = (image[:, side, None, None, None].astype(x.dtype) for side in (0, 1))
        shares = self.decode(ctx, cells, self.anchor_sizes(ctx, x))
        sides = [share * size for share, size in zip(shares, (width, height) * 2, strict=True)]
        if self.clip_bbox:
            sides[:2] = xp.maximum(sides[0], 0), xp.maximum(sides[1], 0)
            sides[2:] = xp.minimum(sides[2], width - 1), xp.minimum(sides[3], height - 1)
        objectness = sigmoid(ctx, cells[:, :, 4])[..., None]
        scores = sigmoid(ctx, cells[:, :, 5:].transpose(0, 1, 3, 4, 2)) * objectness
        return tuple(
            xp.where(objectness < self.conf_thresh, 0, each).reshape(x.shape[0], -1, each.shape[-1])
            for each in (xp.stack(sides, -1), scores)
        )


class YoloLoss(YoloHead, type="yolov3_loss", inputs="X GTBox GTLabel GTScore?", outputs="Loss"):
    """True boxes are (x, y, width, height), as shares of the image. Empty ones are padding."""

    anchor_mask: Sequence[int] = ()
    ignore_thresh: float = 0.7
    use_label_smooth: bool = True
    scratch_outputs = "ObjectnessMask", "GTMatchMask"

    def infer(self, x: Spec, boxes: Spec, labels: Spec, scores: Spec | None) -> Spec:
        self.check(x, len(self.anchor_mask))
        require_boxes(boxes, "gt_box", 3)
        require_integers(labels, "gt_label")
        same_dtype(x, boxes, scores or x)
        if not all(agree(each.shape, boxes.shape[:2]) for each in (labels, scores or labels)):
            raise ValueError(f"gt_label and gt_score must have shape {list(boxes.shape[:2])}")
        if not all(0 <= anchor < len(self.anchors) // 2 for anchor in self.anchor_mask):
            raise ValueError(f"anchor_mask must choose among {len(self.anchors) // 2} anchors")
        return Spec(x.shape[:1], x.dtype)

    def compute(self, ctx: Context, x: Array, boxes: Array, labels: Array, scores: Array) -> Array:
        xp, cells = ctx.xp, self.by_anchor(x)
        real = (boxes[..., 2] >= 1e-6) & (boxes[..., 3] >= 1e-6)
        scores = xp.ones(real.shape, x.dtype) if scores is None else scores
        slots, matched, targets = self._match(ctx, cells, boxes, real, labels)

        # Of true boxes in one slot, the last sets its objectness and, in Paddle, its gradient.
        count = cells.size // cells.shape[2]
        last = last_writers(xp, count + 1, xp.where(matched, slots, count).reshape(-1))[:count]
        wins = last.take(slots) == xp.arange(slots.size).reshape(slots.shape)
        found = take_or(xp, scores.reshape(-1), last).reshape(cells[:, :, 4].shape)
        ignored = self._is_close(ctx, cells, boxes, real) & (last < 0).reshape(found.shape)
        present = found > 1e-5
        emphasis = xp.where(present, found, xp.logical_not(ignored).astype(x.dtype))
        loss = ((softplus(ctx, cells[:, :, 4]) - cells[:, :, 4] * present) * emphasis).sum(
            (1, 2, 3)
        )

        area, channels = x.shape[2] * x.shape[3], xp.arange(cells.shape[2])
        places = (slots // area * (area * cells.shape[2]) + slots % area)[
            ..., None
        ] + channels * area
        picked, is_size = x.reshape(-1).take(places), (channels == 2) | (channels == 3)
        smallness = (2 - boxes[..., 2] * boxes[..., 3])[..., None]
        weights = xp.where(channels < 4, smallness, (channels > 4).astype(x.dtype))
        weights = weights * (scores * matched)[..., None]
        errors = xp.where(
            is_size, xp.abs(picked - targets), softplus(ctx, picked) - picked * targets
        )
        slopes = xp.where(is_size, xp.sign(picked - targets), sigmoid(ctx, picked) - targets)
        ctx.saved = places, slopes * weights * wins[..., None], present, emphasis
        return loss + (errors * weights).sum((1, 2))

    def _is_close(self, ctx: Context, cells: Array, boxes: Array, real: Array) -> Array:
        """Which predictions overlap a true box too much to count as background."""
        predicted = self.decode(ctx, cells, self.anchor_sizes(ctx, cells, list(self.anchor_mask)))
        half = boxes[..., 2:] * real[..., None] / 2
        true = ctx.xp.concatenate([boxes[..., :2] - half, boxes[..., :2] + half], 2)
        flat = [side.reshape(cells.shape[0], 1, -1) for side in predicted]
        best = overlap(ctx.xp, flat, corners(true[:, :, None])).max(1)
        return (best > self.ignore_thresh).reshape(predicted[0].shape)

    def _match(
        self, ctx: Context, cells: Array, boxes: Array, real: Array, labels: Array
    ) -> tuple[Array, Array, Array]:
        """For each true box: its slot among [images, anchors, rows, columns], whether its best
        anchor is of this head, and what each channel of that slot should be.
        """
        xp, (images, anchors, _, rows, columns) = ctx.xp, cells.shape
        sizes = self.anchor_sizes(ctx, cells)
        own = 0, 0, boxes[..., 2:3], boxes[..., 3:4]
        best = overlap(xp, own, (0, 0, sizes[:, 0], sizes[:, 1])).argmax(2)
        mask = list(self.anchor_mask)
        turns = [mask.index(a) if a in mask else -1 for a in range(len(self.anchors) // 2)]
        anchor = ctx.machine.constant(np.array(turns)).take(best)
        column = xp.clip(xp.floor(boxes[..., 0] * columns), 0, columns - 1)
        row = xp.clip(xp.floor(boxes[..., 1] * rows), 0, rows - 1)
        planes = xp.arange(images)[:, None] * anchors + xp.maximum(anchor, 0)
        slots = (planes * rows + row.astype("int64")) * columns + column.astype("int64")

        doubt = min(1 / self.class_num, 1 / 40) if self.use_label_smooth else 0.0
        is_label = (labels[..., None] == xp.arange(self.class_num)).astype(cells.dtype)
        targets = [
            boxes[..., :2] * rows - xp.stack([column, row], 2),
            xp.log(xp.maximum(boxes[..., 2:], 1e-6) / sizes.take(best, 0)),
            xp.zeros((*real.shape, 1), cells.dtype),
            is_label * (1 - 2 * doubt) + doubt,
        ]
        return slots, real & (anchor >= 0), xp.concatenate(targets, 2)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        places, slopes, present, emphasis = ctx.saved
        cells, dy = self.by_anchor(x), dy.reshape(-1, 1, 1)
        dx = sum_rows(ctx.xp, x.size, places.reshape(-1), (slopes * dy).reshape(-1))
        dx = dx.reshape(cells.shape)
        dx[:, :, 4] = (sigmoid(ctx, cells[:, :, 4]) - present) * emphasis * dy[..., None]
        return dx.reshape(x.shape)

    def grad_slots(self) -> Sequence[int]:
        return (0,)
