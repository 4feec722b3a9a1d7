import os

import numpy as np
import pytest

from feedline import fluid
from feedline.distributed import Group
from tests.executor.distributed.support import launch, needs_mpi

WITHOUT_MPI4PY = "import sys; sys.modules['mpi4py'] = None; "
INIT = "from feedline.distributed import init; group = init(); "


def test_without_a_launcher_the_group_is_of_one_and_needs_no_mpi4py():
    done = launch(0, "-c", WITHOUT_MPI4PY + INIT + "group.barrier(); print(group, group.sum(2))")
    assert done.stdout == "Group(rank=0, size=1, local_rank=0) 2\n"


def test_under_a_launcher_the_missing_extra_is_named():
    done = launch(0, "-c", WITHOUT_MPI4PY + INIT, PMI_RANK="0", PMI_SIZE="2")
    assert "pip install 'feedline[mpi]'" in done.stderr


@needs_mpi
def test_a_launcher_that_mpi_does_not_know_is_refused():
    done = launch(0, "-c", INIT, RANK="1", WORLD_SIZE="2")
    assert "started 2 processes, but MPI has 1" in done.stderr


@needs_mpi
def test_a_thread_variable_is_left_alone():
    count = "import threadpoolctl as t; print(t.threadpool_info()[0]['num_threads'], end='')"
    threads = min(2, len(os.sched_getaffinity(0)))
    assert launch(2, "-c", INIT + count, OPENBLAS_NUM_THREADS="2").stdout == f"{threads}" * 2


@needs_mpi
def test_a_worker_that_imports_the_script_has_its_parents_place(tmp_path):
    (tmp_path / "job.py").write_text(f"{INIT}\ndef rank(_):\n    return group.rank\n")
    mapped = "feedline.Pipeline.range(1).map(job.rank, num_parallel_calls=1, backend='process')"
    done = launch(2, "-c", f"import feedline, job; print(*{mapped}, end='')", cwd=tmp_path)
    assert sorted(done.stdout) == ["0", "1"], done.stderr


def test_sum_returns_a_wide_copy():
    counts = np.array([200, 1], np.uint8)
    total = Group(0, 1, 0).sum(counts)
    assert (total.tolist(), total.dtype) == ([200, 1], np.int64)
    with pytest.raises(TypeError, match="takes a number or an array of numbers, not 'loss'"):
        Group(0, 1, 0).sum("loss")


def test_distributed_batch_reader_follows_paddles_variables(monkeypatch):
    share = fluid.contrib.reader.distributed_batch_reader
    assert list(share(lambda: range(3))()) == [0, 1, 2]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert list(share(lambda: range(4))()) == [1, 3]
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    assert list(share(lambda: range(8))()) == [1, 4]
    monkeypatch.setenv("PADDLE_TRAINER_ID", "3")
    with pytest.raises(ValueError, match="PADDLE_TRAINER_ID is '3'"):
        share(lambda: range(8))
