"""prefetch_to_device for torch and JAX."""

import contextlib
import importlib.util
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from feedline import Pipeline, prefetch_to_device
from tests.commands import run
from tests.leaks import no_leaks


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def reusing():
    array = np.empty(2, ">f4")
    for number in range(9):
        array.fill(number)
        yield array


def test_arrays_and_tensors_reach_a_torch_device(torch):
    batch = {"x": np.ones((2, 3), "f2")[::-1], "rest": [torch.ones(2).bfloat16(), "path", 3]}
    with no_leaks():
        (got,) = prefetch_to_device([batch], torch.device("meta"))
    assert (got["x"].is_meta, got["x"].dtype, got["x"].shape) == (True, torch.float16, (2, 3))
    assert (got["rest"][0].is_meta, got["rest"][1:]) == (True, ["path", 3])


def test_kept_tensors_stay_valid_though_the_source_reuses_its_array(torch):
    kept = list(prefetch_to_device(reusing(), torch.device("cpu")))
    assert [tensor.tolist() for tensor in kept] == [[n, n] for n in range(9)]


def test_the_state_follows_the_tensors_yielded(torch):
    first, second = (
        prefetch_to_device(Pipeline.range(6).batch(2), torch.device("cpu")) for _ in "12"
    )
    next(first)
    second.set_state(first.get_state())
    assert [tensor.tolist() for tensor in second] == [[2, 3], [4, 5]]


def test_a_gpu_copy_has_its_own_stream_and_is_recorded_on_the_loops(torch, monkeypatch):
    """torch's CUDA calls are stand-ins here, so this shows only their order."""
    calls = []

    @contextlib.contextmanager
    def on(stream):
        calls.append(f"enter {stream}")
        yield
        calls.append("leave")

    cuda = SimpleNamespace(
        is_available=lambda: True,
        current_device=lambda: 1,
        Stream=lambda device: f"copies on {device}",
        current_stream=lambda device: f"loop on {device}",
        stream=on,
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, to, copy: calls.append(f"to {to}") or x)
    monkeypatch.setattr(torch.Tensor, "device", torch.device("cuda:1"))
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, stream: calls.append(stream))
    list(prefetch_to_device([np.ones(2)], torch.device("cuda")))
    assert calls == ["enter copies on cuda:1", "to cuda:1", "leave", "loop on cuda:1"]


def test_a_stream_is_refused_where_there_is_none(torch):
    with pytest.raises(ValueError, match="no streams"):
        prefetch_to_device([], torch.device("cpu"), stream=0)


JAX = """
import jax, numpy as np, sys
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from feedline import prefetch_to_device

rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
(batch,) = prefetch_to_device([{"x": np.arange(4), "name": "a"}], rows)
print([shard.data.tolist() for shard in batch["x"].addressable_shards], batch["name"])
(batch,) = prefetch_to_device([np.ones(2, jax.numpy.bfloat16)], jax.devices()[1])
print(batch.device.id, batch.dtype, "cupy" in sys.modules)
try:
    list(prefetch_to_device([np.array([2**40])], rows.mesh.devices[0]))
except ValueError as error:
    print("jax_enable_x64" in str(error))
"""


def test_batches_reach_a_jax_device_or_sharding(tmp_path):
    if importlib.util.find_spec("jax") is None:
        pytest.skip("needs JAX")
    said = run(sys.executable, "-c", JAX, cwd=tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=2)
    assert said.splitlines() == ["[[0, 1], [2, 3]] a", "1 bfloat16 False", "True"]
