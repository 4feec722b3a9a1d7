"""Saves each network in every format, or loads what another run saved and compares the results.

Usage: checkpoints.py (write | read) FOLDER

Prints one line for each network and format that fails, and then exits with 1.
"""

import os
import sys

import numpy as np
import paddle.fluid as fluid
from networks import NETWORKS, Inputs

io, exe = fluid.io, fluid.Executor(fluid.CPUPlace())


class Trainer:
    def __init__(self, network, folder):
        self.folder, self.inputs = folder, Inputs()
        self.main, self.startup = fluid.Program(), fluid.Program()
        self.startup.random_seed = 1
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            self.outputs = network(self.inputs)
            self.test = self.main.clone(for_test=True)
            floats = [out for out in self.outputs if out.dtype == self.outputs[0].dtype]
            self.loss = fluid.layers.sums([fluid.layers.mean(out) for out in floats])
            NETWORKS[network]().minimize(self.loss)

    def path(self, *names):
        return os.path.join(self.folder, *names)

    def train(self):
        return [exe.run(self.main, self.inputs.batch(i), [self.loss])[0] for i in range(3)]

    def predict(self):
        return exe.run(self.test, self.inputs.batch(9), self.outputs)

    def write(self):
        exe.run(self.startup)
        self.train()
        for folder, filename in [("each", None), ("joined", "all")]:
            io.save_params(exe, self.path("params", folder), self.main, filename)
            io.save_persistables(exe, self.path("persistables", folder), self.main, filename)
        fluid.save(self.main, self.path("state", "net"))
        feeds = sorted(self.inputs.makers)
        io.save_inference_model(self.path("model"), feeds, self.outputs, exe, self.main)
        np.savez(self.path("predictions"), *self.predict())
        np.savez(self.path("losses"), *self.train())

    def loaders(self):
        """Each way to load, with the results that it must restore."""
        main, path = self.main, self.path

        def through_state(*names):
            fluid.set_program_state(main, fluid.load_program_state(path(*names)))

        return {
            "params": (lambda: io.load_params(exe, path("params", "each"), main), self.predict),
            "params in one file": (
                lambda: io.load_params(exe, path("params", "joined"), main, "all"),
                self.predict,
            ),
            "persistables": (
                lambda: io.load_persistables(exe, path("persistables", "each"), main),
                self.train,
            ),
            "persistables in one file": (
                lambda: io.load_persistables(exe, path("persistables", "joined"), main, "all"),
                self.train,
            ),
            "fluid.load": (lambda: fluid.load(main, path("state", "net"), exe), self.train),
            "program state": (lambda: through_state("state", "net"), self.train),
        }

    def check(self, load, proceed):
        exe.run(self.startup)
        load()
        self.compare(proceed(), "losses" if proceed == self.train else "predictions")

    def check_model(self):
        program, feeds, targets = io.load_inference_model(self.path("model"), exe)
        assert feeds == sorted(self.inputs.makers), feeds
        self.compare(exe.run(program, self.inputs.batch(9), targets), "predictions")

    def compare(self, results, name):
        expected = np.load(self.path(name + ".npz"))
        assert len(results) == len(expected)
        for position, result in enumerate(results):
            wanted, label = expected[f"arr_{position}"], f"{name}[{position}]"
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), label
            tolerance = 1e-4 if result.dtype.kind == "f" else 0
            np.testing.assert_allclose(result, wanted, tolerance, tolerance / 10, err_msg=label)


def succeeds(label, action, *arguments):
    try:
        with fluid.scope_guard(fluid.Scope()):
            action(*arguments)
    except Exception as error:
        summary = " ".join(str(error).split("Error Message Summary")[-1].split())
        print(f"{label}: {type(error).__name__}: {summary:.400}", flush=True)
        return False
    return True


def main(action, root):
    outcomes = []

    def run(network):
        name = network.__name__
        trainer = Trainer(network, os.path.join(root, name))
        if action == "write":
            return trainer.write()
        for way, steps in trainer.loaders().items():
            outcomes.append(succeeds(f"{name}, {way}", trainer.check, *steps))
        return outcomes.append(succeeds(f"{name}, inference model", trainer.check_model))

    for network in NETWORKS:
        outcomes.append(succeeds(network.__name__, run, network))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
