"""Each of these jobs would run for ever if a failure on one rank did not end it."""

import pytest

from tests.executor.distributed.support import SCENARIOS, launch, needs_mpi

pytestmark = needs_mpi


@pytest.mark.parametrize(
    ("scenario", "shown"),
    [
        ("raising", ["KeyError: 'a missing key'", "rank 1 failed"]),
        ("raising_reader", ["OSError: the disk is on fire", "in source"]),
        ("killed", ["Killed"]),
        ("exiting_unseen", ["no such dataset", "Rank 1 has exited"]),
        ("hiding_an_error_in_a_step", ["holds 42", "rank 1 failed"]),
        ("summing_after_an_exit", ["Rank 1 has exited, but rank 0 needs it for sum()"]),
    ],
)
def test_one_failure_ends_the_job(tmp_path, scenario, shown):
    done = launch(2, SCENARIOS, tmp_path, scenario)
    assert done.returncode != 0
    for text in shown:
        assert text in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("scenario", "status", "shown"),
    [("raising", 1, "KeyError: 'a missing key'"), ("exiting_with_3", 3, "rank 1 failed")],
)
def test_under_feedline_run(tmp_path, scenario, status, shown):
    done = launch(2, "-m", "feedline", "run", SCENARIOS, tmp_path, scenario)
    assert done.returncode == status
    assert shown in done.stderr
