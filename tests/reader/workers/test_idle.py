import os
import threading
import time

import pytest

from feedline.reader.workers import IdleWorkers, WorkerError
from tests.leaks import no_leaks


def test_a_second_borrower_gets_its_own_pool_and_only_one_is_kept():
    with no_leaks():
        idle = IdleWorkers()
        first, second = (idle.borrow(os.getpid, 1, "pids") for _ in range(2))
        idle.give_back(first, persistent=True)
        idle.give_back(second, persistent=True)
        assert first.closed
        assert idle.borrow(abs, 1, "sizes") is second
        assert second.result(second.submit(-3), 60) == 3
        idle.give_back(second)
        del idle
        assert second.closed


def test_a_kept_pool_that_is_busy_or_cannot_load_is_closed():
    with no_leaks():
        idle = IdleWorkers()
        busy = idle.borrow(time.sleep, 1, "sleep")
        busy.submit(600)
        idle.give_back(busy, persistent=True)
        fresh = idle.borrow(abs, 1, "sizes")
        assert busy.closed
        idle.give_back(fresh, persistent=True)
        with pytest.raises(WorkerError, match="cannot send"):
            idle.borrow(threading.Lock().locked, 1, "lock")
        assert fresh.closed
