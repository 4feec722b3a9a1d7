"""Every op example gives the same results recorded as eager, and on CUDA as on the CPU."""

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.plan.runner import Runner
from tests.program.examples import EXAMPLES, FAMILIES, build

# These read values or carry a LoD, so they always run eagerly.
NEVER_RECORDED = {*FAMILIES["sequences"], "constants", "reshape_by_tensors", "slice_by_tensors"}


def two_steps(example, place):
    """The fetches of each step and the state after it, with their offsets."""
    exe, scope, results = fluid.Executor(place), fluid.Scope(), []
    state = [var for var in example.main.list_vars() if var.persistable]
    exe.run(example.startup, scope=scope)
    for _ in range(2):
        results += exe.run(
            example.main, example.feed, example.fetches + state, scope=scope, return_numpy=False
        )
    return [(np.array(tensor), tensor.lod()) for tensor in results]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_matches_its_eager_run_on_the_cpu(name, place, monkeypatch):
    example = build(name)
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "_record", lambda *_: None)
        wanted = two_steps(example, fluid.CPUPlace())
    example.main.plans.clear()
    for (got, got_lod), (array, lod) in zip(two_steps(example, place), wanted, strict=True):
        assert got_lod == lod
        scale = max(1, np.abs(array.astype(float)).max())
        np.testing.assert_allclose(got, array, rtol=0, atol=1e-4 * scale, strict=True)
    (plan,) = example.main.plans.values()
    assert bool(plan._runner._recordings) == (name not in NEVER_RECORDED)
