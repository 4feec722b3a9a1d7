"""Random array programs that alias and overwrite freely, to run eagerly and from a tape."""

import random

import numpy as np

from feedline.executor.tape.recorder import Recorder
from feedline.executor.tape.simplify import simplify

SHAPE = (6, 4, 12)


def random_kernel(seed, steps=14):
    def kernel(xp, x, y, state):
        choose = random.Random(seed)
        pool = [x * 1, y + 1, state]
        for _ in range(steps):
            a, b = choose.choice(pool), choose.choice([*pool, x])
            made = choose.choice(MOVES)(xp, a, b, choose.randrange(3))
            if made is not None:
                pool.append(made)
        return pool[-1], pool[len(pool) // 2]

    return kernel


def _half(axis, upper):
    size = SHAPE[axis] // 2
    return (slice(None),) * axis + (slice(size * upper, size * upper + size),)


def _assign_half(xp, a, b, axis):
    a[_half(axis, 0)] = b[_half(axis, 1)] * 0.5


def _assign_and_reuse(xp, a, b, axis):
    part = xp.tanh(b[_half(axis, 0)])
    a[_half(axis, 1)] = part
    return xp.concatenate([part, part * 2], axis)


def _add_shifted(xp, a, b, axis):
    a[1:] += b[:-1]


def _scale(xp, a, b, axis):
    a *= 0.5


def _snapshot_then_change(xp, a, b, axis):
    before = xp.empty_like(a)
    before[...] = a
    a -= 1
    return before


def _other_layout(xp, a, b, axis):
    return xp.ascontiguousarray(a.swapaxes(0, axis)).swapaxes(0, axis)


MOVES = [
    lambda xp, a, b, axis: a + b,
    lambda xp, a, b, axis: xp.maximum(a, 0) * (b > 0.123),
    lambda xp, a, b, axis: a - b.mean(axis, keepdims=True),
    lambda xp, a, b, axis: xp.tanh(a - (a * b).sum((0, 2), keepdims=True) / 72),
    lambda xp, a, b, axis: a - b.max(axis, keepdims=True),
    lambda xp, a, b, axis: xp.tanh(a @ b.swapaxes(1, 2) @ a / 48),
    lambda xp, a, b, axis: xp.where(a > 0.123, a, b),
    lambda xp, a, b, axis: xp.flip(a, axis),
    lambda xp, a, b, axis: xp.cumsum(a, axis) / 8,
    lambda xp, a, b, axis: a.copy(),
    _assign_half,
    _assign_and_reuse,
    _add_shifted,
    _scale,
    _snapshot_then_change,
    _other_layout,
]


def check_against_numpy(kernel, device, link=None):
    """Replay on fresh inputs twice, which also shows that nothing stale is relied on."""
    rng = np.random.default_rng(0)
    with device.active():
        recorder = Recorder(device)
        arrays = [device.upload(np.zeros(SHAPE)) for _ in range(5)]
        x, y, state, *outputs = map(recorder.existing, arrays)
        for output, result in zip(outputs, kernel(recorder.xp, x, y, state), strict=True):
            output[...] = result
        replay = (link or device.link)(simplify(recorder.instructions))
        for _ in range(2):
            given = rng.normal(size=(3, *SHAPE))
            for array, values in zip(arrays, given, strict=False):
                array[...] = device.upload(values)
            replay()
            wanted = [*given, *kernel(np, *given)]
            for array, values in zip(arrays, wanted, strict=True):
                np.testing.assert_allclose(device.download(array), values, atol=1e-9)
