"""Ranks under mpiexec are held to the places of one process."""

import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from feedline import fluid
from tests.executor.distributed.support import Results, needs_mpi
from tests.executor.distributed.training import Model, batches

pytestmark = [needs_mpi, pytest.mark.filterwarnings("ignore:.*dropped the last")]

SCENARIOS = """
    identity odd_batches uneven_shards empty_shard two_places_each dealt_batches epoch_loop fed_loop
    endless_shard running_on_after_the_end training_apart short_messages
    rewritten_state evaluation sums different_networks sharding save_position exit_after_fewer_steps
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def job(folder):
    return Results(2, folder, *SCENARIOS.split())


def in_one_process(count, places=2):
    return Model(batches(count), fluid.cpu_places(places))


def assert_states(states, model):
    assert states[0] == states[1]
    assert_allclose(states[0], model.state(), atol=1e-5)


def test_ranks_know_their_place_and_share_the_cores(job):
    share = max(1, len(os.sched_getaffinity(0)) // 2)
    for rank, (*place, threads, is_cached) in enumerate(job["identity"]):
        assert place == [rank, 2, rank]
        assert threads <= share
        assert is_cached


@pytest.mark.parametrize(
    ("scenario", "count", "places", "epochs"),
    [
        ("odd_batches", 7, 2, 3),
        ("short_messages", 7, 2, 3),
        ("uneven_shards", 6, 2, 3),
        ("two_places_each", 9, 4, 2),
    ],
)
def test_ranks_train_as_places_do(job, scenario, count, places, epochs):
    model = in_one_process(count, places)
    losses = [model.epoch() for _ in range(epochs)]
    assert_states([rank["state"] for rank in job[scenario]], model)
    local_losses = [rank["losses"] for rank in job[scenario]]
    assert_allclose(np.concatenate(local_losses, axis=-1), losses, atol=1e-5)


def test_an_empty_shard_ends_the_epoch_before_its_first_step(job):
    model = in_one_process(1)
    assert [rank["losses"] for rank in job["empty_shard"]] == [model.epoch()] * 2 == [[], []]
    assert_states([rank["state"] for rank in job["empty_shard"]], model)


def test_each_kind_of_dropped_tail_is_reported_once(job):
    assert job.errors.count("Rank 1 ran out of data") == 1
    assert job.errors.count("the epoch ended on all ranks and dropped the 1 batch that") == 1
    assert job.errors.count("Rank 0 has more training steps") == 1
    assert job.errors.count("distributed_batch_reader dropped the last 1 batch of") == 1


def test_training_without_data_parallelism_warns_at_the_users_line(job):
    assert len(re.findall(r"training\.py:\d+: UserWarning: Each of the 2 ranks", job.errors)) == 1


def test_batches_are_dealt_in_turn(job):
    assert job["dealt_batches"] == [[[0, 2]] * 2, [[1, 3]] * 2]


def test_leftover_steps_update_nothing(job):
    model = in_one_process(7)
    for _ in range(3):
        for _ in model.loader.epoch():
            model.step()
    assert_states(job["epoch_loop"], model)
    assert_states([rank["state"] for rank in job["fed_loop"]], model)
    assert [rank["steps"] for rank in job["fed_loop"]] == [4, 3]


def test_an_epoch_ends_on_a_rank_whose_shard_is_endless(job):
    model = in_one_process(4)
    for _ in range(2):
        for _ in model.loader.epoch():
            model.step()
    assert_states([rank["state"] for rank in job["endless_shard"]], model)
    assert [rank["steps"] for rank in job["endless_shard"]] == [[3, 3], [2, 2]]


def test_the_end_of_an_epoch_lasts_until_a_reset(job):
    assert job["running_on_after_the_end"][0] == [False, False, True, True, True]


def test_a_rank_may_exit_while_another_has_steps_left(job):
    model = in_one_process(7)
    for _ in model.loader.epoch():
        model.step()
    assert_states([rank["state"] for rank in job["exit_after_fewer_steps"]], model)
    assert [rank["steps"] for rank in job["exit_after_fewer_steps"]] == [4, 3]


def test_a_load_or_a_new_start_on_rank_0_reaches_all(job):
    first, second = job["rewritten_state"]
    assert first == second
    second_epoch, second_epoch_again, *restarts = first
    assert second_epoch == second_epoch_again
    model = in_one_process(4)
    model.epoch()
    assert_allclose(restarts, [model.state()] * 2, atol=1e-5)


def test_evaluation_counts_every_batch_once_and_waits_for_nobody(job):
    model = in_one_process(7)
    model.epoch()
    losses = model.epoch(model.main.clone(for_test=True))
    for rank in job["evaluation"]:
        assert_allclose(rank["total"], [np.sum(losses), 7], atol=1e-5)
    assert job["evaluation"][0]["alone"]


def test_sums(job):
    for *totals, shapes, calls in job["sums"]:
        assert totals == [3, 1.0, [2.0, 4.0], [[1, 2]]]
        assert type(totals[0]) is int
        assert "ValueError" in shapes and "[[2], [3]]" in shapes
        assert "Rank 1 and rank 0 are in different calls" in calls


def test_different_networks_are_refused(job):
    for error in job["different_networks"]:
        assert "Rank 1 and rank 0 are training different programs" in error


def test_data_is_sharded_by_the_group(job):
    assert job["sharding"] == [
        {"padded": [0, 2, 4, 6], "kept": [0, 2, 4, 6], "sampled": [0, 2, 4, 6]},
        {"padded": [1, 3, 5, 0], "kept": [1, 3, 5], "sampled": [1, 3, 5]},
    ]


def test_a_position_saved_on_two_ranks_resumes_on_three(job, folder):
    def global_batches(ranks):
        return [sorted(np.concatenate(parts)) for parts in zip(*ranks, strict=True)]

    unbroken = global_batches(job["save_position"])
    resumed = global_batches(Results(3, folder, "resume_position")["resume_position"])
    assert len(unbroken) == 10 and unbroken[:5] != unbroken[5:]
    assert resumed == unbroken[2:]
