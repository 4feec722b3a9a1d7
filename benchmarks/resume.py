"""Kill a job that packs a mix of JSONL and Parquet, and time its resume in a new process.

python -m benchmarks.resume [BATCHES]
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from feedline import Pipeline

COMPARED = 100


def build(folder: Path) -> Pipeline:
    web = Pipeline.from_jsonl(folder / "web-*.jsonl").shuffle(1000, seed=0).repeat()
    books = Pipeline.from_parquet(folder / "books.parquet").shuffle(1000, seed=1).repeat()
    mix = Pipeline.sample_from_datasets([web, books], [0.7, 0.3], seed=2)
    tokens = mix.map(lambda row: np.frombuffer(row["text"].encode(), np.uint8))
    return tokens.pack(256, separator=0, mark_boundaries=True).batch(4).prefetch()


def write_data(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    texts = [rng.bytes(length).hex() for length in rng.integers(20, 400, 300_000)]
    pq.write_table(pa.table({"text": texts[:100_000]}), folder / "books.parquet")
    for number in 1, 2:
        lines = (json.dumps({"text": text}) for text in texts[100_000 * number :][:100_000])
        (folder / f"web-{number}.jsonl").write_text("\n".join(lines))


def checksum(batches) -> int:
    return zlib.crc32(
        b"".join(each["tokens"].tobytes() for each in itertools.islice(batches, COMPARED))
    )


def train(folder: Path, count: int) -> None:
    batches = iter(build(folder))
    for _ in range(count):
        next(batches)
    (folder / "saved").write_text(json.dumps([batches.get_state(), checksum(batches)]))
    os.kill(os.getpid(), signal.SIGKILL)


def resume(folder: Path, launched: float) -> None:
    state, expected = json.loads((folder / "saved").read_text())
    began = time.time()
    batches = iter(build(folder))
    batches.set_state(state)
    first, ready = next(batches), time.time()
    if checksum(itertools.chain([first], batches)) != expected:
        raise SystemExit("The resumed batches differ.")
    print(
        f"The first batch came {ready - began:.2f} s after building the pipeline began, and "
        f"{ready - launched:.2f} s after the launch. {COMPARED} batches are the same. "
        f"The state has {len(json.dumps(state))} bytes."
    )


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        command = [sys.executable, "-m", "benchmarks.resume"]
        if subprocess.run([*command, "train", folder, str(count)]).returncode != -signal.SIGKILL:
            raise SystemExit("The job ended before it was killed.")
        subprocess.run([*command, "resume", folder, str(time.time())], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", folder, count]:
            train(Path(folder), int(count))
        case ["resume", folder, launched]:
            resume(Path(folder), float(launched))
        case given:
            main(int(*given or [100_000]))
