"""Each of these jobs would run for ever if a failure on one rank did not end it."""

import pytest

from tests.executor.distributed.support import SCENARIOS, launch, needs_mpi

pytestmark = needs_mpi


@pytest.mark.parametrize(
    ("scenario", "shown"),
    [
        ("raising", ["KeyError: 'a missing key'", "rank 1 failed"]),
        ("raising_reader", ["OSError: the disk is on fire", "in source"]),
        ("raising_on_a_thread", ["KeyError: 'a missing key'", "rank 1 failed"]),
        ("killed", ["Killed"]),
        ("exiting_unseen", ["no such dataset", "Rank 1 has exited"]),
        ("hiding_an_error_in_a_step", ["holds 42", "rank 1 failed"]),
        ("summing_after_an_exit", ["Rank 1 has exited, but rank 0 needs it for sum()"]),
        ("summing_after_finalize", ["Rank 1 has exited"]),
    ],
)
def test_one_failure_ends_the_job(tmp_path, scenario, shown):
    done = launch(2, SCENARIOS, tmp_path, scenario, GRACE_SECONDS="0.1")
    assert done.returncode != 0
    for text in shown:
        assert text in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("scenario", "status", "shown"),
    [("raising", 1, "KeyError: 'a missing key'"), ("raising_system_exit", 4, "rank 1 failed")],
)
def test_under_feedline_run(tmp_path, scenario, status, shown):
    done = launch(2, "-m", "feedline", "run", SCENARIOS, tmp_path, scenario)
    assert done.returncode == status
    assert shown in done.stderr


def test_sys_exit_ends_the_job_with_its_status(tmp_path):
    assert launch(2, SCENARIOS, tmp_path, "exiting_with_3").returncode == 3


def test_under_feedline_run_a_failure_before_init_ends_the_job(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, feedline; assert os.environ['PMI_RANK'] == '0', 'too early'; "
        "feedline.distributed.init()"
    )
    done = launch(2, "-m", "feedline", "run", tmp_path / "job.py")
    assert done.returncode != 0
    assert "AssertionError: too early" in done.stderr


def test_a_rank_that_fails_before_init_is_not_awaited_for_ever():
    script = (
        "import os; from feedline.executor.distributed import group, launch; "
        "launch.START_SECONDS = 1; assert os.environ['PMI_RANK'] == '0', 'too early'; group.init()"
    )
    done = launch(2, "-c", script)
    assert done.returncode != 0
    assert "too early" in done.stderr
    assert "_wait_for_every_rank_to_call_init" in done.stderr
