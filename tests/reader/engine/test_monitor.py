import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from feedline.reader.engine.monitor import Monitor


def test_a_waiter_lets_go_of_the_lock_and_is_woken():
    monitor, news = Monitor(), []

    def tell():
        with monitor:
            news.append(1)
            monitor.notify_all()

    with monitor:
        threading.Thread(target=tell, daemon=True).start()
        monitor.wait_for(lambda: news, 3600)
        assert news == [1]


def test_ctrl_c_at_any_point_of_a_wait_comes_through_and_frees_the_lock():
    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(countdown) == 0:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as other:
        for point in itertools.count():
            monitor, countdown, interrupted = Monitor(), itertools.count(point, -1), False
            try:
                sys.setprofile(interrupt)
                with monitor:
                    monitor.wait(0.001)
            except KeyboardInterrupt:
                interrupted = True
            finally:
                sys.setprofile(None)
            assert other.submit(monitor.acquire, blocking=False).result()
            if not interrupted:
                break
    assert point > 5
