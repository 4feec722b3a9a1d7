"""Non-maximum suppression."""

import itertools
from typing import Any

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, Table
from feedline.program.ops.detection.boxes import corners, overlap, require_boxes
from feedline.program.ops.spans import NO_LOD, offsets_of

_BLOCK = 128  # boxes whose overlaps with the rest are worked out at once


class MulticlassNms(Op, type="multiclass_nms", inputs="BBoxes Scores"):
    """Rows of (class, score, box), with a sequence for each image.

    Takes boxes [images, M, 4] and scores [images, classes, M], or else sequences of boxes
    [M, classes, 4] and scores [M, classes].
    """

    background_label: int = 0
    score_threshold: float = 0.0
    nms_top_k: int = -1
    nms_threshold: float = 0.3
    nms_eta: float = 1.0
    keep_top_k: int = -1
    normalized: bool = True
    needs_host = "its number of rows depends on values"

    def infer(self, boxes: Spec, scores: Spec) -> Any:
        require_boxes(boxes, "bboxes", 3)
        if len(scores.shape) not in (2, 3) or len({boxes.shape[1], scores.shape[-1]} - {-1}) > 1:
            raise ValueError(f"scores {list(scores.shape)} do not fit boxes {list(boxes.shape)}")
        return Spec((-1, 6), boxes.dtype, 1)

    def compute(self, ctx: Context, boxes: Array, scores: Array) -> Any:
        rows, _ = self.detect(ctx, boxes, scores)
        if len(rows):
            return ctx.machine.constant(rows)
        ctx.out_lod = (np.array([0, 1]),)  # Paddle's way to say that nothing was found
        return ctx.machine.constant(np.full((1, 1), -1, rows.dtype))

    def detect(self, ctx: Context, boxes: Array, scores: Array) -> tuple[Table, Table]:
        """The rows, and the number of each one's box in the whole batch."""
        boxes, scores = ctx.machine.read(boxes), ctx.machine.read(scores)
        numbers = np.arange(boxes.size // 4).reshape(boxes.shape[:2])
        if scores.ndim == 3:
            pairs = zip(scores, numbers, strict=True)
            images = [(s, np.broadcast_to(n, s.shape)) for s, n in pairs]
        elif ctx.lods[0]:
            spans = itertools.pairwise(ctx.lods[0][-1])
            images = [(scores[a:b].T, numbers[a:b].T) for a, b in spans]
        else:
            raise ValueError(f"with scores of two sizes, the boxes need a LoD. {NO_LOD}")
        listed, rows, chosen = boxes.reshape(-1, 4), [], []
        for own_scores, own_numbers in images:
            labels, places = self._choose(listed, own_scores, own_numbers, scores.ndim == 2)
            chosen.append(own_numbers[labels, places])
            rows.append(np.column_stack([labels, own_scores[labels, places], listed[chosen[-1]]]))
        ctx.out_lod = (offsets_of(list(map(len, rows))),)
        return np.concatenate(rows, dtype=boxes.dtype), np.concatenate(chosen)

    def _choose(self, boxes: Table, scores: Table, numbers: Table, by_place: bool) -> Table:
        """The classes and places of what one image keeps, by class and then by falling score."""
        found = [np.zeros((2, 0), int)]
        for label, own in enumerate(scores):
            (places,) = np.nonzero(own > self.score_threshold)
            if label != self.background_label and len(places):
                places = _first(places[np.argsort(-own[places], kind="stable")], self.nms_top_k)
                places = places[self._survivors(boxes[numbers[label, places]])]
                found.append(np.stack([np.full_like(places, label), places]))
        kept = np.concatenate(found, 1)
        kept = kept[:, np.sort(_first(np.argsort(-scores[*kept], kind="stable"), self.keep_top_k))]
        return kept[:, np.lexsort(kept[::-1])] if by_place else kept

    def _survivors(self, boxes: Table) -> list[int]:
        """Of boxes by falling score, those that overlap no earlier survivor by too much."""
        kept: list[int] = []
        limit, worst = np.float32(self.nms_threshold), np.zeros(len(boxes), boxes.dtype)
        sides = np.ascontiguousarray(boxes.T)
        for start in range(0, len(boxes), _BLOCK):
            block, rest = corners(boxes[start : start + _BLOCK, None]), worst[start:]
            others = list(sides[:, start:])
            overlaps = overlap(np, block, others, int(not self.normalized))
            if not self.normalized:  # a last pixel counts only once the boxes meet
                for low, high in ((0, 2), (1, 3)):
                    overlaps *= (block[low] <= others[high]) & (others[low] <= block[high])
            for turn, row in enumerate(overlaps):
                if rest[turn] <= limit:
                    kept.append(start + turn)
                    if len(kept) == self.keep_top_k:
                        return kept
                    np.maximum(rest, row, out=rest)
                    if self.nms_eta < 1 and limit > 0.5:
                        limit *= self.nms_eta
        return kept


def _first(values: Table, count: int) -> Table:
    return values if count < 0 else values[:count]


class MulticlassNmsWithIndex(MulticlassNms, type="multiclass_nms2", outputs="Out Index"):
    def infer(self, boxes: Spec, scores: Spec) -> Any:
        return super().infer(boxes, scores), Spec((-1, 1), np.dtype("int32"), 1)

    def compute(self, ctx: Context, boxes: Array, scores: Array) -> Any:
        rows, numbers = self.detect(ctx, boxes, scores)
        return ctx.machine.constant(rows), ctx.machine.constant(numbers[:, None].astype("int32"))
