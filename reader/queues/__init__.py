"""TensorFlow's queues and the threads that fill them, run eagerly on NumPy."""

from feedline.reader.queues.coordinator import Coordinator, QueueRunner
from feedline.reader.queues.errors import CancelledError, OutOfRangeError
from feedline.reader.queues.queue import FIFOQueue, RandomShuffleQueue

__all__ = [
    "CancelledError",
    "Coordinator",
    "FIFOQueue",
    "OutOfRangeError",
    "QueueRunner",
    "RandomShuffleQueue",
]
