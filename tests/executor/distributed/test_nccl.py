import inspect
import operator

import pytest
from numpy.testing import assert_allclose

from feedline import fluid
from tests.executor.cuda.support import needs_compiler
from tests.executor.distributed.support import Results, needs_mpi
from tests.executor.distributed.training import Model, batches
from tests.simulated import nccl


@needs_mpi
@needs_compiler
@pytest.mark.filterwarnings("ignore:.*dropped the last")
def test_ranks_on_simulated_gpus_reduce_once_a_step_and_never_wait_for_the_device(tmp_path):
    model = Model(batches(7), fluid.cpu_places(2))
    for _ in range(3):
        model.epoch()
    for rank in Results(2, tmp_path, "on_simulated_gpus")["on_simulated_gpus"]:
        assert "fluid.CUDAPlace(group.local_rank)" in rank["shared"]
        assert (rank["reductions"], rank["waits"], rank["violations"]) == (3, [], [])
        assert_allclose(rank["state"], model.state(), atol=1e-5)


def test_the_fake_has_cupys_signatures_and_names():
    if not (binding := nccl.real_binding()):
        pytest.skip("needs CuPy")
    for name in ("get_unique_id", "NcclCommunicator", "NcclCommunicator.allReduce"):
        fake = inspect.signature(operator.attrgetter(name)(nccl))
        assert list(fake.parameters) == nccl.real_parameters(binding, name)
    for name in (b"NCCL_SUM", b"NCCL_FLOAT32", b"NCCL_FLOAT64"):
        assert b"\0" + name + b"\0" in binding
