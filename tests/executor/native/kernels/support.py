import numpy as np

from feedline.executor.native.launch import Launch
from feedline.executor.native.llvm.compiler import assembly
from feedline.executor.native.llvm.target import AVX2, emulated
from feedline.executor.tape.recorder import Recorder
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import check_replay


def draw(*shape, dtype=np.float32):
    """Eighths, so that sums are exact in any order and maxima tie."""
    return (np.random.default_rng(shape).integers(-8, 9, shape) / 8).astype(dtype)


def check(kernel, *arrays, others=(), target=None, tolerance=1e-6):
    """Compare with eager, also on `others`: more lists of shapes for the same recording.

    Returns the launches that are not fused loops.
    """
    device = NativeHost(target)
    recorder = Recorder(device)
    leaves = []
    for array, *shapes in zip(arrays, *others, strict=True):
        varying = {a for shape in shapes for a, n in enumerate(shape) if n != array.shape[a]}
        leaves.append(recorder.input(array.copy(), varying))
    recording = recorder.finish(list(kernel(recorder, *leaves)))
    drawn = ([draw(*shape, dtype=arrays[0].dtype) for shape in shapes] for shapes in others)
    for each in (arrays, *drawn):
        check_replay(recording, device, kernel, *each, tolerance=tolerance)
    return [step for step in device.steps if isinstance(step, Launch) and step.name[0] != "_"]


def names(launches):
    return {launch.name for launch in launches}


def skips_zeros(launch):
    return "cttz" in launch.source(emulated(AVX2))


def check_compiles(launches, target):
    """For the target itself, and not as this machine emulates it."""
    register = {"AVX-512": "zmm", "AVX2": "ymm", "NEON": ".4s"}[target.name]
    assert register in "".join(assembly(launch.source(target), target) for launch in launches)
