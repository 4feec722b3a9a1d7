"""The stand-in's memory, and which operation last touched each range of it."""

import bisect
import ctypes
import mmap
from collections import defaultdict

from tests.simulated.machine import LOCK

_POISON_BYTES = 1 << 24  # of a new allocation, read as NaN or -1; the rest stays unmapped


class Allocation:
    """Device memory, or with no `device` pinned host memory. It is never given back."""

    def __init__(self, nbytes, device):
        self._pages = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.start = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self.end, self.device = self.start + nbytes, device
        self.history = defaultdict(dict)  # for each stream: (start, end, writes) to an operation
        ctypes.memset(self.start, 0xFF, min(nbytes, _POISON_BYTES))


class Memory:
    def __init__(self, machine):
        self.machine = machine
        self._allocations = []

    def allocate(self, nbytes, device):
        allocation = Allocation(nbytes, device)
        with LOCK:
            bisect.insort(self._allocations, allocation, key=lambda each: each.start)
        return allocation.start

    def find(self, address):
        at = bisect.bisect(self._allocations, address, key=lambda each: each.start) - 1
        found = self._allocations[at] if at >= 0 else None
        return found if found and address < found.end else None

    def issue(self, kind, name, timeline, accesses):
        """Queue an operation on (start, end, writes) ranges, and report what it races with."""
        with LOCK:
            operation = self.machine.issue(kind, name, timeline)
            for access in accesses:
                allocation = self.find(access[0])
                if allocation is not None and allocation.device is not None:
                    self._check(operation, allocation, *access)
                    allocation.history[timeline][access] = operation
            return operation

    def _check(self, operation, allocation, start, end, writes):
        machine = self.machine
        if end > allocation.end:
            machine.violation(f"{operation} runs past the end of an allocation")
        if operation.kind != "copy" and allocation.device != operation.timeline.device:
            machine.violation(f"{operation} uses an array of device {allocation.device}")
        for timeline, accesses in allocation.history.items():
            if timeline is operation.timeline:
                continue
            for (low, high, wrote), earlier in list(accesses.items()):
                if earlier.is_covered_by(machine.host):
                    del accesses[low, high, wrote]
                elif (writes or wrote) and low < end and start < high:
                    machine.check_order(operation, earlier, "write" if wrote else "read")


class Upload:
    """A copy from pinned memory, which must stay as it is until the host has waited for it."""

    def __init__(self, machine, operation, source, nbytes):
        self.machine, self.operation, self.source = machine, operation, source
        self.payload = ctypes.string_at(source, nbytes)
        machine.transfers.append(self)

    def finish(self):
        if ctypes.string_at(self.source, len(self.payload)) != self.payload:
            self.machine.violation(f"pinned memory was rewritten during {self.operation}")
