"""A reader's saved position counts what was consumed, never what was read ahead."""

import json

import pytest

import feedline
from feedline import fluid
from tests.api.paddle.fluid.readers.programs import Echo, make_loader, numbers, values
from tests.leaks import eventually

SOURCES = {
    "pipeline": lambda: feedline.Pipeline.range(8).shuffle(8, seed=1).batch(2),
    "loader": lambda: feedline.DataLoader(range(8), 2, shuffle=True, generator=1),
}


def saved(reader):
    return json.loads(json.dumps(reader.get_state()))


@pytest.mark.parametrize("steps", range(5))
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_resuming_gives_the_rest_and_the_later_epochs(places, source, steps):
    first, second = (Echo(source(), 8, places[:1]) for _ in range(2))
    first.epoch()
    first.reader.start()
    for _ in range(steps):
        first.step()
    assert eventually(lambda: first.reader.feed_reader.epoch.channel.closed)
    second.reader.set_state(saved(first.reader))
    rest = first.rest()
    first.reader.reset()
    assert len(rest) == 8 - 2 * steps
    assert [second.epoch(), second.epoch()] == [rest, first.epoch()]


@pytest.mark.parametrize("use_multiprocess", [False, True])
def test_a_state_saved_between_epochs_starts_the_next(use_multiprocess):
    never_saved = Echo(SOURCES["pipeline"]())
    expected = [never_saved.epoch() for _ in range(3)]
    first, second = (Echo(SOURCES["pipeline"](), use_multiprocess=use_multiprocess) for _ in "12")
    assert first.epoch() == expected[0] != expected[1]
    second.reader.set_state(saved(first.reader))
    assert [second.epoch(), second.epoch(), first.epoch()] == [*expected[1:], expected[1]]


def test_a_loader_of_samples_resumes_after_a_break(places):
    first, second = (
        make_loader().set_sample_generator(
            feedline.Pipeline.range(12).map(lambda x: {"x": x}), 2, places=places
        )
        for _ in range(2)
    )
    assert values(next(iter(first))) == [0, 1, 2, 3]
    second.set_state(saved(first))
    assert [values(step) for step in second] == [[4, 5, 6, 7], [8, 9, 10, 11]]


def test_states_that_cannot_work_are_refused_at_once():
    echo = Echo(numbers(2))
    with pytest.raises(TypeError, match="does not know its position"):
        echo.reader.get_state()
    assert echo.epoch() == [0, 1]
    loader = make_loader().set_batch_generator(SOURCES["loader"](), fluid.CPUPlace())
    echo.reader.decorate_tensor_provider(SOURCES["pipeline"]())
    with pytest.raises(ValueError, match="state"):
        echo.reader.set_state(saved(loader))
    echo.reader.start()
    with pytest.raises(RuntimeError, match=r"before start\(\)"):
        echo.reader.set_state(saved(echo.reader))
