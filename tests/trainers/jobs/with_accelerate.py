import torch
from accelerate import Accelerator, DataLoaderConfiguration
from common import BATCH, EPOCHS, MID_EPOCH, SAMPLES, STEPS, report
from torch.utils.data import DistributedSampler

from feedline import Pipeline
from feedline.torch import DataLoader

ROWS = torch.arange(SAMPLES)


def shuffled():
    return Pipeline.range(SAMPLES).shuffle(SAMPLES, seed=0)


def registered(accelerator, loader):
    """feedline does the loading, and its state goes into accelerate's checkpoint."""
    accelerator.register_for_checkpointing(loader)
    return loader


def prepared(accelerator, loader):
    """accelerate shards the data, and skips what was seen."""
    return accelerator.prepare(loader)


CASES = {
    "registered": (registered, lambda: DataLoader(ROWS, BATCH, sampler=DistributedSampler(ROWS))),
    "registered pipeline": (registered, lambda: DataLoader(shuffled().shard(), BATCH)),
    "prepared": (prepared, lambda: DataLoader(ROWS, BATCH, shuffle=True)),
    "prepared pipeline": (prepared, lambda: DataLoader(shuffled(), BATCH)),
}


def train(name, hand_over, build, start=0):
    options = DataLoaderConfiguration(use_seedable_sampler=True, data_seed=0)
    accelerator = Accelerator(cpu=True, dataloader_config=options)
    loader, seen = hand_over(accelerator, build()), []
    if start:
        accelerator.load_state(name)
    for epoch in range(start // STEPS, EPOCHS):
        loader.set_epoch(epoch)
        batches = loader
        if hand_over is prepared and epoch == start // STEPS:
            batches = accelerator.skip_first_batches(loader, start % STEPS)
        for batch in batches:
            seen.append(batch.tolist())
            if not start and len(seen) == MID_EPOCH:
                accelerator.save_state(name)
    accelerator.wait_for_everyone()
    return seen


cases = {
    name: {"whole": train(name, *case), "resumed": {MID_EPOCH: train(name, *case, MID_EPOCH)}}
    for name, case in CASES.items()
}
report(torch.distributed.get_rank(), cases)
torch.distributed.destroy_process_group()
