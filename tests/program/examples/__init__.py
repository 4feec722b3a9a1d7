"""Small programs that between them use every op. Adding an op means adding one here.

Each file is a family, whose `EXAMPLES` maps names to functions that take `Inputs` and return
variables. `build(name)` gives one with its feed and gradients. Every example is deterministic.
A family's `READS_VALUES` names those with an op that turns out not to be recordable.
"""

import importlib
import pkgutil
from typing import NamedTuple

import numpy as np

from feedline import fluid
from feedline.program.graph import Role

L = fluid.layers

_MODULES = {
    module.name: importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
}
FAMILIES = {name: module.EXAMPLES for name, module in _MODULES.items()}
READS_VALUES = {
    name for module in _MODULES.values() for name in vars(module).get("READS_VALUES", ())
}
EXAMPLES = {name: example for family in FAMILIES.values() for name, example in family.items()}
_REPEATED = [name for name in EXAMPLES if sum(name in each for each in FAMILIES.values()) > 1]
assert not _REPEATED, f"two families use the names {_REPEATED}"


class Inputs:
    """Declares a program's inputs, and keeps the values to feed them."""

    def __init__(self, dtype):
        self.dtype, self.feed, self.rng = dtype, {}, np.random.default_rng(0)

    def given(self, values, lengths=(), gradient=True):
        array = np.array(values)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        var = fluid.data(f"x{len(self.feed)}", array.shape, array.dtype, len(lengths))
        var.stop_gradient = not gradient
        self.feed[var.name] = (
            fluid.create_lod_tensor(array, lengths, fluid.CPUPlace()) if lengths else array
        )
        return var

    def __call__(self, *shape):
        return self.given(self.rng.standard_normal(shape))

    def positive(self, *shape):
        return self.given(self.rng.uniform(0.1, 0.9, shape))

    def distribution(self, rows, classes):
        return self.given(self.rng.dirichlet([1] * classes, rows), gradient=False)

    def sequences(self, *shape, lengths=((0, 3, 1, 0, 2),)):
        return self.given(self.rng.standard_normal((6, *shape)), lengths)

    def sizes(self, *values):
        return self.given(np.array(values, "int32"))


class Example(NamedTuple):
    main: fluid.Program
    startup: fluid.Program
    feed: dict
    outputs: list
    loss: fluid.Variable | None  # None where there is nothing to differentiate, or an optimizer
    gradients: dict  # of the loss, by the name of an input or a parameter

    @property
    def fetches(self):
        return [*self.outputs, *self.gradients.values()]


def build(name, dtype="float32"):
    main, startup, inputs = fluid.Program(), fluid.Program(), Inputs(dtype)
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        made = EXAMPLES[name](inputs)
        outputs = list(made) if isinstance(made, list | tuple) else [made]
        return Example(main, startup, inputs.feed, outputs, *_differentiate(main, outputs))


def _differentiate(main, outputs):
    block = main.global_block()
    floats = [v for v in outputs if v.numpy_dtype.kind == "f" and not v.stop_gradient]
    if not floats or any(op.role is Role.OPTIMIZE for op in block.ops):
        return None, {}
    loss = L.sums([L.reduce_sum(L.sin(v)) for v in floats])  # sin weights each element differently
    leaves = [v for v in block.vars.values() if v.is_data or v.persistable]
    pairs = zip(leaves, fluid.gradients(loss, leaves), strict=True)
    return loss, {leaf.name: gradient for leaf, gradient in pairs if gradient is not None}
