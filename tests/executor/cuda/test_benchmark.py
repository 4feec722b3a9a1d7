"""The GPU benchmark runs from end to end. Figures from a simulated device mean nothing."""

import math

import pytest

from benchmarks import gpu
from tests.simulated.modules import simulate


def test_it_fails_without_a_gpu():
    with simulate(0), pytest.raises(SystemExit, match="needs a GPU"):
        gpu.main([])


def test_it_takes_every_measure(cuda, capsys, monkeypatch):
    monkeypatch.setattr(gpu, "BATCH_SIZE", 4)
    gpu.main(["--rounds=1", "--steps=2", "--side=4"])
    report = capsys.readouterr().out
    for measure in ("upload of", "hidden", "on against off", "mlp", "lenet"):
        assert measure in report


@pytest.mark.parametrize(("name", "weights"), [("mlp", 199_210), ("lenet", 33_580)])
def test_torch_trains_a_network_of_the_same_size(name, weights):
    pytest.importorskip("torch")
    gpu.torch_epoch(name, gpu.digit_samples(8), workers=0, device="cpu")()
    ours = gpu.fluid_program(name)[0].all_parameters()
    assert sum(math.prod(parameter.shape) for parameter in ours) == weights
    assert sum(parameter.numel() for parameter in gpu.torch_network(name).parameters()) == weights
