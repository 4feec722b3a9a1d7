"""feedline keeps a training loop fed.

Public names load on first use, so `import feedline` costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "feedline.alias": ["install"],
    "feedline.executor.cuda.prefetch": ["prefetch_to_device"],
    "feedline.executor.places": ["CPUPlace", "CUDAPlace"],
    "feedline.paddle": ["fluid"],
    "feedline.reader.dataset": ["Batch", "Dataset", "DatasetIndex", "FilesIndex"],
    "feedline.reader.formats.example": ["parse_example"],
    "feedline.reader.formats.images": ["decode_image"],
    "feedline.reader.loader": [
        "BatchSampler",
        "DataLoader",
        "DistributedSampler",
        "RandomSampler",
        "SequentialSampler",
        "SubsetRandomSampler",
        "WeightedRandomSampler",
        "default_collate",
        "get_worker_info",
    ],
    "feedline.reader.pipeline": ["AUTOTUNE", "Pipeline"],
    "feedline.reader.queues": [
        "CancelledError",
        "Coordinator",
        "FIFOQueue",
        "OutOfRangeError",
        "QueueRunner",
        "RandomShuffleQueue",
    ],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'feedline' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    return value
