import os
import sys
from types import SimpleNamespace

import pytest

from feedline import DistributedSampler
from feedline.reader import ranks
from feedline.reader.ranks import Ranks

TORCHRUN = {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1"}
SRUN = {"SLURM_PROCID": "2", "SLURM_NTASKS": "4", "SLURM_LOCALID": "0"}
ALLOCATION = {"SLURM_JOB_NODELIST": "node[1-2]"}


@pytest.fixture(autouse=True)
def no_group(monkeypatch):
    monkeypatch.setattr(ranks, "_group", None)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, (0, 1, 0)),
        ({"RANK": "3"}, (0, 1, 0)),
        (TORCHRUN, (5, 8, 1)),
        (SRUN, (2, 4, 0)),
        (SRUN | {"PMI_RANK": "6", "PMI_SIZE": "16", "MPI_LOCALRANKID": "2"}, (6, 16, 2)),
        (SRUN | {"OMPI_COMM_WORLD_RANK": "6", "OMPI_COMM_WORLD_SIZE": "16"}, (6, 16, 0)),
        (SRUN | TORCHRUN, (5, 8, 1)),
        (SRUN | ALLOCATION | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}, (2, 3, 0)),
        (SRUN | ALLOCATION | {"SLURM_PROCID": "0"}, (0, 1, 0)),  # an sbatch script, without srun
    ],
)
def test_ranks_come_from_the_launcher(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    assert ranks.current() == expected


def test_a_group_that_was_set_wins(monkeypatch):
    monkeypatch.setattr(os, "environ", TORCHRUN)
    ranks.set_group(Ranks(1, 2, 1))
    assert ranks.current() == (1, 2, 1)


@pytest.mark.parametrize("rank", ["first", "8", "-1"])
def test_a_bad_variable_is_named(monkeypatch, rank):
    monkeypatch.setattr(os, "environ", TORCHRUN | {"RANK": rank})
    with pytest.raises(ValueError, match="RANK"):
        ranks.current()


def join_torch(monkeypatch, rank, size):
    group = {
        "is_initialized": lambda: True,
        "get_rank": lambda: rank,
        "get_world_size": lambda: size,
    }
    monkeypatch.setitem(sys.modules, "torch.distributed", SimpleNamespace(**group))


def test_torchs_group_outranks_the_launcher_and_a_group_of_one(monkeypatch):
    monkeypatch.setattr(os, "environ", SRUN)
    join_torch(monkeypatch, 5, 6)
    assert ranks.current() == (5, 6, 0)
    ranks.set_group(Ranks())
    assert ranks.current() == (5, 6, 0)


@pytest.mark.parametrize(("initialized", "expected"), [(True, (1, 3, 0)), (False, (0, 1, 0))])
def test_jax_is_asked_only_once_it_has_a_group(monkeypatch, initialized, expected):
    monkeypatch.setattr(os, "environ", {})
    jax = SimpleNamespace(process_index=lambda: 1, process_count=lambda: 3)
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(
        sys.modules, "jax.distributed", SimpleNamespace(is_initialized=lambda: initialized)
    )
    assert ranks.current() == expected


def test_a_sampler_follows_a_group_that_is_made_after_it(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    sampler = DistributedSampler(range(6), shuffle=False)
    join_torch(monkeypatch, 1, 2)
    assert list(sampler) == [1, 3, 5]
