"""How well feedline feeds a real GPU: `make bench-gpu`, or `python -m benchmarks.gpu`."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.gpu_memory import memory_rows
from feedline import fluid, paddle
from feedline.executor.cuda.device import CudaDevice, open_cuda_device
from feedline.executor.cuda.runtime import require_devices
from feedline.executor.opening import open_source
from feedline.executor.places import CUDAPlace
from feedline.reader.feeding import FeedReader, Slot

WARM_STEPS = 4  # until both slots exist and the uploads made before the first step are used up
BATCH_SIZE = 64


Row = tuple[str, str]  # a measure and its result
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- /figures -->)", re.S)


def seconds_per_step(device: CudaDevice, step: Callable[[], object], steps: int) -> float:
    """Timed on the compute stream, so a step's wait for its batch counts."""
    cuda = device.xp.cuda
    with device.active():
        began, ended = cuda.Event(), cuda.Event()
        for number in range(WARM_STEPS + steps):
            if number == WARM_STEPS:
                began.record()
            step()
        ended.record()
        ended.synchronize()
        return float(cuda.get_elapsed_time(began, ended)) / 1000 / steps


def bare_copy(device: CudaDevice, batch: NDArray[Any], steps: int) -> float:
    import cupyx

    target = device.upload(batch)
    pinned = cupyx.empty_pinned(batch.shape, batch.dtype)
    pinned[...] = batch
    return seconds_per_step(device, lambda: target.set(pinned), steps)


def fed_step(
    device: CudaDevice,
    batch: NDArray[Any],
    steps: int,
    compute: Callable[[], object] = lambda: None,
    *,
    double_buffer: bool = True,
    collated: bool = True,
) -> float:
    """Seconds per step of a reader. If `collated`, the whole epoch is queued beforehand."""
    count = WARM_STEPS + steps
    slots = [Slot("photos", batch.shape, batch.dtype)]
    capacity = count if collated else 2
    reader = FeedReader(slots, capacity, name="photos", use_double_buffer=double_buffer)
    reader.set_batches(lambda: [(batch,)] * count)
    source = open_source(reader, [device])

    def step() -> None:
        source.take()
        compute()
        source.release()

    reader.start()
    try:
        reader.epoch.wait_for_total(capacity)
        return seconds_per_step(device, step, steps)
    finally:
        reader.reset()


def busy_work(device: CudaDevice, seconds: float, size: int) -> Callable[[], object]:
    """Matrix products that keep the GPU busy for at least `seconds`."""
    matrix, out = (device.upload(np.ones((size, size), "float32")) for _ in range(2))
    product = partial(device.xp.matmul, matrix, matrix, out=out)
    count = int(seconds / seconds_per_step(device, product, 10)) + 1
    return lambda: [product() for _ in range(count)]


def transfer_rows(device: CudaDevice, options: argparse.Namespace) -> Iterator[Row]:
    batch = np.ones((BATCH_SIZE, 3, options.side, options.side), "float32")
    steps = 16  # with 224 x 224 photos, a whole epoch then fits the pinned budget

    def median(measure: Callable[..., float], *args: Any, **kwargs: Any) -> float:
        return statistics.median(measure(device, *args, **kwargs) for _ in range(options.rounds))

    def rate(seconds: float) -> str:
        return f"{batch.nbytes / seconds / 1e9:.1f} GB/s, {copy / seconds:.0%} of a bare copy"

    copy = median(bare_copy, batch, steps)
    yield (f"bare pinned copy of {batch.nbytes / 1e6:.0f} MB", f"{copy * 1e3:.2f} ms")
    yield ("upload of collated batches", rate(median(fed_step, batch, steps)))
    yield ("collation and upload", rate(median(fed_step, batch, steps, collated=False)))

    compute = busy_work(device, 1.2 * copy, size=8 * options.side)
    alone = median(seconds_per_step, compute, steps)
    on = median(fed_step, batch, steps, compute)
    off = median(fed_step, batch, steps, compute, double_buffer=False)
    yield ("copy time hidden behind compute", f"{1 - (on - alone) / copy:.0%}")
    yield ("double buffer on against off", f"{off / on:.2f}x ({on * 1e3:.2f} ms a step)")


def fluid_network(name: str, image: Any) -> Any:
    """softmax, mlp or lenet, up to the class probabilities."""
    if name == "mlp":
        for _ in range(2):
            image = fluid.layers.fc(image, 200, act="tanh")
    if name == "lenet":
        for filters in (20, 50):
            image = fluid.nets.simple_img_conv_pool(image, filters, 5, 2, 2, act="relu")
    return fluid.layers.fc(image, 10, act="softmax")


def torch_network(name: str) -> Any:
    from torch import nn

    if name == "mlp":
        hidden = [nn.Linear(784, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, 10))
    first = [nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(800, 10))


def fluid_program(name: str, train: bool = True) -> tuple[Any, Any, Any, Any]:
    """The main and startup programs, the reader and the loss."""
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        image = fluid.data("image", [None, 1, 28, 28], "float32")
        label = fluid.data("label", [None, 1], "int64")
        reader = fluid.layers.create_py_reader_by_data(64, [image, label])
        image, label = fluid.layers.read_file(reader)
        loss = fluid.layers.mean(fluid.layers.cross_entropy(fluid_network(name, image), label))
        if train:
            fluid.optimizer.Adam(1e-3).minimize(loss)
    return main, startup, reader, loss


def feedline_epoch(name: str, samples: list[Any]) -> Callable[[], None]:
    main, startup, reader, _ = fluid_program(name)
    reader.decorate_paddle_reader(paddle.batch(lambda: iter(samples), BATCH_SIZE))
    executor, scope = fluid.Executor(CUDAPlace(0)), fluid.Scope()
    executor.run(startup, scope=scope)

    def epoch() -> None:
        for _ in reader.epoch():
            executor.run(main, scope=scope)
        open_cuda_device(CUDAPlace(0)).synchronize()

    return epoch


def torch_epoch(name: str, samples: list[Any], workers: int, device: str) -> Callable[[], None]:
    import torch

    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # CuPy's products are plain float32 too
    network = torch_network(name).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    loader = torch.utils.data.DataLoader(
        samples, BATCH_SIZE, num_workers=workers, pin_memory=on_gpu, persistent_workers=workers > 0
    )

    def epoch() -> None:
        for batch in loader:
            image, label = (tensor.to(device, non_blocking=True) for tensor in batch)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(image), label).backward()
            optimizer.step()
        if on_gpu:
            torch.cuda.synchronize()

    return epoch


def torch_has_cuda() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())


def digit_samples(count: int) -> list[Any]:
    images = np.random.default_rng(0).random((count, 1, 28, 28), "float32")
    return [(image, number % 10) for number, image in enumerate(images)]


def training_rows(options: argparse.Namespace) -> Iterator[Row]:
    samples = digit_samples(options.steps * BATCH_SIZE)

    def steps_per_second(epoch: Callable[[], None]) -> float:
        times = []
        for _ in range(1 + options.rounds):
            began = time.perf_counter()
            epoch()
            times.append(time.perf_counter() - began)
        return float(options.steps / statistics.median(times[1:]))

    for name in ("mlp", "lenet"):
        ours = steps_per_second(feedline_epoch(name, samples))
        against = "not compared: torch with CUDA is not installed"
        if torch_has_cuda():
            best = max(steps_per_second(torch_epoch(name, samples, n, "cuda")) for n in (0, 2, 4))
            against = f"{ours / best:.2f}x torch with pin_memory ({best:,.0f})"
        yield (f"{name}, Adam, batch {BATCH_SIZE}", f"{ours:,.0f} steps/s, {against}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs to take the median of")
    parser.add_argument("--steps", type=int, default=500, help="training steps in an epoch")
    parser.add_argument("--side", type=int, default=224, help="height and width of the photos")
    parser.add_argument("--write", type=Path, help="a page whose figures to replace")
    options = parser.parse_args(arguments)
    try:
        require_devices()
    except RuntimeError as error:
        sys.exit(f"This benchmark needs a GPU. {error}")
    device = open_cuda_device(CUDAPlace(0))
    card = device.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    heading = f"{card}, CuPy {device.xp.__version__}, median of {options.rounds} rounds."
    lines = [f"{heading}\n\n| Measure | Result |\n|---|---|"]
    print(lines[0])
    memory = memory_rows(BATCH_SIZE, options.side)  # first, while the pool holds nothing else
    for row in chain(memory, transfer_rows(device, options), training_rows(options)):
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    if options.write:
        page, count = _FIGURES.subn(lambda _: "\n".join([*lines, ""]), options.write.read_text())
        if not count:
            sys.exit(f"{options.write} has no <!-- figures --> and <!-- /figures --> lines.")
        options.write.write_text(page)


if __name__ == "__main__":
    main()
