"""One recording at many sizes: views, indexing, host tables and loops, each against NumPy."""

import gc
import weakref

import numpy as np
import pytest

from feedline.executor.cpu.device import HOST
from feedline.executor.opening import open_device
from feedline.executor.tape.ir import NotTraceable
from feedline.executor.tape.recorder import Recorder
from feedline.executor.tape.sizes import same
from feedline.executor.tape.tables import HostTable
from tests.executor.tape.kernels import check_replay, record


def draws(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def offsets(*lengths):
    return HostTable(np.cumsum([0, *lengths]))


@pytest.fixture
def device(place):
    return open_device(place)


def test_arithmetic_stays_symbolic_and_leaves_no_guard():
    recorder = Recorder(HOST)
    n, m = recorder.input(np.zeros((6, 4)), (0, 1)).shape
    lines = len(recorder.symbols.lines)
    assert same((n + 1) * (m - 1) - n * m, m - n - 1)
    assert same((n * n * m + n * m) // (n + 1), n * m)
    assert (n * 8 // (n * 2), n * 6 % 3, n - n, n + 1 > n) == (4, 0, 0, True)
    assert len(recorder.symbols.lines) == lines


@pytest.mark.parametrize(
    ("choose", "served", "refused"),
    [(lambda n: n > 4, 5, 4), (int, 6, 7), (lambda n: n % 3 == 0, 9, 8), (np.arange, 6, 5)],
)
def test_a_choice_by_size_is_guarded(choose, served, refused):
    def kernel(machine, x):
        machine.label = "chooser"
        x += float(np.sum(choose(x.shape[0])))
        return []

    recording, untouched = record(HOST, kernel, np.zeros(6), varying=(0,)), np.zeros(refused)
    check_replay(recording, HOST, kernel, np.zeros(served))
    assert recording.run([untouched]) is None
    assert (recording.refusal, untouched.any()) == ("chooser", False)


@pytest.mark.parametrize("other", [np.zeros((6, 3)), np.zeros((6, 2), "float32"), np.zeros(6)])
def test_what_was_not_declared_to_vary_is_guarded(other):
    recording = record(HOST, lambda _, x: [x * 2], np.zeros((6, 2)), varying=(0,))
    assert recording.run([other]) is None


def views(machine, x):
    xp, (n, _, m) = machine.xp, x.shape
    yield from (x[1:], x[::-1], x[-1], x[:, None, ::2, 1:-1], x[n // 2 :: 3], x[..., m - 2])
    yield from (x.reshape(-1, m), x.T.reshape(m, -1), x[:, 1:].reshape(n, 3 * m), x[:, 5:])
    yield from (xp.moveaxis(x, 0, -1), xp.flip(x, 2), xp.expand_dims(x, (0, 2)), xp.roll(x, 1, 1))
    yield from (xp.tile(x, (2, 1)), x.repeat(2, 0), xp.stack([x, x], 1), *xp.split(x, [1], 2))


def scalars(machine, x):
    xp, n = machine.xp, x.shape[0]
    yield from (x.sum(0) / x.size, x * (1 / n), x.astype("float32") * n**-0.5, x.mean((0, 2)))
    yield from (xp.full(2, n, "int32"), xp.arange(n), xp.arange(1, x.size, 4), n * 2 + 1, 1 / n)


def calls(machine, x):
    xp = machine.xp
    yield from (x.argmax(0), x.argmin(-1, keepdims=True), xp.argsort(x, 0), xp.sort(x, -1))
    yield from (xp.cumsum(x, 0), x.prod((0, 1)), (x > 0).any(1), (x > -2).all(0))


def indexing(machine, x):
    xp, (n, _, m) = machine.xp, x.shape
    rows, columns = xp.arange(2 * n) * 3 % n - 1, xp.arange(2 * n) % 4 - 2
    yield from (x[rows], x.take(rows.reshape(2, n), 0), x[:, columns], x[rows, columns])
    yield from (x[rows, :, columns], x[1, :, columns], x.take(rows), x[rows[:, None], columns])
    yield xp.take_along_axis(x, x.argmax(2, keepdims=True), 2)
    total, most, flipped = xp.zeros_like(x), xp.zeros((n, m), "int32"), xp.zeros_like(x)
    xp.add.at(total, rows, x[rows])
    xp.add.at(total, (rows, columns), 1.0)
    xp.maximum.at(most, rows, (x[rows, columns] * 9).astype("int32"))
    flipped[:, xp.arange(4)[::-1]] = x
    yield from (total, most, flipped)


@pytest.mark.parametrize("kernel", [views, scalars, calls, indexing])
def test_one_recording_serves_other_sizes(kernel, device):
    recording = record(device, kernel, draws(6, 4, 5), varying=(0, 2))
    for n, m in [(6, 5), (3, 3), (21, 8), (6, 5)]:
        check_replay(recording, device, kernel, draws(n, 4, m), tolerance=1e-6)


@pytest.mark.parametrize("recorded", [0, 1, 70])
def test_sizes_of_zero_and_one_are_ordinary(recorded, device):
    def kernel(machine, x, w):
        y = machine.xp.maximum(x @ w.T, 0)
        return y, y.sum(0), y.T @ x, (x * x).sum()

    with device.active():
        recorder = Recorder(device)
        x, w = device.upload(draws(recorded, 64)), device.upload(draws(80, 64))
        recording = recorder.finish(kernel(recorder, recorder.input(x, (0,)), recorder.input(w)))
    for rows in (0, 1, 12, 2):
        check_replay(recording, device, kernel, draws(rows, 64), draws(80, 64))


def test_a_bad_index_is_an_error():
    recording = record(HOST, lambda _, x, i, j: [x[i, j]], draws(3, 4), *np.zeros((2, 2), int))
    for i, j in [(3, 0), (0, 4), (1, -5), (-4, 0)]:
        with pytest.raises(IndexError):
            recording.run([draws(3, 4), np.array([0, i]), np.array([0, j])])


def spans(table):
    if (np.diff(table) < 0).any():
        raise ValueError("the offsets fall")
    return np.stack([table[:-1], np.diff(table)], 1), int(table[-1])


def recurrent(machine, x, table):
    """Carries a state forward, then a gradient backward through what each iteration made."""
    xp, (steps, total), frames = machine.xp, machine.derive(spans, table), []
    y, dx = machine.lasting((total, 3), x.dtype), xp.empty_like(x)
    state, unread = xp.ones(3, x.dtype), xp.zeros(3, x.dtype)
    for start, rows in machine.steps(steps):
        hidden = xp.tanh(x[start : start + rows] + state + unread)
        state[...] = hidden.sum(0) / (rows + 1) + xp.arange(rows).sum()
        unread += 0.1
        y[start : start + rows] = hidden * 2
        frames.append(hidden)
    for start, rows in machine.steps(steps, reverse=True):
        dx[start : start + rows] = frames.pop() * state
        state *= 0.5
    return y, dx, state, steps, machine.constant(table) + 1


@pytest.mark.parametrize("recorded", [(2, 3, 2), (4,), ()])
def test_a_loop_is_recorded_once_for_all_tables(recorded, device):
    recording = record(device, recurrent, draws(sum(recorded), 3), offsets(*recorded), varying=(0,))
    for lengths in [(3, 0, 1, 5), (1, 3, 0, 5), (), (40, 2), (1,)]:
        check_replay(recording, device, recurrent, draws(sum(lengths), 3), offsets(*lengths))


def test_a_table_that_reaches_past_its_array_is_refused_and_a_bad_one_raises():
    recording = record(HOST, recurrent, draws(7, 3), offsets(2, 5), varying=(0,))
    assert recording.run([draws(7, 3), offsets(2, 6)]) is None
    with pytest.raises(ValueError, match="offsets fall"):
        recording.run([draws(7, 3), offsets(9, -2)])


def _choosing(machine, x, table):
    for _, rows in machine.steps(machine.derive(spans, table)[0]):
        x += rows > 2
    return []


def _leaking(machine, x, table):
    for _ in machine.steps(machine.derive(spans, table)[0]):
        last = x + 1
    return [last]


@pytest.mark.parametrize("kernel", [_choosing, _leaking, lambda _, x, table: [x * table[-1]]])
def test_what_differs_by_iteration_or_reads_a_table_is_not_recorded(kernel):
    with pytest.raises(NotTraceable):
        record(HOST, kernel, draws(7, 3), offsets(2, 5), varying=(0,))


def test_inputs_come_by_reference_in_any_layout_and_are_not_kept():
    def kernel(machine, state):
        state += 1
        return state, state[::-1], "constant", state.reshape(-1)

    first = draws(3, 4)
    recording, state = record(HOST, kernel, first), np.zeros((4, 3)).T
    same_state, flipped, constant, _ = recording.run([state])
    assert same_state is state and (state == 1).all() and constant == "constant"
    assert flipped.flags.c_contiguous and not np.shares_memory(flipped, state)
    assert np.shares_memory(recording.run([first])[-1], first)
    watched = weakref.ref(first)
    del first
    gc.collect()
    assert watched() is None


def test_recordings_share_the_arena_even_when_one_interrupts_another():
    inner = record(HOST, lambda _, x: [(x + 5) @ (x + 6)], draws(8, 8))

    def outer(machine, x):
        held = x + 1
        machine.inspect(lambda _: inner.run([draws(8, 8)]), held)
        return [held @ x]

    recording = record(HOST, outer, draws(8, 8))
    check_replay(recording, HOST, outer, draws(8, 8))
    block = HOST.arena.block
    inner.run([draws(8, 8)])
    assert HOST.arena.block is block
