"""Small programs for the tests of Fluid's readers."""

import numpy as np
import pytest

from feedline import fluid


class Echo:
    """A program that fetches what its reader delivers: one int64 column."""

    def __init__(self, source=None, capacity=2, places=None, **options):
        places = places or [fluid.CPUPlace()]
        self.program = fluid.Program()
        with fluid.program_guard(self.program, fluid.Program()):
            declared = fluid.data("x", [None, 1], "int64")
            self.reader = fluid.layers.create_py_reader_by_data(capacity, [declared], **options)
            self.x = fluid.layers.read_file(self.reader)
        if source is not None:
            self.reader.decorate_tensor_provider(source)
        if len(places) > 1:
            self.program = fluid.CompiledProgram(self.program).with_data_parallel(places=places)
        self.executor = fluid.Executor(places[0])

    def step(self):
        return self.executor.run(self.program, fetch_list=[self.x])[0].ravel().tolist()

    def rest(self, ending=fluid.core.EOFException, match=None):
        """All values up to the exception that must end them."""
        seen = []
        with pytest.raises(ending, match=match):
            while True:
                seen += self.step()
        return seen

    def epoch(self):
        self.reader.start()
        seen = self.rest()
        self.reader.reset()
        return seen


def numbers(count):
    return lambda: ([np.array([[i]])] for i in range(count))


def make_loader(shape=(None, 1), lod_level=0, **options):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        x = fluid.data("x", list(shape), "int64", lod_level)
        return fluid.io.DataLoader.from_generator([x], 2, **options)


def values(step):
    return [value for feed in step for value in np.array(feed["x"]).ravel().tolist()]
