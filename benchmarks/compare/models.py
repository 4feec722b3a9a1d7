"""The rows that train or serve a model. One Fluid script serves both feedline and Paddle."""

from typing import Any

from benchmarks.compare.contest import CORES, IDX, TIMED, YES_NO, Comparison, Contender, Row
from benchmarks.compare.peers import OURS

RUN = ("-m", "feedline", "run")
THREADS = {"OMP_NUM_THREADS": (CORES, 1)}
# MKL-DNN crashes a CompiledProgram, and gains most on all cores.
MKLDNN = {"FLAGS_use_mkldnn": 1, "OMP_NUM_THREADS": CORES}


def torch_for(name: str, compiles: bool = True) -> Contender:
    choices: dict[str, tuple[Any, ...]] = {"threads": (CORES, 1)}
    if compiles:
        choices["compiled"] = (False, True)
    return Contender("torch CPU", "torch", "torch_workloads.run", TIMED, {"name": name}, choices)


def reader_row(name: str, title: str, *rivals: Contender, bound: Contender | None = None) -> Row:
    """A loop over a py_reader. Without rivals, Paddle runs it as it is written."""
    job, arguments = "fluid_workloads.run", {"name": name, "CPU_NUM": 1}
    ours = Contender(OURS, OURS, job, IDX, arguments, launcher=RUN)
    tuning = {"choices": THREADS | {"compiled": YES_NO}, "together": MKLDNN | {"compiled": False}}
    paddle = Contender("Paddle 1.8.5", "paddle", job, IDX, arguments, **tuning if rivals else {})
    comparisons = [Comparison(ours, rival) for rival in (paddle, *rivals)]
    comparisons += [Comparison(ours, bound, bound=True)] if bound else []
    return Row(title, (*comparisons, Comparison(ours, paddle, "peak_mb")))


def model_row(name: str, title: str, *rivals: Contender) -> Row:
    job, arguments = "fluid_models.run", {"name": name}
    ours = Contender(OURS, OURS, job, TIMED, arguments, launcher=RUN)
    paddle = Contender("Paddle 1.8.5", "paddle", job, TIMED, arguments, THREADS, MKLDNN)
    comparisons = [Comparison(ours, rival) for rival in (paddle, *rivals)]
    return Row(title, (*comparisons, Comparison(ours, paddle, "peak_mb")))


ONNX = Contender(
    "ONNX Runtime", "onnxruntime", "onnx_serve.run", TIMED, choices={"threads": (CORES, 1)}
)
COPY = Contender("one plain memory copy", OURS, "copying.run", TIMED)

MODEL_ROWS = {
    "softmax": reader_row("softmax", "softmax, batch 5"),
    "mlp": reader_row("mlp", "mlp", torch_for("mlp")),
    "lenet": reader_row("lenet", "lenet", torch_for("lenet")),
    "resnet": reader_row("resnet", "resnet", torch_for("resnet")),
    "mobilenet": model_row("mobilenet", "mobilenet", torch_for("mobilenet")),
    "serve": model_row("serve", "ResNet-50 inference, batch 1", torch_for("serve"), ONNX),
    "transformer": model_row("transformer", "transformer", torch_for("transformer")),
    "textcnn": model_row("textcnn", "text CNN"),
    # torch.compile does not trace nn.LSTM.
    "lstm": model_row("lstm", "bidirectional LSTM", torch_for("lstm", compiles=False)),
    "loop": model_row("loop", "DynamicRNN cell"),
    "ctr": model_row("ctr", "CTR, 26 sparse slots"),
    "photos": reader_row("photos", "photos, 38 MB batches", bound=COPY),
}
