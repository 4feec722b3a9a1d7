"""Pooling of regions of images to one size."""

from collections.abc import Iterator, Sequence

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, Table, require_floats
from feedline.program.ops.detection.boxes import require_boxes
from feedline.program.ops.image.adaptive import largest, spans, window_cells
from feedline.program.ops.spans import NO_LOD, Offsets
from feedline.program.ops.sparse import sum_rows


class RegionPooling(Op, inputs="X ROIs RoisLod?"):
    """The regions' LoD, or else RoisLod as offsets, says which image each is of."""

    pooled_height: int = 1
    pooled_width: int = 1
    spatial_scale: float = 1.0
    needs_host = "its windows depend on values"

    def infer(self, x: Spec, regions: Spec, offsets: Spec | None) -> Spec:
        require_floats(x)
        require_boxes(regions, "rois", 2)
        if len(x.shape) != 4:
            raise ValueError(f"the input must be a batch of images, not {list(x.shape)}")
        return Spec((regions.shape[0], x.shape[1], self.pooled_height, self.pooled_width), x.dtype)

    def scaled(
        self, ctx: Context, x: Array, regions: Array, offsets: Array
    ) -> Iterator[tuple[int, Table]]:
        """Each region's image, and its corners on that image."""
        if offsets is None and not ctx.lods[1]:
            raise ValueError(f"rois needs a sequence for each image. {NO_LOD}")
        owners = Offsets(ctx.lods[1][-1] if offsets is None else ctx.machine.read(offsets).ravel())
        if (owners.count, owners.rows) != (len(x), len(regions)):
            raise ValueError(
                f"there are {len(x)} images and {len(regions)} regions, but the LoD is of "
                f"{owners.count} and {owners.rows}"
            )
        ctx.out_lod, boxes = (), ctx.machine.read(regions) * self.spatial_scale
        return zip(owners.owners.tolist(), boxes, strict=True)

    def empty(self, ctx: Context, x: Array, count: int) -> Array:
        return ctx.xp.empty((count, x.shape[1], self.pooled_height, self.pooled_width), x.dtype)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class RoiAlign(RegionPooling, type="roi_align"):
    """The mean of bilinear samples in each bin, which is a matrix on each side of the region."""

    sampling_ratio: int = -1

    def compute(self, ctx: Context, x: Array, regions: Array, offsets: Array) -> Array:
        y, ctx.saved = self.empty(ctx, x, len(regions)), []
        for turn, (image, box) in enumerate(self.scaled(ctx, x, regions, offsets)):
            rows, down = self._weights(ctx, x, x.shape[2], self.pooled_height, *box[1::2])
            columns, across = self._weights(ctx, x, x.shape[3], self.pooled_width, *box[::2])
            y[turn] = down @ (x[image, :, rows, columns] @ across.T)
            ctx.saved.append(((image, slice(None), rows, columns), down, across))
        return y

    def _weights(
        self, ctx: Context, x: Array, size: int, bins: int, start: float, end: float
    ) -> tuple[slice, Array]:
        """The pixels of one axis that are sampled, and each one's weight in each bin."""
        step = max(end - start, 1) / bins
        samples = self.sampling_ratio if self.sampling_ratio > 0 else int(np.ceil(step))
        points = start + (np.arange(bins * samples) + 0.5) * step / samples
        inside, points = (points >= -1) & (points <= size), points.clip(0, size - 1)
        pixels = np.arange(int(points[0]), min(int(points[-1]) + 2, size))
        weights = (1 - abs(points[:, None] - pixels)).clip(0) * inside[:, None]
        weights = weights.reshape(bins, samples, -1).mean(1).astype(x.dtype)
        return slice(int(pixels[0]), int(pixels[-1]) + 1), ctx.machine.constant(weights)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        dx = ctx.xp.zeros(x.shape, x.dtype)
        for turn, (place, down, across) in enumerate(ctx.saved):
            dx[place] += down.T @ dy[turn] @ across
        return dx


class RoiPool(RegionPooling, type="roi_pool"):
    """The largest value in each bin, or zero if the bin is outside the image."""

    scratch_outputs = ("Argmax",)

    def compute(self, ctx: Context, x: Array, regions: Array, offsets: Array) -> Array:
        y, (_, channels, height, width) = self.empty(ctx, x, len(regions)), x.shape
        places, filled = ctx.xp.empty(y.shape, "int64"), np.empty((len(y), 1, *y.shape[2:]), bool)
        planes = x.reshape(len(x), channels, height * width)
        starts = ctx.xp.arange(len(x) * channels).reshape(len(x), channels, 1) * (height * width)
        for turn, (image, box) in enumerate(self.scaled(ctx, x, regions, offsets)):
            box = np.trunc(box + np.copysign(0.5, box)).astype(int)
            rows, tall = _bins(height, self.pooled_height, *box[1::2])
            columns, wide = _bins(width, self.pooled_width, *box[::2])
            cells = ctx.machine.constant(window_cells((height, width), (rows, columns)))
            values, winners = largest(ctx, planes[image], cells)
            y[turn] = values.reshape(y.shape[1:])
            places[turn] = (winners + starts[image]).reshape(y.shape[1:])
            filled[turn] = tall[:, None] & wide
        ctx.saved = places, ctx.machine.constant(filled)
        return ctx.xp.where(ctx.saved[1], y, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        places, filled = ctx.saved
        dx = sum_rows(ctx.xp, x.size, places.reshape(-1), (dy * filled).reshape(-1))
        return dx.reshape(x.shape)


def _bins(size: int, bins: int, first: int, last: int) -> tuple[Table, Table]:
    """The pixels of each bin along one axis, and whether it has any."""
    edges = np.arange(bins + 1, dtype="float32") * np.float32(max(last - first + 1, 1) / bins)
    starts, ends = ((first + e.astype(int)).clip(0, size) for e in (edges[:-1], np.ceil(edges[1:])))
    return spans(starts, ends)[0].clip(0, size - 1), ends > starts
