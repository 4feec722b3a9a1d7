import logging
import warnings

import lightning
import numpy as np
import torch
from common import BATCH, EPOCHS, MID_EPOCH, SAMPLES, STEPS, report
from lightning.pytorch.callbacks import ModelCheckpoint

from feedline import Pipeline
from feedline.torch import DataLoader

ROWS = torch.arange(SAMPLES)


def shuffled():
    return Pipeline.range(SAMPLES).shuffle(SAMPLES, seed=0)


def unsized():
    """Its position differs by rank, and Lightning reads it one batch ahead."""
    stream = Pipeline.from_generator(lambda: range(SAMPLES)).shard(remainder="drop")
    return stream.shuffle(5, seed=0).batch(BATCH)


CASES = {
    "loader": lambda: DataLoader(ROWS, BATCH, shuffle=True),
    "on a worker": lambda: DataLoader(np.arange(SAMPLES), BATCH, shuffle=True, num_workers=1),
    "own sampler": lambda: DataLoader(ROWS, BATCH, sampler=Permutation()),
    "pipeline in a loader": lambda: DataLoader(shuffled().shard(), BATCH),
    "unsized in a loader": lambda: DataLoader(unsized(), None),
    "bare pipeline": lambda: shuffled().shard().batch(BATCH),
}


class Permutation(torch.utils.data.SubsetRandomSampler):
    def __init__(self):
        super().__init__(range(SAMPLES), torch.Generator().manual_seed(0))


class Model(lightning.LightningModule):
    def __init__(self, build):
        super().__init__()
        self.layer, self.train_dataloader, self.seen = torch.nn.Linear(1, 1), build, []

    def training_step(self, batch, _):
        self.seen.append(batch.tolist())
        return self.layer(torch.as_tensor(batch).float()[:, None]).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


def train(build, checkpoint=None, callbacks=()):
    model = Model(build)
    lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
    ).fit(model, ckpt_path=checkpoint)
    return model.seen


logging.disable(logging.INFO)
warnings.filterwarnings("ignore", module="lightning")
cases = {}
for name, build in CASES.items():
    every_step = ModelCheckpoint(name, "{step}", every_n_train_steps=1, save_top_k=-1)
    every_epoch = ModelCheckpoint(name, "end {step}", save_top_k=-1)
    whole = train(build, callbacks=[every_step, every_epoch])
    files = {MID_EPOCH: f"step={MID_EPOCH}", STEPS: f"end step={STEPS}"}
    files[2 * STEPS] = f"step={2 * STEPS}"
    resumed = {step: train(build, f"{name}/{file}.ckpt") for step, file in files.items()}
    cases[name] = {"whole": whole, "resumed": resumed}
report(torch.distributed.get_rank(), cases)
