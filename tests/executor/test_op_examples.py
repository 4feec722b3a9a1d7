"""Every op example gives its eager results natively between guard pages, on NumPy and on CUDA."""

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.native import prelude
from tests.executor.native.support import GuardedTape
from tests.executor.support import watched
from tests.program.examples import EXAMPLES, READS_VALUES, build


def steps(example, place):
    """The fetches of two steps and the state after each, with their offsets."""
    exe, scope, results = fluid.Executor(place), fluid.Scope(), []
    main = example.main.clone()
    state = [var for var in main.list_vars() if var.persistable]
    exe.run(example.startup, scope=scope)
    with watched() as ways:
        for _ in range(2):
            fetches = example.fetches + state
            results += exe.run(main, example.feed, fetches, scope=scope, return_numpy=False)
    return [(np.array(tensor), tensor.lod()) for tensor in results], ways


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_matches_its_eager_run_on_the_cpu(name, place, record_at_once, monkeypatch):
    example = build(name)
    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_EAGER", "1")
        wanted, ways = steps(example, fluid.CPUPlace())
    assert not ways.replays
    monkeypatch.setattr(prelude, "NativeTape", GuardedTape)
    found, ways = steps(example, place)
    if isinstance(place, fluid.CPUPlace):
        monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "numpy")
        found, wanted = found + steps(example, place)[0], 2 * wanted
    for (got, got_lod), (array, lod) in zip(found, wanted, strict=True):
        assert got_lod == lod
        scale = max(1, np.abs(array.astype(float)).max(initial=0))
        np.testing.assert_allclose(got, array, rtol=0, atol=1e-4 * scale, strict=True)
    block = example.main.global_block()
    if not any(operator.op.needs_host for operator in block.walk(block.ops)):
        assert bool(ways.eager) == (name in READS_VALUES), ways.eager
