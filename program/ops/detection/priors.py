"""Boxes of set shapes around each cell of a feature map. They depend on sizes alone."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, Table, product


class Priors(Op):
    """Subclasses give `count` and `boxes`."""

    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2)
    offset: float = 0.5

    @property
    def count(self) -> int:
        """How many boxes each cell has."""
        raise NotImplementedError

    def boxes(self, rows: int, columns: int, *image: int) -> Table:
        """As [rows, columns, count, 4]."""
        raise NotImplementedError

    def shape_for(self, rows: int, columns: int) -> Shape:
        return rows, columns, self.count, 4

    def infer(self, *images: Spec) -> tuple[Spec, Spec]:
        if any(len(image.shape) != 4 for image in images) or len(self.variances) != 4:
            raise ValueError("needs batches of NCHW images, and four variances")
        spec = Spec(self.shape_for(*images[0].shape[2:]), images[0].dtype)
        return spec, spec

    def compute(self, ctx: Context, *images: Array) -> Array:
        dtype, shape = images[0].dtype, self.shape_for(*images[0].shape[2:])
        sides = [side for image in images for side in image.shape[2:]]
        boxes = ctx.machine.constant(ctx.machine.derive(self._listed, dtype.name, *sides))
        variances = ctx.machine.constant(np.array(self.variances, dtype))
        return boxes.reshape(shape), ctx.xp.broadcast_to(variances, shape)

    def _listed(self, dtype: str, *sides: int) -> Table:
        return self.boxes(*sides).reshape(-1, 4).astype(dtype)


def _around(xs: Table, ys: Table, shapes: Sequence[Sequence[float]]) -> Table:
    """Boxes at each point of a grid, from their (width, height) and any (x, y) offset."""
    halves = (np.array(shapes)[:, :2] / 2).astype(xs.dtype)
    shifts = np.array([shape[2:] or (0, 0) for shape in shapes], xs.dtype)
    centres = np.stack(np.meshgrid(xs, ys), -1)[:, :, None] + shifts
    return np.concatenate([centres - halves, centres + halves], -1)


class ImagePriors(Priors, inputs="Input Image", outputs="Boxes Variances"):
    """As shares of the image. Subclasses give `shapes`."""

    clip: bool = True
    step_w: float = 0.0
    step_h: float = 0.0

    def shapes(self, step: int) -> list[tuple[float, ...]]:
        raise NotImplementedError

    @property
    def count(self) -> int:
        return len(self.shapes(1))

    def boxes(self, rows: int, columns: int, *image: int) -> Table:
        height, width = image
        given = self.step_w and self.step_h
        across, down = (self.step_w, self.step_h) if given else (width / columns, height / rows)
        # Rounded as in Paddle, since rounding decides which of equal priors a box is matched to.
        xs, ys = (
            (np.arange(count, dtype="float32") + self.offset) * step
            for count, step in ((columns, across), (rows, down))
        )
        boxes = _around(xs, ys, self.shapes(int((across + down) / 2)))
        boxes /= np.array([width, height] * 2, "float32")
        return boxes.clip(0, 1) if self.clip else boxes


class PriorBox(ImagePriors, type="prior_box"):
    min_sizes: Sequence[float] = ()
    max_sizes: Sequence[float] = ()
    aspect_ratios: Sequence[float] = ()
    flip: bool = True
    min_max_aspect_ratios_order: bool = False

    def shapes(self, step: int) -> list[tuple[float, ...]]:
        if not self.min_sizes or len(self.max_sizes) not in (0, len(self.min_sizes)):
            raise ValueError("needs min_sizes, and either no max_sizes or one for each")
        ratios = [np.float32(1)]
        for ratio in np.array(self.aspect_ratios, "float32"):
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        shapes: list[tuple[float, ...]] = []
        for least, most in itertools.zip_longest(
            *(np.array(sizes, "float32") for sizes in (self.min_sizes, self.max_sizes))
        ):
            own = [(float(least) * root, float(least) / root) for root in map(math.sqrt, ratios)]
            if most is not None:
                side = math.sqrt(least * most)
                own.insert(1 if self.min_max_aspect_ratios_order else len(own), (side, side))
            shapes += own
        return shapes


class DensityPriorBox(ImagePriors, type="density_prior_box"):
    """Each shape is repeated on a grid of its density within the cell."""

    densities: Sequence[int] = ()
    fixed_sizes: Sequence[float] = ()
    fixed_ratios: Sequence[float] = ()
    flatten_to_2d: bool = False

    def shape_for(self, rows: int, columns: int) -> Shape:
        shape = super().shape_for(rows, columns)
        return (product(shape[:3]), 4) if self.flatten_to_2d else shape

    def shapes(self, step: int) -> list[tuple[float, ...]]:
        if len(self.densities) != len(self.fixed_sizes):
            raise ValueError("needs one density for each of fixed_sizes")
        return [
            (size * math.sqrt(ratio), size / math.sqrt(ratio), x, y)
            for size, density in zip(self.fixed_sizes, self.densities, strict=True)
            for ratio in self.fixed_ratios
            for y, x in itertools.product(
                (np.arange(density) + 0.5) * (step // density) - step / 2, repeat=2
            )
        ]

    def boxes(self, rows: int, columns: int, *image: int) -> Table:
        return (
            super()
            .boxes(rows, columns, *image)
            .clip([0, 0, -np.inf, -np.inf], [np.inf] * 2 + [1, 1])
        )


class AnchorGenerator(Priors, type="anchor_generator", inputs="Input", outputs="Anchors Variances"):
    """In pixels."""

    anchor_sizes: Sequence[float] = ()
    aspect_ratios: Sequence[float] = ()
    stride: Sequence[float] = (16.0, 16.0)

    @property
    def count(self) -> int:
        return len(self.anchor_sizes) * len(self.aspect_ratios)

    def boxes(self, rows: int, columns: int, *image: int) -> Table:
        (across, down), shapes = self.stride, []
        for ratio, size in itertools.product(self.aspect_ratios, self.anchor_sizes):
            width = math.floor(math.sqrt(across * down / ratio) + 0.5)
            height = math.floor(width * ratio + 0.5)
            shapes.append((size / across * width - 1, size / down * height - 1))
        xs = np.arange(columns) * across + self.offset * (across - 1)
        return _around(xs, np.arange(rows) * down + self.offset * (down - 1), shapes)
