"""Real trainers on two CPU ranks. They take minutes, so only `make test-trainers` runs them.

Each job in jobs/ is one rank's script. For each of its cases it trains for EPOCHS without a stop,
and again from checkpoints, and writes down the samples of every step.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trainers.jobs.common import EPOCHS, SAMPLES

pytestmark = [
    pytest.mark.skipif("FEEDLINE_TEST_TRAINERS" not in os.environ, reason="make test-trainers"),
    pytest.mark.timeout(900),
]

JOBS = Path(__file__).with_name("jobs")
OFFLINE = {"HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}


def launch(job, folder, variables):
    """Run one process for each entry of `variables`, and return what each rank wrote."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = os.environ | OFFLINE | {"MASTER_PORT": str(free.getsockname()[1])}
    command = [sys.executable, JOBS / job]
    processes = [subprocess.Popen(command, cwd=folder, env=shared | own) for own in variables]
    try:
        assert [process.wait(800) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def as_torchrun():
    return [
        {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
        for rank in "01"
    ]


@pytest.mark.parametrize(
    ("job", "variables"),
    [
        ("with_lightning.py", [{}]),  # it starts the other rank itself
        ("with_accelerate.py", as_torchrun()),
        ("with_transformers.py", as_torchrun()),
        ("with_jax.py", [{"PROCESS": rank, "JAX_PLATFORMS": "cpu"} for rank in "01"]),
    ],
)
def test_each_sample_is_seen_once_an_epoch_and_a_resume_gives_the_rest(job, variables, tmp_path):
    ranks = launch(job, tmp_path, variables)
    assert ranks[0].keys() == ranks[1].keys() != set()
    for case in ranks[0]:
        whole = [rank[case]["whole"] for rank in ranks]
        steps = [first + second for first, second in zip(*whole, strict=True)]
        seen = [sample for step in steps for sample in step]
        epochs = [seen[start : start + SAMPLES] for start in range(0, len(seen), SAMPLES)]
        assert [sorted(epoch) for epoch in epochs] == [list(range(SAMPLES))] * EPOCHS, case
        assert len(set(map(tuple, epochs))) == EPOCHS, case
        for rank, own in zip(ranks, whole, strict=True):
            assert rank[case]["resumed"], case
            for step, rest in rank[case]["resumed"].items():
                assert rest == own[int(step) :], (case, step)


def test_a_hugging_face_stream_follows_set_epoch_in_persistent_workers():
    import datasets

    from feedline.torch import DataLoader

    stream = (
        datasets.Dataset.from_dict({"id": range(24)}).to_iterable_dataset(4).shuffle(0, None, 6)
    )

    def epochs(**options):
        loader, found = DataLoader(stream, 24, **options), []
        for epoch in range(3):
            loader.set_epoch(epoch)
            found += [tuple(batch["id"].tolist()) for batch in loader]
        return found

    kept = epochs(num_workers=1, persistent_workers=True)
    assert kept == epochs(num_workers=1)
    assert len(set(kept)) == 3


@pytest.mark.parametrize("workers", [0, 2])
def test_a_hugging_face_stream_resumes_by_its_own_state(workers):
    import datasets

    from feedline.torch import DataLoader

    def build():
        stream = datasets.Dataset.from_dict({"id": range(24)}).to_iterable_dataset(4)
        return DataLoader(stream, 4, num_workers=workers)

    def ids(batches):
        return [batch["id"].tolist() for batch in batches]

    original, restarted = build(), build()
    batches = iter(original)
    next(batches), next(batches), next(batches)
    restarted.load_state_dict(original.state_dict())
    assert ids(restarted) == ids(batches)
    assert ids(restarted) == ids(original)


@pytest.mark.parametrize("validates", [False, True])
def test_lightning_alone_resumes_from_its_default_checkpoint(validates, tmp_path):
    import lightning
    import torch

    from feedline.torch import DataLoader

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), []

        def training_step(self, batch, _):
            self.seen.append(batch.tolist())
            return self.layer(torch.ones(1)).sum()

        def validation_step(self, batch, _):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)

    def train(epochs, checkpoint=None):
        torch.manual_seed(0)
        model, options = Model(), {"logger": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(default_root_dir=tmp_path, max_epochs=epochs, **options)
        held_out = DataLoader(range(4), 2) if validates else None
        trainer.fit(model, DataLoader(range(10), 4, shuffle=True), held_out, ckpt_path=checkpoint)
        return model.seen, trainer.checkpoint_callback.best_model_path

    first, checkpoint = train(1)
    assert first + train(3, checkpoint)[0] == train(3)[0]
