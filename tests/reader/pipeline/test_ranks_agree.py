"""Set-ups in which ranks would repeat data or draws, or wait for each other for ever."""

import sys
import warnings

import pytest

from feedline import Pipeline
from tests.commands import run
from tests.executor.distributed.support import MPIEXEC, needs_mpi
from tests.reader.pipeline.helpers import on_ranks, opaque


def draw(x, rng):
    return rng.random()


def test_two_random_maps_with_one_seed_warn():
    once = Pipeline.range(3).random_map(draw, seed=1)
    with pytest.warns(UserWarning, match="seed of an earlier random_map") as caught:
        once.shuffle(3).batch(2).random_map(draw, seed=1)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        once.random_map(draw, seed=2).random_map(draw).random_map(draw)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (lambda p: p.filter(bool).batch(2).prefetch(), r"filter\(bool\)"),
        (lambda p: p.bucket_by_sequence_length(int, [3], [2, 2]), "bucket_by"),
        (lambda p: p.map(lambda x: [x]).pack(2).take(100), "pack"),
    ],
)
def test_unequal_steps_after_shard_warn(rest, cause):
    for sharded in Pipeline.range(9).shard(2, 0), on_ranks(2, Pipeline.range(9).shard)[0]:
        with pytest.warns(UserWarning, match=f"{cause}.* follows shard.*end_together") as caught:
            iter(rest(sharded))
        assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "pipeline",
    [
        opaque(9).filter(bool).shard(2, 0, remainder="drop").batch(2),
        Pipeline.range(9).shard(2, 0).filter(bool).repeat().take(5),
        Pipeline.range(9).repeat().shard(2, 0).filter(bool).batch(2).take(5),
        Pipeline.range(9).shard(2, 0, remainder="keep").filter(bool),
        Pipeline.range(9).shard(2, 0, remainder="pad").ignore_errors(),
        Pipeline.range(9).shard(2, 0).filter(bool).end_together(),
        opaque(9).shard(2, 0, remainder="pad").map(abs, deterministic=False).shuffle(3),
        Pipeline.range(9).shard().filter(bool),
    ],
    ids=repr,
)
def test_equal_or_wanted_steps_do_not_warn(pipeline):
    with warnings.catch_warnings(action="error"):
        assert list(pipeline)


def test_a_shard_made_before_the_group_is_an_error():
    early = Pipeline.range(4).shard().shuffle(4).batch(2)
    with pytest.raises(RuntimeError, match="before this process joined its 2 ranks"):
        on_ranks(2, lambda: iter(early))


def test_an_unseeded_mix_cannot_be_sharded():
    with pytest.raises(ValueError, match="without a seed"):
        on_ranks(2, Pipeline.sample_from_datasets([Pipeline.range(2)] * 2).shard)


def test_end_together_needs_a_group_and_the_last_place():
    with pytest.raises(RuntimeError, match="no process group"):
        on_ranks(2, lambda: list(opaque(2).end_together()))
    with pytest.raises(ValueError, match="last stage"):
        iter(opaque(2).end_together().batch(2))


RANK = """
import os, sys
from feedline import Pipeline, distributed

if sys.argv[1:]:
    import torch.distributed
    rank = int(os.fork() > 0)
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
else:
    rank = distributed.init().rank
uneven = Pipeline.range(10).shard().filter(lambda x: x % 2 or x < 4)
assert list(uneven.end_together()) == [[0, 2], [1, 3]][rank]
padded = iter(uneven.end_together("pad"))
seen = [next(padded) for _ in range(3)]
rest = iter(uneven.end_together("pad"))
rest.set_state(padded.get_state())
assert seen + list(rest) == [[0, 2, 0, 2, 0], [1, 3, 5, 7, 9]][rank]
try:
    list(uneven.filter(lambda x: x % 2).end_together("pad"))
except RuntimeError as error:
    os.write(1, f"{error}\\n".encode())
"""


@pytest.mark.parametrize("group", ["torch", pytest.param("feedline", marks=needs_mpi)])
def test_real_ranks_end_together(group, tmp_path):
    (tmp_path / "job.py").write_text(RANK)
    if group == "torch":
        pytest.importorskip("torch")
        output = run(sys.executable, "job.py", tmp_path / "store", cwd=tmp_path)
    else:
        output = run(MPIEXEC, "-n", "2", sys.executable, "job.py", cwd=tmp_path)
    assert output.count("1 of 2 ranks have no elements") == 2
