"""Recycled memory for batches. A fresh block costs a page fault for every page written."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.reader.engine import forks

Block = NDArray[np.uint8]


class BufferPool:
    """Hands out arrays whose memory comes back when the last view of it is gone.

    `allocate(nbytes)` returns any writable buffer, such as pinned memory. The pool never owns more
    than `budget_bytes`. Arrays beyond that, and those under `min_bytes`, are ordinary ones.
    """

    def __init__(
        self,
        budget_bytes: int,
        allocate: Callable[[int], Any] | None = None,
        min_bytes: int = 1 << 20,
    ) -> None:
        self.budget_bytes = budget_bytes
        self.min_bytes = min_bytes
        self.owned_bytes = 0
        self._allocate = allocate or (lambda nbytes: np.empty(nbytes, np.uint8))
        self._lock = threading.Lock()
        self._idle: dict[int, list[Block]] = {}
        self._lent: dict[int, tuple[weakref.ref[Block], Block]] = {}
        # The collector can end a loan anywhere, even under the lock, so it only leaves a note.
        self._returned: deque[weakref.ref[Block]] = deque()
        forks.watch(self)

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        dtype = np.dtype(dtype)
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes == 0 or nbytes < self.min_bytes or dtype.hasobject:
            return np.empty(shape, dtype)
        with self._lock:
            block = self._find_block(_size_class(nbytes))
            if block is None:
                return np.empty(shape, dtype)
            # NumPy's chain of bases stops at a memoryview, so every view keeps `loan` alive.
            loan = np.frombuffer(block.data, np.uint8, nbytes)
            note = weakref.ref(loan, self._returned.append)
            self._lent[id(note)] = note, block
        return loan.view(dtype).reshape(shape)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()  # a producer may have held it

    def _find_block(self, size: int) -> Block | None:
        while self._returned:
            _, block = self._lent.pop(id(self._returned.popleft()))
            self._idle.setdefault(block.size, []).append(block)
        if same_size := self._idle.get(size):
            return same_size.pop()
        while self.owned_bytes + size > self.budget_bytes:
            if not self._idle:
                return None
            unwanted = self._idle.pop(next(iter(self._idle)))
            self.owned_bytes -= sum(block.size for block in unwanted)
        block = np.frombuffer(self._allocate(size), np.uint8, size)
        self.owned_bytes += size
        return block


def _size_class(nbytes: int) -> int:
    """Round up by at most a quarter, so that batches of changing shape share a few sizes."""
    step = 1 << max(nbytes.bit_length() - 3, 8)
    return -(-nbytes // step) * step
