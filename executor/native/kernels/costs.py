"""Rough counts of cycles, by which one way of convolving is chosen over another."""

import numpy as np

from feedline.executor.native.kernels.grid import ceil
from feedline.executor.native.kernels.images import Images
from feedline.executor.native.kernels.winograd.patches import MAX_CHANNELS, patch_count, side_for
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import View
from feedline.executor.tape.sizes import example
from feedline.program.ops.image.lowering import Convolving

_TRANSFORM = 4  # one vector at one point of a patch
_FETCH = 0.8  # one weight from main memory
_PREPARE = 2  # one weight, or one point of a transformed filter
_ADD_TO_MEMORY = 6  # in steps of the depth
_WORTH_COMPILING, _MIN_CHANNELS = 100_000, 8


def suits_winograd(target: Target, y: View, w: View, work: Convolving, lasts: bool) -> bool:
    """Whether it applies and is clearly quicker. Filters that `last` are prepared only once."""
    filters, channels, window, _ = w.shape
    slides = [(slide.window, slide.stride, slide.dilation) for slide in (work.rows, work.columns)]
    if not (
        all(isinstance(size, int) for size in w.shape)
        and w.dtype == np.float32
        and work.groups == 1
        and window in (3, 5)
        and slides == [(window, 1, 1)] * 2
        and _MIN_CHANNELS <= min(filters, channels) <= max(filters, channels) <= MAX_CHANNELS
    ):
        return False
    lanes, patches = target.lanes(), patch_count(Images(*map(example, Images.of(y))))
    pixel = channels * ceil(filters, lanes) / 2  # for one cell of the window, or one point
    weights = channels * filters * (_FETCH + (0 if lasts else _PREPARE))
    transforms = (ceil(channels, lanes) + ceil(filters, lanes)) * _TRANSFORM
    ours = side_for(window) ** 2 * (patches * (pixel + transforms) + weights)
    direct = window**2 * (_pixels(y) * pixel + weights)
    return bool(direct > max(1.1 * ours, _WORTH_COMPILING))


def suits_gathering(target: Target, dx: View, dy: View, w: View, work: Convolving) -> bool:
    """Whether an input's gradient is quicker as a convolution than as sums into the windows."""
    lanes, (filters, channels, _, width) = target.lanes(w.dtype), map(example, w.shape)
    depth, vectors = filters // work.groups, width * ceil(channels, lanes)
    run = ceil(width * channels, lanes) if work.groups == work.columns.dilation == 1 else vectors
    return bool(_pixels(dx) * depth * vectors < _pixels(dy) * (depth + _ADD_TO_MEMORY) * run)


def _pixels(images: View) -> int:
    return example(images.shape[0] * images.shape[2] * images.shape[3])
