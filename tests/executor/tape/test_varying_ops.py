"""No kernel needs the number of rows as a plain int, which would cost a recording for each."""

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.cpu.device import HOST
from feedline.executor.tape.numbers import Number
from feedline.executor.tape.recorder import Recorder
from tests.program.examples import EXAMPLES, build


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_recorded_for_any_number_of_rows(name, monkeypatch):
    example, fixers = build(name), set()
    fed = [np.array(value) for value in example.feed.values()]
    declare, fix = Recorder.input, Number.fixed

    def varying_rows(recorder, leaf, varying=(), *rest):
        is_fed = isinstance(leaf, np.ndarray) and any(np.array_equal(leaf, each) for each in fed)
        return declare(recorder, leaf, (0,) if is_fed else varying, *rest)

    def noted(number):
        fixers.add(getattr(number.symbols.label, "type", None))
        return fix(number)

    def run():
        exe, scope = fluid.Executor(), fluid.Scope()
        exe.run(example.startup, scope=scope)
        main = example.main.clone()
        fetches = [var.name for var in example.fetches]
        runs = [
            exe.run(main, example.feed, fetches, scope=scope, return_numpy=False) for _ in "abc"
        ]
        return [np.array(tensor) for tensor in runs[-1]]

    monkeypatch.setattr(type(HOST), "is_native", False)  # so that convolutions are expanded
    wanted = run()
    monkeypatch.setattr(Recorder, "input", varying_rows)
    monkeypatch.setattr(Number, "fixed", noted)
    for found, array in zip(run(), wanted, strict=True):
        np.testing.assert_allclose(found, array, 1e-4, 1e-5, strict=True)
    assert not fixers - {"shape"}  # whose result is the number itself
