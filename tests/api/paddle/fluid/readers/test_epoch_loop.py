"""`for step in reader.epoch()`."""

import warnings

import pytest

from tests.api.paddle.fluid.readers.programs import Echo, numbers
from tests.leaks import no_leaks


@pytest.mark.parametrize("count", [0, 1, 5])
def test_the_body_runs_once_for_each_batch(places, count):
    echo = Echo(numbers(count), places=places[:1])
    for _ in range(2):
        assert [(i, echo.step()) for i in echo.reader.epoch()] == [(i, [i]) for i in range(count)]


@pytest.mark.parametrize(("drop_last", "tail"), [(True, []), (False, [[4]])])
def test_a_step_waits_for_a_batch_for_every_place(places, drop_last, tail):
    echo = Echo(numbers(5), 1, places, drop_last=drop_last)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [echo.step() for _ in echo.reader.epoch()] == [[0, 1], [2, 3], *tail]
    assert len(caught) == drop_last


def test_leaving_the_loop_resets_the_reader(places):
    echo = Echo(numbers(50), places=places[:1])
    with no_leaks():
        for _ in echo.reader.epoch():
            echo.step()
            break
        with pytest.raises(KeyError):
            for _ in echo.reader.epoch():
                raise KeyError(echo.step())
    assert echo.epoch() == list(range(50))


def test_a_source_error_is_raised_by_the_loop():
    echo, seen = Echo(lambda: ([[6 // i]] for i in (2, 1, 0))), []
    with pytest.raises(ZeroDivisionError):
        for _ in echo.reader.epoch():
            seen += echo.step()
    assert seen == [3, 6]


def test_a_body_that_reads_nothing_is_an_error_and_not_an_endless_loop():
    with pytest.raises(RuntimeError, match="took no batch"):
        list(Echo(numbers(2)).reader.epoch())
