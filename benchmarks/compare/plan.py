"""What is compared: every row, and the contenders of those that measure input."""

from typing import Any

from benchmarks.compare.contest import (
    CORES,
    IDX,
    JPEGS,
    SHARDS,
    TIMED,
    YES_NO,
    Comparison,
    Contender,
    Row,
)
from benchmarks.compare.models import MODEL_ROWS
from benchmarks.compare.peers import OURS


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
    comparisons = [Comparison(ours, rival) for rival in rivals]
    return Row("shuffled in-memory rows", (*comparisons, Comparison(ours, gather, bound=True)))


def gather_row() -> Row:
    def pair(size: int) -> Comparison:
        arguments = {"batch_size": size}
        ours = Contender(f"{OURS}, batch {size}", OURS, "rows.with_feedline", IDX, arguments)
        bare = Contender(f"a bare gather of {size}", OURS, "rows.with_numpy", IDX, arguments)
        return Comparison(ours, bare, bound=True)

    return Row("in-memory rows by batch size", tuple(map(pair, (8, 96, 1024))))


def parquet_row() -> Row:
    ours = Contender(OURS, OURS, "parquet.with_feedline", SHARDS, choices={"ahead": (2, 0)})
    rivals = (
        Contender(name, "datasets", "parquet.with_datasets", SHARDS, {"arrays": arrays})
        for arrays, name in [
            ("numpy", "Hugging Face streaming"),
            ("arrow", "Hugging Face streaming, text left in Arrow"),
        ]
    )
    return Row("shuffled Parquet rows", tuple(Comparison(ours, rival) for rival in rivals))


def tar_row() -> Row:
    def rival(decoder: str) -> Contender:
        name, job = f"WebDataset with {decoder}", "tars.with_webdataset"
        choices = {"workers": (CORES, 2 * CORES)}
        return Contender(name, "webdataset", job, SHARDS, {"decoder": decoder}, choices)

    ours = Contender(OURS, OURS, "tars.with_feedline", SHARDS)
    comparisons = (Comparison(ours, rival(decoder)) for decoder in ("Pillow", "OpenCV"))
    return Row("tar shards of JPEGs to 224x224", tuple(comparisons))


def packing_row() -> Row:
    ours = Contender(OURS, OURS, "packing.with_feedline", TIMED, choices={"processes": (0, CORES)})
    choices = {"threads": (0, CORES), "processes": (0, CORES)}
    grain = Contender("Grain", "grain", "packing.with_grain", TIMED, choices=choices)
    return Row("tokenised packing", (Comparison(ours, grain),))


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
        (Comparison(own, tensorflow), Comparison(same, torch), Comparison(same, spdl)),
    )


def python_map_row() -> Row:
    job = "python_map.with_feedline"
    two = Contender(OURS, OURS, job, TIMED, {"processes": 2})
    one = Contender("feedline on one process", OURS, job, TIMED, {"processes": 1})
    choices = {"prefetch_factor": (2, 8)}
    torch = Contender("torch DataLoader", "torch", "python_map.with_torch", TIMED, choices=choices)
    return Row("pure-Python map, 2 processes", (Comparison(two, one), Comparison(two, torch)))


def tenfold_row(title: str, job: str, count: int, unit: str, *metrics: str) -> Row:
    large, small = (
        Contender(f"{size:,} {unit}", OURS, job, ("scale",), {"count": size})
        for size in (10 * count, count)
    )
    return Row(title, tuple(Comparison(large, small, metric) for metric in metrics))


def import_row() -> Row:
    bare, fluid = "import feedline", "from feedline import fluid"
    # Names load on first use, so the last of these is what a training script pays.
    used = "fluid.layers.py_reader, fluid.layers.fc, fluid.optimizer.Adam, fluid.Executor"
    statements = {bare: bare, fluid: fluid, "fluid with its main names": f"{fluid}; {used}"}
    importers = [
        Contender(name, OURS, "importing.run", (), {"statement": statement})
        for name, statement in statements.items()
    ]
    comparisons = tuple(Comparison(each, None, "milliseconds") for each in importers)
    return Row("after NumPy's import", comparisons)


ROWS = {
    **MODEL_ROWS,
    "rows": shuffled_rows(),
    "gather": gather_row(),
    "parquet": parquet_row(),
    "packing": packing_row(),
    "jpeg": jpeg_row(),
    "tar": tar_row(),
    "map": python_map_row(),
    "stream": tenfold_row(
        "streaming pipeline", "growth.stream", 25600, "samples", "seconds", "peak_mb"
    ),
    "shapes": tenfold_row("a new shape every batch", "growth.new_shapes", 50, "shapes", "peak_mb"),
    "import": import_row(),
}
