"""What is compared: each row's contenders, the settings that peers may choose from, the targets."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.compare.peers import OURS


@dataclass(frozen=True)
class Contender:
    """A job and who runs it. A setting whose name starts with a capital is set in the environment.

    Tuning starts from the first value of each of `choices`, and ends by trying `together`.
    """

    name: str
    peer: str
    job: str
    needs: tuple[str, ...]  # of "idx", "jpegs", "scale" and "seconds"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    together: Mapping[str, Any] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """One contender's `metric` over another's, or with no other, the metric itself.

    The target is a floor for a rate, and a ceiling for the rest.
    """

    ours: Contender
    theirs: Contender | None
    target: float
    metric: str = "rate"
    bound: bool = False  # `theirs` is what the machine allows, and not a rival


@dataclass(frozen=True)
class Row:
    title: str
    comparisons: tuple[Comparison, ...]

    @property
    def contenders(self) -> list[Contender]:
        sides = (side for each in self.comparisons for side in (each.ours, each.theirs) if side)
        return list({side.name: side for side in sides}.values())


CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
TIMED = ("scale", "seconds")
IDX = ("idx", *TIMED)
JPEGS = ("jpegs", *TIMED)
YES_NO = (True, False)


def fluid_row(name: str, title: str, over_paddle: float, over_torch: float | None = None) -> Row:
    job, arguments = "fluid_workloads.run", {"name": name, "CPU_NUM": 1}
    ours = Contender(OURS, OURS, job, IDX, arguments, launcher=("-m", "feedline", "run"))
    # MKL-DNN crashes a CompiledProgram, and gains most on all cores.
    mkldnn = {"FLAGS_use_mkldnn": 1, "compiled": False, "OMP_NUM_THREADS": CORES}
    choices = {"OMP_NUM_THREADS": (1, CORES), "compiled": YES_NO}
    tuning = {"choices": choices, "together": mkldnn} if over_torch else {}
    paddle = Contender("Paddle 1.8.5", "paddle", job, IDX, arguments, **tuning)
    comparisons = [Comparison(ours, paddle, over_paddle), Comparison(ours, paddle, 1, "peak_mb")]
    if over_torch:
        settings: dict[str, Any] = {"threads": (CORES, 1), "adam": ("fused", "foreach")}
        if name != "mlp":
            settings["channels_last"] = YES_NO
        torch = Contender(
            "torch CPU", "torch", "torch_workloads.run", IDX, {"name": name}, settings
        )
        comparisons.append(Comparison(ours, torch, over_torch))
    if name == "photos":
        copy = Contender("one plain memory copy", OURS, "copying.run", TIMED)
        comparisons.append(Comparison(ours, copy, 0.85, bound=True))
    return Row(title, tuple(comparisons))


def shuffled_rows() -> Row:
    def reader(name: str, peer: str, gather: bool, **choices: tuple[Any, ...]) -> Contender:
        name += ", gathering batches" if gather else ", row by row"
        return Contender(name, peer, f"rows.with_{peer}", IDX, {"gather": gather}, choices)

    ours = Contender(OURS, OURS, "rows.with_feedline", IDX)
    grain = {"gather": YES_NO, "threads": (0, CORES)}
    rivals = [
        reader("torch DataLoader", "torch", False),
        reader("torch DataLoader", "torch", True, threads=(1, CORES), workers=(0, CORES)),
        reader("tf.data", "tensorflow", False),
        reader("tf.data", "tensorflow", True, autotune=YES_NO),
        Contender("Grain", "grain", "rows.with_grain", IDX, choices=grain),
        Contender("BatchFlow", "batchflow", "rows.with_batchflow", IDX, {"components": True}),
        Contender(
            "BatchFlow, indices only",
            "batchflow",
            "rows.with_batchflow",
            IDX,
            {"components": False},
        ),
    ]
    gather = Contender("a bare NumPy gather", OURS, "rows.with_numpy", IDX)
    comparisons = [Comparison(ours, rival, 4) for rival in rivals]
    return Row("shuffled in-memory rows", (*comparisons, Comparison(ours, gather, 0.5, bound=True)))


def jpeg_row() -> Row:
    def reader(name: str, peer: str, **choices: tuple[Any, ...]) -> Contender:
        return Contender(name, peer, f"jpegs.with_{peer}", JPEGS, choices=choices)

    job = "jpegs.with_feedline"
    own = Contender("feedline, decode_image", OURS, job, JPEGS, {"own_decoder": True})
    same = Contender("feedline, same decoder", OURS, job, JPEGS, {"own_decoder": False})
    tensorflow = reader(
        "tf.data",
        "tensorflow",
        calls=("AUTOTUNE", 2 * CORES),
        dtype=("uint8", "float32"),
        ordered=YES_NO,
    )
    torch = reader("torch DataLoader, same decoder", "torch", workers=(CORES, 2 * CORES))
    spdl = reader("SPDL, same decoder", "spdl", threads=(CORES, 2 * CORES), per_batch=YES_NO)
    return Row(
        "JPEG folder to 224x224",
        (Comparison(own, tensorflow, 1.1), Comparison(same, torch, 1), Comparison(same, spdl, 1)),
    )


def python_map_row() -> Row:
    job = "python_map.with_feedline"
    two = Contender(OURS, OURS, job, TIMED, {"processes": 2})
    one = Contender("feedline on one process", OURS, job, TIMED, {"processes": 1})
    choices = {"prefetch_factor": (2, 8)}
    torch = Contender("torch DataLoader", "torch", "python_map.with_torch", TIMED, choices=choices)
    return Row(
        "pure-Python map, 2 processes", (Comparison(two, one, 1.7), Comparison(two, torch, 1))
    )


def tenfold_row(title: str, job: str, count: int, unit: str, **targets: float) -> Row:
    large, small = (
        Contender(f"{size:,} {unit}", OURS, job, ("scale",), {"count": size})
        for size in (10 * count, count)
    )
    return Row(title, tuple(Comparison(large, small, most, name) for name, most in targets.items()))


def import_row() -> Row:
    bare, fluid = "import feedline", "from feedline import fluid"
    # Names load on first use, so the last of these is what a training script pays.
    used = "fluid.layers.py_reader, fluid.layers.fc, fluid.optimizer.Adam, fluid.Executor"
    statements = {bare: bare, fluid: fluid, "fluid with its main names": f"{fluid}; {used}"}
    importers = [
        Contender(name, OURS, "importing.run", (), {"statement": statement})
        for name, statement in statements.items()
    ]
    comparisons = tuple(Comparison(each, None, 100, "milliseconds") for each in importers)
    return Row("after NumPy's import", comparisons)


ROWS = {
    "softmax": fluid_row("softmax", "softmax, batch 5", 10),
    "mlp": fluid_row("mlp", "mlp", 2.5, over_torch=1.5),
    "lenet": fluid_row("lenet", "lenet", 3.5, over_torch=1.3),
    "resnet": fluid_row("resnet", "resnet", 4, over_torch=1),
    "photos": fluid_row("photos", "photos, 38 MB batches", 1.8),
    "rows": shuffled_rows(),
    "jpeg": jpeg_row(),
    "map": python_map_row(),
    # "Linear" and "flat" are given a tenth to spare.
    "stream": tenfold_row(
        "streaming pipeline", "growth.stream", 25600, "samples", seconds=11, peak_mb=1.1
    ),
    "shapes": tenfold_row(
        "a new shape every batch", "growth.new_shapes", 50, "shapes", peak_mb=1.1
    ),
    "import": import_row(),
}
