"""Mean average precision."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, Table
from feedline.program.ops.detection.boxes import corners, overlap
from feedline.program.ops.spans import NO_LOD, offsets_of


class DetectionMap(
    Op,
    type="detection_map",
    inputs="DetectRes Label HasState? PosCount? TruePos? FalsePos?",
    outputs="MAP AccumPosCount AccumTruePos AccumFalsePos",
):
    """Labels are rows of (class, box) or (class, is difficult, box).

    The state is each class's number of true boxes, and a sequence for each class of (score, is a
    hit) and of (score, is a miss). It is added to unless HasState is 0.
    """

    class_num: int = 1
    background_label: int = 0
    overlap_threshold: float = 0.5
    evaluate_difficult: bool = True
    ap_type: str = "integral"
    needs_host = "it matches one box after another"

    def infer(self, detections: Spec, labels: Spec, *state: Spec | None) -> tuple[Spec, ...]:
        if self.ap_type not in ("integral", "11point"):
            raise ValueError(f"ap_version must be 'integral' or '11point', not {self.ap_type!r}")
        if detections.shape[1:] not in ((6,), (-1,)) or labels.shape[1:] not in ((5,), (6,)):
            raise ValueError(
                f"needs detections [M, 6] and labels [N, 5] or [N, 6], not "
                f"{list(detections.shape)} and {list(labels.shape)}"
            )
        scored = Spec((-1, 2), detections.dtype, 1)
        counts = Spec((self.class_num, 1), np.dtype("int32"))
        return Spec((1,), detections.dtype), counts, scored, scored

    def compute(self, ctx: Context, detections: Array, labels: Array, *state: Array) -> Any:
        read, (has_state, old_counts, old_hits, _) = ctx.machine.read, state
        found, true = read(detections), read(labels)
        if not (ctx.lods[0] and ctx.lods[1]):
            raise ValueError(f"detections and labels need a sequence for each image. {NO_LOD}")
        if true.shape[1] == 5 or self.evaluate_difficult:
            true = np.column_stack([true[:, 0], np.zeros_like(true[:, 0]), true[:, -4:]])
        if not ((true[:, 0] >= 0) & (true[:, 0] < self.class_num)).all():
            raise ValueError(f"the labels must be from 0 to {self.class_num - 1}")
        counts = np.bincount(true[true[:, 1] == 0, 0].astype(int), minlength=self.class_num)
        scored: list[list[Any]] = [[] for _ in range(self.class_num)]
        if has_state is not None and read(has_state).item():
            counts += read(old_counts).ravel()
            scored = [list(each) for each in _sequences(read(old_hits), ctx.lods[4][-1])]
        if found.shape[1] == 6:  # NMS gives one -1 when it finds nothing
            pairs = _sequences(found, ctx.lods[0][-1]), _sequences(true, ctx.lods[1][-1])
            for image in zip(*pairs, strict=True):
                for label, score, hit in self._judge(*image):
                    scored[label].append((score, hit))
        tables = [np.array(each, found.dtype).reshape(-1, 2) for each in scored]
        areas = [self._area(table, n) for table, n in zip(tables, counts, strict=True) if n]
        hits, offsets = np.concatenate(tables), offsets_of(list(map(len, tables)))
        misses = np.column_stack([hits[:, 0], 1 - hits[:, 1]])
        ctx.out_lod = {"AccumTruePos": (offsets,), "AccumFalsePos": (offsets,)}
        mean = np.array([sum(areas) / max(len(areas), 1)], found.dtype)
        return tuple(
            map(ctx.machine.constant, (mean, counts[:, None].astype("int32"), hits, misses))
        )

    def _judge(self, found: Table, true: Table) -> Iterator[tuple[int, float, bool]]:
        """Whether each detection in an image is the first of a true box, or else a miss."""
        found = found[np.argsort(-found[:, 1], kind="stable")]
        overlaps = overlap(np, corners(found[:, None, 2:].clip(0, 1)), corners(true[:, 2:]))
        overlaps, taken = overlaps * (found[:, :1] == true[:, 0]), set()
        for (label, score), row in zip(found[:, :2].tolist(), overlaps, strict=True):
            if not 0 <= label < self.class_num:
                raise ValueError(
                    f"a detection is of class {label:g}, but class_num is {self.class_num}"
                )
            if row.max(initial=0) <= self.overlap_threshold:
                yield int(label), score, False
            elif not true[best := row.argmax(), 1]:
                yield int(label), score, best not in taken
                taken.add(best)

    def _area(self, scored: Table, count: int) -> float:
        hits = scored[np.argsort(-scored[:, 0], kind="stable"), 1]
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        if self.ap_type == "integral":
            return float((precision * hits).sum() / count)
        recall = (hits.cumsum() / np.float32(count)).astype(float)
        return float(np.mean([precision[recall >= k / 10].max(initial=0) for k in range(11)]))


def _sequences(rows: Table, offsets: Table) -> list[Table]:
    return [rows[start:end] for start, end in itertools.pairwise(offsets)]
