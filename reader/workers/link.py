"""One end of the connection between a parent and a worker.

A message is a tag and a list of byte strings. Small ones travel in the socket. Large ones are
written to a segment of shared memory, which the sender lends until the receiver has dropped its
last view of it. News of segments given back or retired rides on the next message.
"""

import array
import itertools
import os
import pickle
import socket
import struct
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from feedline.reader.workers import segments
from feedline.reader.workers.segments import Segment, Span

SHARED_FROM_BYTES = 64 * 1024
MAX_SEGMENTS = 256  # a receiver that keeps more messages than this gets the rest in the socket
MAX_SPARE_SEGMENTS = 16

_LENGTH = struct.Struct("<Q")
_SOCKET_BYTES = 1 << 20
_ANCILLARY_BYTES = 256
_COPY_ON_WRITE = -1  # in place of a segment's number: a file that is not lent but given
_DESCRIPTOR = -2  # likewise: any file, which is not to be mapped


class Message(NamedTuple):
    tag: int
    parts: list[memoryview]
    descriptor: int | None = None  # the receiver's to close


class Link:
    """Works on a blocking socket (the worker's) and on a non-blocking one (the parent's)."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self.socket = connection
        self.shortage: str | None = None  # why either end could not get shared memory
        self.unsent: deque[tuple[memoryview, int | None]] = deque()
        self._unread = bytearray()
        self._scratch = memoryview(bytearray(4 * SHARED_FROM_BYTES))
        self._descriptors: deque[int] = deque()
        self._numbers = itertools.count()
        self._own: dict[int, Segment] = {}
        self._spare: list[int] = []
        self._retired: list[int] = []
        self._borrowed: dict[int, Segment] = {}
        self._released: deque[int] = deque()  # appended to by whichever thread drops a view

    def send(self, tag: int, parts: Sequence[memoryview]) -> None:
        """Copy the parts out, and send as much as the socket takes; `flush` sends the rest."""
        if sum(map(len, parts)) >= SHARED_FROM_BYTES:
            spans = segments.lay_out(parts)
            if lent := self._lend(spans[-1][1]):
                number, descriptor = lent
                for view, part in zip(self._own[number].views(spans), parts, strict=True):
                    view[:] = part
                self._post(tag, number, spans, descriptor)
                return
        self._post(tag, None, [bytearray(part) for part in parts], None)

    def send_stored(self, tag: int, descriptor: int, spans: list[Span]) -> None:
        """Send what `segments.store` wrote. The receiver's changes to it stay its own."""
        self._post(tag, _COPY_ON_WRITE, spans, os.dup(descriptor))

    def send_descriptor(self, tag: int, descriptor: int) -> None:
        self._post(tag, _DESCRIPTOR, None, os.dup(descriptor))

    def flush(self) -> None:
        while self.unsent:
            data, descriptor = self.unsent[0]
            try:
                if descriptor is None:
                    count = self.socket.send(data)
                else:
                    count = socket.send_fds(self.socket, [data], [descriptor])
            except BlockingIOError:
                return
            if count == len(data):
                self.unsent.popleft()
            else:
                self.unsent[0] = (data[count:], None)
            if descriptor is not None:
                os.close(descriptor)

    def receive(self) -> list[Message]:
        """Read the socket once and return the messages now complete. EOFError if it has closed."""
        try:
            count, rights, flags, _ = self.socket.recvmsg_into([self._scratch], _ANCILLARY_BYTES)
        except ConnectionError:
            raise EOFError from None
        if not count:
            raise EOFError
        if flags & int(socket.MSG_CTRUNC):
            raise OSError("No file descriptor is free to receive shared memory. Raise `ulimit -n`.")
        for _, _, data in rights:
            self._descriptors.extend(array.array("i", data))
        self._unread += self._scratch[:count]
        messages = []
        while len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            messages.append(self._open(self._unread[_LENGTH.size : end]))
            del self._unread[:end]
        return messages

    def close(self) -> None:
        """Views that were handed out stay valid."""
        self.socket.close()
        self._descriptors.extend(fd for _, fd in self.unsent if fd is not None)
        while self._descriptors:
            os.close(self._descriptors.pop())
        for held in (self.unsent, self._own, self._spare, self._borrowed):
            held.clear()

    def _post(self, tag: int, number: int | None, body: object, descriptor: int | None) -> None:
        released = [self._released.popleft() for _ in range(len(self._released))]
        retired, self._retired = self._retired, []
        frame = pickle.dumps((tag, number, body, released, retired, self.shortage), protocol=5)
        self.unsent.append((memoryview(_LENGTH.pack(len(frame)) + frame), descriptor))
        self.flush()

    def _open(self, frame: bytearray) -> Message:
        tag, number, body, released, retired, shortage = pickle.loads(frame)
        self.shortage = self.shortage or shortage
        self._spare += released
        while len(self._spare) > MAX_SPARE_SEGMENTS:
            self._retire_oldest()
        for old in retired:
            del self._borrowed[old]
        if number is None:
            return Message(tag, [memoryview(part) for part in body])
        if number == _DESCRIPTOR:
            return Message(tag, [], self._descriptors.popleft())
        if number == _COPY_ON_WRITE:
            return Message(tag, self._map_next(copy_on_write=True).views(body))
        if number not in self._borrowed:
            self._borrowed[number] = self._map_next(copy_on_write=False)
        give_back = partial(self._released.append, number)
        return Message(tag, self._borrowed[number].views(body, give_back))

    def _map_next(self, copy_on_write: bool) -> Segment:
        descriptor = self._descriptors.popleft()
        try:
            return Segment(descriptor, copy_on_write=copy_on_write)
        finally:
            os.close(descriptor)

    def _lend(self, size: int) -> tuple[int, int | None] | None:
        """A segment's number, with its descriptor if it is new. None if there is none to have."""
        for number in reversed(self._spare):  # the latest is the likeliest to be in the cache
            if size <= self._own[number].size <= 4 * size:
                self._spare.remove(number)
                return number, None
        if self._spare:
            self._retire_oldest()
        if len(self._own) >= MAX_SEGMENTS:
            return None
        step = 1 << (size.bit_length() - 4)  # headroom, so that similar sizes share segments
        number, descriptor = next(self._numbers), None
        try:
            descriptor = segments.create(size + -size % step)
            self._own[number] = Segment(descriptor)
        except OSError as error:
            if descriptor is not None:
                os.close(descriptor)
            self.shortage = f"{size:,} bytes needed: {error}"
            return None
        return number, descriptor

    def _retire_oldest(self) -> None:
        number = self._spare.pop(0)
        del self._own[number]
        self._retired.append(number)
