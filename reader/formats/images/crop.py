"""The random resized crop that image classifiers are trained with."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ATTEMPTS = 10


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, image: NDArray[np.uint8], reduction: int = 1) -> NDArray[np.uint8]:
        """This part of an image that was decoded at 1/`reduction` of its size."""
        bottom, right = (
            -(-(self.top + self.height) // reduction),
            -(-(self.left + self.width) // reduction),
        )
        return image[self.top // reduction : bottom, self.left // reduction : right]


@dataclass(frozen=True)
class RandomCrop:
    rng: np.random.Generator
    scale: tuple[float, float]  # the least and most of the image's area
    ratio: tuple[float, float]  # of width to height

    def __post_init__(self) -> None:
        if not isinstance(self.rng, np.random.Generator):
            raise TypeError(
                f"random_crop must be a NumPy Generator, such as random_map's, not {self.rng!r}."
            )
        for name, bounds, most in ("scale", self.scale, 1), ("ratio", self.ratio, 1e9):
            if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] <= most:
                limit = " and at most 1" if name == "scale" else ""
                raise ValueError(f"{name} must be (least, most), above 0{limit}, not {bounds!r}.")

    def draw(self, height: int, width: int) -> Box:
        """If no draw fits in the image, its largest centred part of an allowed ratio."""
        (least, most), (narrowest, widest) = self.scale, self.ratio
        for share, shape, down, across in self.rng.random((_ATTEMPTS, 4)).tolist():
            area = height * width * (least + (most - least) * share)
            ratio = narrowest * (widest / narrowest) ** shape
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = down * (height - rows + 1), across * (width - columns + 1)
                return Box(int(top), int(left), rows, columns)
        rows = min(height, max(round(width / narrowest), 1))
        columns = min(width, max(round(height * widest), 1))
        return Box((height - rows) // 2, (width - columns) // 2, rows, columns)
