"""Shows that feedline and real Paddle 1.8.5 read each other's files and yield the same samples.

Usage: python -m tests.paddle.compare PYTHON_WITH_PADDLE [--record]
"""

import argparse
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from feedline.program.formats import schema
from tests.api.paddle.dataset import small_files

SCRIPTS = Path(__file__).parent / "scripts"
RECORDED = Path(__file__).parent / "recorded"
FEEDLINE = [sys.executable, "-m", "feedline", "run"]


def checkpoints_pass(writer, reader, script="checkpoints.py"):
    with tempfile.TemporaryDirectory() as folder:
        return not any(
            subprocess.call([*python, SCRIPTS / script, action, folder])
            for python, action in [(writer, "write"), (reader, "read")]
        )


def dataset_digests(python):
    with tempfile.TemporaryDirectory() as folder:
        small_files.write_all(Path(folder))
        return json.loads(subprocess.check_output([*python, SCRIPTS / "datasets.py", folder]))


def record(paddle):
    """Keep what Paddle writes, for the tests that run without it."""
    digests = dataset_digests(paddle).items()
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(digest)}" for name, digest in digests)
    (RECORDED / "datasets.json").write_text(f"{{\n{lines}\n}}\n")
    record_files(paddle, "checkpoints")
    record_files(paddle, "sequences")


def record_files(paddle, name):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call([*paddle, SCRIPTS / f"{name}.py", "write", folder])
        for path in [*Path(folder).rglob("__model__"), *Path(folder).rglob("*.pdmodel")]:
            drop_local_paths(path)
        with tarfile.open(
            RECORDED / f"{name}.tar.xz", "w:xz", format=tarfile.GNU_FORMAT
        ) as archive:
            archive.add(folder, ".")


def drop_local_paths(model):
    program = schema.parse("ProgramDesc", model.read_bytes())
    for attr in (attr for block in program.blocks for op in block.ops for attr in op.attrs):
        if attr.name == "op_callstack":
            attr.ClearField("strings")
    model.write_bytes(program.SerializeToString())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has paddlepaddle 1.8.5")
    parser.add_argument("--record", action="store_true", help="first renew the recorded files")
    options = parser.parse_args()
    paddle = [options.python]
    if options.record:
        record(paddle)
    outcomes = {
        "saved by feedline, loaded by Paddle": checkpoints_pass(FEEDLINE, paddle),
        "saved by Paddle, loaded by feedline": checkpoints_pass(paddle, FEEDLINE),
        "sequence models, from feedline": checkpoints_pass(FEEDLINE, paddle, "sequences.py"),
        "sequence models, from Paddle": checkpoints_pass(paddle, FEEDLINE, "sequences.py"),
        "dataset readers": dataset_digests(FEEDLINE) == dataset_digests(paddle),
    }
    for name, same in outcomes.items():
        print(f"{name}: {'same results' if same else 'FAILED'}")
    return 0 if all(outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
