"""torch's DataLoader, with NumPy batches and exact resume."""

from feedline.reader.loader.collate import default_collate
from feedline.reader.loader.in_worker import get_worker_info
from feedline.reader.loader.loader import DataLoader
from feedline.reader.loader.samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "DataLoader",
    "DistributedSampler",
    "RandomSampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "default_collate",
    "get_worker_info",
]
