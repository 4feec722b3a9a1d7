import numpy as np
import pytest

from feedline import fluid


class Net:
    """A small classifier with Adam, whose state is in the current scope."""

    def __init__(self):
        self.main, self.startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            x, label = fluid.data("x", [None, 3]), fluid.data("label", [None, 1], "int64")
            hidden = fluid.layers.batch_norm(fluid.layers.fc(x, 4, name="net/in"), act="relu")
            self.chances = fluid.layers.fc(hidden, 2, act="softmax")
            self.loss = fluid.layers.mean(fluid.layers.cross_entropy(self.chances, label))
            fluid.optimizer.Adam(0.1).minimize(self.loss)
        self.exe = fluid.Executor(fluid.CPUPlace())
        self.feed = {"x": np.eye(3, dtype="float32"), "label": np.array([[0], [1], [1]])}

    def step(self):
        return self.exe.run(self.main, self.feed, [self.loss])[0]

    def state(self):
        names = [var.name for var in self.main.list_vars() if var.persistable]
        return {name: np.array(fluid.global_scope().find_var(name).get_tensor()) for name in names}


@pytest.fixture
def net():
    with fluid.scope_guard(fluid.Scope()):
        net = Net()
        net.exe.run(net.startup)
        net.step()
        yield net
