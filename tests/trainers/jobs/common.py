import json
from pathlib import Path

SAMPLES, BATCH, EPOCHS = 24, 3, 3
STEPS = SAMPLES // BATCH // 2  # in an epoch, on each of two ranks
MID_EPOCH = STEPS + 2


def report(rank, cases):
    """`cases` has, by name, the "whole" run's steps, and those "resumed" after some of them."""
    Path(f"rank{rank}.json").write_text(json.dumps(cases))
