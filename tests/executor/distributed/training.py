"""One small network, trained alike by ranks and by the places of one process."""

from contextlib import contextmanager, suppress

import numpy as np

from feedline import fluid

layers = fluid.layers


@contextmanager
def fresh_programs():
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        yield


def batches(count):
    random = np.random.default_rng(0)
    return [
        (random.normal(size=(rows, 3)).astype("float32"), random.integers(0, 8, (rows, 1)))
        for rows in ([6, 4, 5] * count)[:count]
    ]


class Model:
    """It has all that keeps state: batch norm, a schedule, Adam and a lazily updated table."""

    def __init__(self, source=(), places=None, seed=1, iterable=False, width=4):
        places = places or [fluid.CPUPlace()]
        self.main, self.startup = fluid.default_main_program(), fluid.default_startup_program()
        self.startup.random_seed = seed
        x, ids = fluid.data("x", [None, 3]), fluid.data("ids", [None, 1], "int64")
        self.loader = fluid.io.DataLoader.from_generator([x, ids], 4, iterable=iterable)
        self.loader.set_batch_generator(lambda: iter(source), places)
        hidden = layers.batch_norm(layers.fc(x, width, bias_attr=False), act="tanh")
        hidden += layers.embedding(ids, [8, width], is_sparse=True)
        self.loss = layers.mean(layers.square(layers.fc(hidden, 1) - 1))
        test = self.main.clone(for_test=True)
        clip = fluid.clip.GradientClipByGlobalNorm(1.0)
        rate = layers.exponential_decay(0.05, 2, 0.8)
        fluid.optimizer.Adam(rate, lazy_mode=True, grad_clip=clip).minimize(self.loss)
        self.exe = fluid.Executor(places[0])
        self.exe.run(self.startup)
        self.train = fluid.CompiledProgram(self.main).with_data_parallel(
            self.loss.name, places=places
        )
        self.test = fluid.CompiledProgram(test).with_data_parallel(places=places)

    def step(self, feed=None):
        return self.exe.run(self.train, feed, [self.loss])[0].tolist()

    def epoch(self, program=None):
        """The losses of each step."""
        losses = []
        self.loader.start()
        with suppress(fluid.core.EOFException):
            while True:
                losses.append(self.exe.run(program or self.train, None, [self.loss])[0].tolist())
        self.loader.reset()
        return losses

    def state(self):
        """Every persistable value, in one list."""
        names = sorted(var.name for var in self.main.list_vars() if var.persistable)
        tensors = filter(None, map(fluid.global_scope().find_var, names))
        return np.concatenate([np.array(tensor).ravel() for tensor in tensors]).tolist()
