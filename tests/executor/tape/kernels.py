"""Random array programs that alias and overwrite freely, to run eagerly and from a tape."""

import random

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.plan.eager import Eager
from feedline.executor.tape.recorder import Recorder
from feedline.executor.tape.tables import HostTable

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


def _half(a, axis, upper):
    size = a.shape[axis] // 2
    return (slice(None),) * axis + (slice(size * upper, size * upper + size),)


def _assign_half(xp, a, b, axis):
    a[_half(a, axis, 0)] = b[_half(a, axis, 1)] * 0.5


def _assign_and_reuse(xp, a, b, axis):
    part = xp.tanh(b[_half(a, axis, 0)])
    a[_half(a, axis, 1)] = part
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


def record(device, kernel, *hosts, varying=()):
    """A recording of `kernel(machine, *arrays)`."""
    with device.active():
        recorder = Recorder(device)
        leaves = [recorder.input(leaf, varying) for leaf in on(device, hosts)]
        return recorder.finish(list(kernel(recorder, *leaves)))


def on(device, hosts):
    return [device.upload(host) if isinstance(host, np.ndarray) else host for host in hosts]


def check_replay(recording, device, kernel, *hosts, tolerance=1e-9):
    """Compare with NumPy both the results and what was done to the arguments."""
    with device.active():
        leaves = on(device, hosts)
        results = recording.run(leaves)
    assert results is not None, "a guard failed"
    expected = [host.array if isinstance(host, HostTable) else host for host in on(HOST, hosts)]
    with np.errstate(all="ignore"):
        expected += kernel(Eager(HOST), *expected)
    for number, (found, wanted) in enumerate(zip(leaves + results, expected, strict=True)):
        if isinstance(found, HostTable):
            found = found.array
        elif hasattr(found, "shape"):
            found = device.download(found)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, True, number, strict=True)


def check_against_numpy(kernel, device):
    """Replay on fresh inputs of other sizes, which also shows that nothing stale is relied on."""
    rng = np.random.default_rng(0)

    def on_machine(machine, *arrays):
        return kernel(machine.xp, *arrays)

    recording = record(device, on_machine, *np.zeros((3, *SHAPE)), varying=(0, 2))
    for shape in (SHAPE, (10, 4, 14), (4, 4, 8)):
        check_replay(recording, device, on_machine, *rng.normal(size=(3, *shape)))
