"""A file's text in chunks of whole lines, straight from the file or through a shell command."""

import codecs
import contextlib
import gzip
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import time
import zlib
from collections.abc import Generator, Iterator, Mapping
from typing import IO, NamedTuple

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint, relying_on

_CHUNK_BYTES = 1 << 19
_QUOTED_BYTES = 2000  # of a failed command's last messages


class Command(NamedTuple):
    text: str
    environment: Mapping[str, str]


class CutShort(Exception):
    """The text stops short of its end."""


def read_lines(path: str, command: Command | None) -> Generator[bytes, None, None]:
    """Each chunk ends with a newline. A file named `.gz` is unpacked first."""
    rest = b""
    with contextlib.closing(
        _from_command(path, command) if command else _from_file(path)
    ) as pieces:
        for piece in pieces:
            if end := piece.rfind(b"\n") + 1:
                yield (rest + memoryview(piece)[:end]).removeprefix(codecs.BOM_UTF8)
                rest = b""
            rest += piece[end:]
    if rest:
        yield rest.removeprefix(codecs.BOM_UTF8) + b"\n"


def _from_file(path: str) -> Generator[bytes, None, None]:
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
            while piece := file.read(_CHUNK_BYTES):
                yield piece
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CutShort(f"the file is damaged from about here ({error}). Copy it again.") from None


def _from_command(path: str, command: Command) -> Generator[bytes, None, None]:
    script = f"gzip -dc | (\n{command.text}\n)" if path.endswith(".gz") else command.text
    # An installation may have no file named `python`, only `python3`.
    script = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n{script}'
    with open(path, "rb") as file, _running(script, file, command.environment) as process:
        messages = bytearray()
        yield from _output(process, messages)
        while process.poll() is None:  # it has closed its output, and will hardly take long
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            checkpoint()
    if code := process.returncode:
        fate = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        said = f" It said:\n{messages.decode(errors='replace').rstrip()}" if messages else ""
        raise CutShort(f"the command {fate}.{said}")


@contextlib.contextmanager
def _running(
    script: str, stdin: IO[bytes], environment: Mapping[str, str]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a shell script in a process group that ends with the block, or with this process."""
    shell = [bash, "-o", "pipefail"] if (bash := shutil.which("bash")) else ["/bin/sh"]
    pipe = subprocess.PIPE
    # The guard's input closes however this process ends, and it then kills the group.
    guard = subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=pipe, process_group=0)
    processes = [guard]

    def stop() -> None:
        if guard.returncode is None:  # once it is reaped, its number may be another's
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)

    try:
        with relying_on(stop, lambda: "  a pipe command"):
            process = subprocess.Popen(
                [*shell, "-c", script],
                stdin=stdin,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                process_group=guard.pid,
            )
            processes.append(process)
            yield process
    finally:
        stop()
        for each in processes:
            with each:  # closes its pipes, and reaps it
                pass


def _output(process: "subprocess.Popen[bytes]", messages: bytearray) -> Iterator[bytes]:
    """What the process writes, gathered for a moment since a small chunk costs as much to parse."""
    assert process.stdout and process.stderr
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):  # so that it goes on writing while a chunk is parsed
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 2 * _CHUNK_BYTES)
    gathered, deadline = bytearray(), 0.0
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, gathered)
        selector.register(process.stderr, selectors.EVENT_READ, messages)
        while selector.get_map():
            for key, _ in selector.select(POLL_SECONDS):
                if not (piece := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fileobj)
                key.data.extend(piece)
                if key.data is messages:
                    sys.stderr.write(piece.decode(errors="replace"))
                    del messages[:-_QUOTED_BYTES]
            checkpoint()
            if gathered and (len(gathered) >= _CHUNK_BYTES or time.monotonic() > deadline):
                yield bytes(gathered)
                gathered.clear()
                deadline = time.monotonic() + 4 * POLL_SECONDS
    yield bytes(gathered)
