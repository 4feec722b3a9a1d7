import torch
from common import BATCH, EPOCHS, MID_EPOCH, SAMPLES, report
from transformers import Trainer, TrainingArguments

from feedline import Pipeline
from feedline.torch import DataLoader

ROWS = [{"ids": number} for number in range(SAMPLES)]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, ids):
        self.seen.append(ids.tolist())
        return {"loss": self.layer(ids.float()[:, None]).mean()}


class PreparedLoader(Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(DataLoader(ROWS, BATCH, shuffle=True))


def pipeline():
    return Pipeline.range(SAMPLES).shuffle(SAMPLES, seed=0).map(lambda number: {"ids": number})


CASES = {
    "prepared loader": (PreparedLoader, lambda: ROWS),
    "pipeline": (Trainer, pipeline),
}


def train(name, trainer, build, checkpoint=None):
    model = Model()
    arguments = TrainingArguments(
        name,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=BATCH,
        num_train_epochs=EPOCHS,
        save_steps=MID_EPOCH,
        disable_tqdm=True,
        report_to=[],
    )
    trainer(model, arguments, train_dataset=build()).train(checkpoint)
    return model.seen


cases = {}
for name, case in CASES.items():
    whole = train(name, *case)
    rest = train(name, *case, f"{name}/checkpoint-{MID_EPOCH}")
    cases[name] = {"whole": whole, "resumed": {MID_EPOCH: rest}}
report(torch.distributed.get_rank(), cases)
torch.distributed.destroy_process_group()
