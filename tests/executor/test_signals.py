import signal

import numpy as np
import pytest

from feedline import fluid
from feedline.program.layers.layer import apply
from feedline.program.ops.base import Op

L = fluid.layers


class Signal(Op):
    """Passes its input on, and raises a signal whenever that is computed."""

    type = "signal"
    number: int

    def compute(self, ctx, x):
        ctx.machine.inspect(lambda _: signal.raise_signal(self.number), x)
        return x


def counters_around(number):
    """A program that counts twice, with a signal in between, and a way to read both counts."""
    first, second = (L.create_global_var([1], 0, "float32", persistable=True) for _ in range(2))
    L.assign(second + apply(Signal(number=number), L.increment(first)) * 0 + 1, second)
    fluid.Executor().run(fluid.default_startup_program())
    tensors = [fluid.global_scope().find_var(var.name) for var in (first, second)]
    return lambda: [np.array(tensor).item() for tensor in tensors]


@pytest.fixture
def handle():
    """Sets a handler, even where the tests were started with the signal ignored."""
    before = {}
    yield lambda number, handler: before.setdefault(number, signal.signal(number, handler))
    for number, handler in before.items():
        signal.signal(number, handler)


def test_ctrl_c_lets_the_step_finish(handle):
    handle(signal.SIGINT, signal.default_int_handler)
    counts = counters_around(signal.SIGINT)
    for step in (1, 2, 3):  # eager, then recorded
        with pytest.raises(KeyboardInterrupt):
            fluid.Executor().run()
        assert counts() == [step, step]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_handler_that_saves_sees_whole_steps(handle):
    counts, saved = counters_around(signal.SIGTERM), []
    handle(signal.SIGTERM, lambda *_: saved.append(counts()))
    for _ in range(3):
        fluid.Executor().run()
    assert saved == [[1, 1], [2, 2], [3, 3]]
