"""Filters are folded and packed once, and again whenever a parameter changes in any way."""

import gc
import weakref

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.cpu.device import HOST
from feedline.executor.native.prelude import WithPrelude

pytestmark = pytest.mark.skipif(not HOST.is_native, reason="the native back end is switched off")


class Model:
    def __init__(self):
        self.program, self.startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(self.program, self.startup), fluid.unique_name.guard():
            x = fluid.layers.conv2d(
                fluid.data("x", [2, 3, 1, 1]), 9, 1, param_attr="w", bias_attr=False
            )
            x = fluid.layers.batch_norm(x, "relu", is_test=True, moving_mean_name="mean")
            self.y = fluid.layers.fc(x, 5, param_attr="out", bias_attr=False)
        self.exe, self.x = fluid.Executor(fluid.CPUPlace()), np.float32([[1, 2, 3], [-1, 0, 2]])

    def new_scope(self):
        self.exe.run(self.startup, scope=(scope := fluid.Scope()))
        return scope

    def check(self, scope):
        w, mean, out = (np.array(tensor(scope, name)) for name in ("w", "mean", "out"))
        hidden = np.maximum((self.x @ w[..., 0, 0].T - mean) / np.sqrt(1 + 1e-5), 0)
        (y,) = self.exe.run(self.program, {"x": self.x[..., None, None]}, [self.y], scope=scope)
        np.testing.assert_allclose(y, hidden @ out, 1e-5, 1e-5)


def tensor(scope, name):
    return scope.find_var(name).get_tensor()


@pytest.fixture
def preludes(monkeypatch, record_at_once):
    """A weak reference to the memory that each run of a prelude filled."""
    runs, build = [], WithPrelude.__init__

    def spy(self, *args):
        build(self, *args)
        prelude = self._prelude

        def run(parameters, sizes):
            runs.append(weakref.ref(parameters[-1]))
            prelude(parameters, sizes)

        self._prelude = run

    monkeypatch.setattr(WithPrelude, "__init__", spy)
    return runs


def by_set(model, scope, folder):
    tensor(scope, "mean").set(np.full(9, -2, "float32"), fluid.CPUPlace())


def by_load(model, scope, folder):
    with fluid.scope_guard(model.new_scope()):
        fluid.io.save_persistables(model.exe, str(folder), model.program)
    with fluid.scope_guard(scope):
        fluid.io.load_persistables(model.exe, str(folder), model.program)


def by_startup(model, scope, folder):
    model.exe.run(model.startup, scope=scope)


def by_a_branch(model, scope, folder):
    with fluid.program_guard(program := fluid.Program()):
        out = program.global_block().adopt(model.program.global_block().var("out"))
        with fluid.layers.Switch() as switch, switch.case(fluid.data("go", [1], "bool")):
            fluid.layers.assign(out * 2, out)
    model.exe.run(program, {"go": np.array([True])}, scope=scope)


def by_an_average(model, scope, folder):
    with fluid.program_guard(model.program.clone(), startup := fluid.Program()):
        average = fluid.optimizer.ExponentialMovingAverage()
    model.exe.run(startup, scope=scope)
    model.exe.run(average.apply_program, scope=scope)


def by_training(model, scope, folder):
    program, startup = model.program.clone(), fluid.Program()
    with fluid.program_guard(program, startup):
        loss = fluid.layers.mean(program.global_block().var(model.y.name))
        fluid.optimizer.SGD(0.5).minimize(loss, parameter_list=["out"])
    model.exe.run(startup, scope=scope)
    model.exe.run(program, {"x": model.x[..., None, None]}, scope=scope)


@pytest.mark.parametrize(
    "change", [by_set, by_load, by_startup, by_a_branch, by_an_average, by_training]
)
def test_a_changed_parameter_is_seen(change, preludes, tmp_path):
    model = Model()
    scope = model.new_scope()
    for _ in range(3):
        model.check(scope)
    assert len(preludes) == 1
    change(model, scope, tmp_path)
    before = len(preludes)
    for _ in range(3):
        model.check(scope)
    assert len(preludes) == before + 1


def test_writes_to_memory_that_was_given_out_are_seen(preludes):
    model = Model()
    model.check(scope := model.new_scope())
    weights = np.asarray(tensor(scope, "w"), copy=False)
    for _ in range(2):
        model.check(scope)
        weights += 1
    model.check(scope)


def test_each_scope_has_copies_of_its_own_which_go_with_it(preludes):
    model = Model()
    scopes = [model.new_scope(), model.new_scope()]
    for number in (0, 1, 0, 1):
        model.check(scopes[number])
    del scopes[0]
    gc.collect()
    assert [memory() is None for memory in preludes] == [True, False]
