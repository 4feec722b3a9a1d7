"""The GPU benchmark runs from end to end. Figures from a simulated device mean nothing."""

import math
import re

import pytest

from benchmarks import gpu, gpu_memory
from tests.commands import ROOT
from tests.simulated.modules import simulate


def test_it_fails_without_a_gpu():
    with simulate(0), pytest.raises(SystemExit, match="needs a GPU"):
        gpu.main([])


def test_it_writes_every_measure_into_the_manual(cuda, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "BATCH_SIZE", 4)
    monkeypatch.setattr(gpu_memory, "bottlenecks", lambda: [(2, 1, True)])
    before, page = (ROOT / "docs" / "cuda.md").read_text(), tmp_path / "cuda.md"
    page.write_text(before)
    gpu.main(["--rounds=1", "--steps=2", "--side=8", f"--write={page}"])
    head, figures, tail = re.split("<!-- /?figures -->", page.read_text())
    assert before.startswith(head) and before.endswith(tail)
    for measure in ("ResNet-50", "upload of", "hidden", "on against off", "mlp", "lenet"):
        assert measure in figures


@pytest.mark.parametrize(("name", "weights"), [("mlp", 199_210), ("lenet", 33_580)])
def test_torch_trains_a_network_of_the_same_size(name, weights):
    pytest.importorskip("torch")
    gpu.torch_epoch(name, gpu.digit_samples(8), workers=0, device="cpu")()
    ours = gpu.fluid_program(name)[0].all_parameters()
    assert sum(math.prod(parameter.shape) for parameter in ours) == weights
    assert sum(parameter.numel() for parameter in gpu.torch_network(name).parameters()) == weights
