"""The happens-before checker: a vector clock for each stream, and one for the host."""

import itertools
import os
import sys
import threading
import traceback
from contextlib import contextmanager
from typing import NamedTuple

HERE = os.path.dirname(__file__)
STANDIN = os.path.join(os.path.dirname(HERE), "standin")
LOCK = threading.RLock()


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self):
        return f"{self.file}:{self.line}"


def call_site():
    """The line that called into CuPy, fake or real."""
    frame = sys._getframe(1)
    while frame.f_back and is_internal(frame.f_code.co_filename):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno)


def is_internal(file):
    folder, name = os.path.split(file)
    in_cupy = f"{os.sep}cupy{os.sep}" in file
    return in_cupy or (folder in (HERE, STANDIN) and not name.startswith("test_"))


def merge(clock, other):
    for timeline, tick in other.items():
        if clock.get(timeline, 0) < tick:
            clock[timeline] = tick


class Timeline:
    """What the driver knows of one stream."""

    def __init__(self, device, ptr, blocking):
        self.device, self.ptr, self.blocking = device, ptr, blocking
        self.clock = {}
        self.free_blocks = {}  # by size, last in first out, as in CuPy's pool

    def __repr__(self):
        return f"stream {self.ptr} of device {self.device}"


class Operation(NamedTuple):
    """One call that reached the machine.

    `kind` is launch, upload, download, copy, allocation, pinned_allocation, sync, record or wait.
    """

    kind: str
    name: str
    site: Site
    thread: int
    timeline: Timeline | None = None
    clock: dict | None = None

    def is_covered_by(self, clock):
        return clock.get(self.timeline, 0) >= self.clock[self.timeline]

    def follows(self, other):
        return other.is_covered_by(self.clock)

    def __str__(self):
        return f"{self.name} on {self.timeline} at {self.site}"


class Log(list):
    """The operations issued within a `recording()` block."""

    def of(self, *kinds, thread=None):
        return [op for op in self if op.kind in kinds and thread in (None, op.thread)]


class Machine:
    def __init__(self, device_count):
        self.device_count = device_count
        self.violations = []
        self.omitted = set()  # lines beneath which waits, records and syncs do nothing
        self.local = threading.local()
        self.host = {}
        self.transfers = []  # copies to or from the host that it has not waited for
        self.modules = []  # every RawModule made
        self.logs = []
        self.logged = threading.Condition(LOCK)
        self.ptrs = itertools.count(0x100, 0x10)
        self.null = [Timeline(device, 0, blocking=True) for device in range(device_count)]
        self.timelines = list(self.null)

    def new_timeline(self, device, blocking):
        with LOCK:
            self.timelines.append(Timeline(device, next(self.ptrs), blocking))
            return self.timelines[-1]

    def violation(self, message):
        """Kept rather than raised, since a background thread could swallow an exception."""
        self.violations.append(message)

    @contextmanager
    def recording(self):
        log = Log()
        with LOCK:
            self.logs.append(log)
        try:
            yield log
        finally:
            with LOCK:
                self.logs = [other for other in self.logs if other is not log]

    def note(self, kind, name, timeline=None):
        clock = timeline and dict(timeline.clock)
        operation = Operation(kind, name, call_site(), threading.get_ident(), timeline, clock)
        with LOCK:
            for log in self.logs:
                log.append(operation)
            self.logged.notify_all()
        return operation

    def wait_until(self, condition):
        """Block until other threads have issued the operations that make `condition()` true."""
        with LOCK:
            assert self.logged.wait_for(condition, timeout=20)

    def is_omitted(self):
        stack = traceback.walk_stack(None) if self.omitted else ()
        return any(Site(frame.f_code.co_filename, line) in self.omitted for frame, line in stack)

    def catch_up(self, timeline):
        """Order `timeline` after what the host has seen finish, and after the legacy stream."""
        merge(timeline.clock, self.host)
        null = self.null[timeline.device]
        if timeline is null:
            for other in self.timelines:
                if other.blocking and other.device == null.device:
                    merge(null.clock, other.clock)
        elif timeline.blocking:
            merge(timeline.clock, null.clock)

    def issue(self, kind, name, timeline, reads=(), writes=()):
        """Queue an operation on blocks of memory, and report any access that it races with."""
        with LOCK:
            self.catch_up(timeline)
            timeline.clock[timeline] = timeline.clock.get(timeline, 0) + 1
            operation = self.note(kind, name, timeline)
            for block in (*reads, *writes):
                if kind != "copy" and block.device != timeline.device:
                    self.violation(f"{operation} uses an array of device {block.device}")
                self.check_order(operation, block.last_write, "write")
            for block in reads:
                block.last_reads[timeline] = operation
            for block in writes:
                for read in block.last_reads.values():
                    self.check_order(operation, read, "read")
                block.last_write, block.last_reads = operation, {}
            return operation

    def check_order(self, operation, earlier, access):
        if earlier and not operation.follows(earlier):
            self.violation(f"race: {operation} is not ordered after the {access} by {earlier}")

    def wait(self, name, clock):
        """The host waits until `clock` has passed."""
        with LOCK:
            self.note("sync", name)
            merge(self.host, clock)
            waiting, self.transfers = self.transfers, []
            for transfer in waiting:
                if transfer.operation.is_covered_by(self.host):
                    transfer.finish()
                else:
                    self.transfers.append(transfer)

    def wait_for_stream(self, name, timeline):
        with LOCK:
            self.catch_up(timeline)
            self.wait(name, timeline.clock)

    def has_passed(self, clock):
        with LOCK:
            return all(self.host.get(timeline, 0) >= tick for timeline, tick in clock.items())

    @contextmanager
    def allocations(self):
        """Counts those of device memory, as a list of their descriptions."""
        found = []
        with self.recording() as log:
            yield found
        found += log.of("allocation", thread=threading.get_ident())

    def drain(self):
        """Let all queued work finish, and return every violation so far."""
        for timeline in list(self.timelines):
            self.wait_for_stream("drain", timeline)
        return list(dict.fromkeys(self.violations))


machines = [Machine(0)]  # the last one is in use


def current():
    return machines[-1]
