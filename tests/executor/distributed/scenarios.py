"""scenarios.py FOLDER NAME...: each rank runs these functions, and saves what they return."""

import itertools
import json
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import threadpoolctl

import feedline
from feedline import distributed, fluid
from feedline.executor.distributed import job, pieces
from tests.executor.distributed.training import Model, batches, fresh_programs

group = distributed.init()
rank = group.rank
folder = Path(sys.argv[1])


def my_model(count, **options):
    """Each rank begins with other weights, and has every other batch."""
    return Model(batches(count)[rank :: group.size], seed=1 + rank, **options)


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def identity():
    blas = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    threads = max(each["num_threads"] for each in blas)
    return [rank, group.size, group.local_rank, threads, distributed.init() is group]


def odd_batches():
    model = my_model(7)
    return {"losses": [model.epoch() for _ in range(3)], "state": model.state()}


def short_messages():
    """As with arrays beyond MPI's limit, the weights and the gradients go in several pieces."""
    with mock.patch.object(pieces, "MAX_ITEMS", 3):
        return odd_batches()


def uneven_shards():
    model = Model(batches(6)[rank::2] + batches(4) * rank, seed=1 + rank)
    return {"losses": [model.epoch() for _ in range(3)], "state": model.state()}


def empty_shard():
    model = my_model(1)
    return {"losses": model.epoch(), "state": model.state()}


def two_places_each():
    data = batches(9)
    mine = [batch for number, batch in enumerate(data) if number // 2 % 2 == rank]
    model = Model(mine, fluid.cpu_places(2), seed=1 + rank)
    return {"losses": [model.epoch() for _ in range(2)], "state": model.state()}


def dealt_batches():
    share = fluid.contrib.reader.distributed_batch_reader(lambda: range(5))
    return [list(share()), list(share())]


def epoch_loop():
    model = my_model(7)
    for _ in range(3):
        for _ in model.loader.epoch():
            model.step()
    group.barrier()
    return model.state()


def endless_shard():
    model = my_model(4)
    if rank == 0:
        model.loader.set_batch_generator(lambda: itertools.cycle(batches(4)[::2]))
    steps = [len([model.step() for _ in model.loader.epoch()]) for _ in range(2)]
    group.barrier()
    return {"steps": steps, "state": model.state()}


def running_on_after_the_end():
    model = Model(batches(2 if rank else 6))
    model.loader.start()
    ends = [error_of(model.step) is not None for _ in range(3 if rank else 5)]
    group.barrier()
    return ends


def training_apart():
    model = my_model(4)
    model.epoch(model.main)


def fed_loop():
    model = my_model(7, iterable=True)
    for _ in range(3):
        steps = [model.step(feed) for feed in model.loader]
    group.barrier()
    return {"steps": len(steps), "state": model.state()}


def rewritten_state():
    model, states = my_model(4), []
    model.epoch()
    if rank == 0:
        fluid.save(model.main, str(folder / "saved"))
    for _ in range(2):
        model.epoch()
        states.append(model.state())
        if rank == 0:
            fluid.load(model.main, str(folder / "saved"), model.exe)
    for _ in range(2):  # the second of these runs is replayed in place
        model.exe.run(model.startup)
        model.epoch()
        states.append(model.state())
    return states


def evaluation():
    model = my_model(7)
    model.epoch()
    losses = model.epoch(model.test)
    alone = model.epoch(model.test) if rank == 0 else None
    same = rank == 0 and np.allclose(alone, losses, rtol=1e-5)  # the first runs are eager
    return {"total": group.sum([np.sum(losses), len(losses)]).tolist(), "alone": bool(same)}


def sums():
    return [
        group.sum(rank + 1),
        group.sum(np.float32(0.5)),
        group.sum([np.array([rank + 0.5]), 2]).tolist(),
        group.sum([[1, 2]] if rank else 0).tolist(),
        error_of(group.sum, np.ones(2 + rank)),
        error_of(group.barrier) if rank else error_of(group.sum, 1),
    ]


def different_networks():
    return error_of(my_model(4, width=4 + rank).epoch)


def sharding():
    numbers = feedline.Pipeline.range(7)
    return {
        "padded": [int(n) for n in numbers.shard()],
        "kept": [int(n) for n in numbers.shard(remainder="keep")],
        "sampled": list(feedline.DistributedSampler(range(7), shuffle=False, pad=False)),
    }


def numbers_reader():
    """Global batches of 6, whatever the number of ranks."""
    numbers = feedline.Pipeline.from_tensor_slices((np.arange(30, dtype="float32")[:, None],))
    x = fluid.data("x", [None, 1])
    loader = fluid.io.DataLoader.from_generator([x], 4, iterable=False)
    loader.set_batch_generator(numbers.shuffle(30, seed=3).shard().batch(6 // group.size))
    loss = fluid.layers.mean(fluid.layers.fc(x, 1))
    fluid.optimizer.SGD(0.01).minimize(loss)
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)
    return loader, lambda: exe.run(program, fetch_list=[x])[0].ravel().tolist()


def save_position():
    loader, step = numbers_reader()
    seen = []
    for _ in range(2):
        for _ in loader.epoch():
            seen.append(step())
            if len(seen) == 2 and rank == 0:
                (folder / "position").write_text(json.dumps(loader.get_state()))
    return seen


def resume_position():
    loader, step = numbers_reader()
    loader.set_state(json.loads((folder / "position").read_text()))
    return [step() for _ in range(2) for _ in loader.epoch()]


def exit_after_fewer_steps():
    source = batches(7)[1::2] if rank else itertools.cycle(batches(7)[::2])
    model = Model(source, seed=1 + rank, iterable=True)
    return {"steps": len([model.step(feed) for feed in model.loader]), "state": model.state()}


def on_simulated_gpus():
    from tests.simulated import nccl
    from tests.simulated.modules import simulate

    with simulate(2) as machine, nccl.installed():
        with fresh_programs():
            shared = error_of(my_model(4, places=[fluid.CUDAPlace(0)]).epoch)
        job.current.failure = None  # both ranks failed alike, so neither is left waiting
        model = my_model(7, places=[fluid.CUDAPlace(rank)])
        model.epoch(), model.epoch()
        default_places = fluid.CompiledProgram(model.main).with_data_parallel(model.loss.name)
        model.loader.start()
        with machine.recording() as log, suppress(fluid.core.EOFException):
            while True:
                model.exe.run(default_places)
        model.loader.reset()
        ours = log.of("launch", "sync", "download", thread=threading.get_ident())
        return {
            "shared": shared,
            "reductions": sum(op.name == "allReduce" for op in ours),
            "waits": [str(op) for op in ours if op.kind != "launch"],
            "state": model.state(),
            "violations": machine.drain(),
        }


def failing(fail):
    """Rank 1 fails after a few steps, of a loop that has no end."""
    model = my_model(4)
    model.epoch()
    if rank == 1:
        fail(model)
    while True:
        model.epoch()


def raising():
    failing(lambda model: {}["a missing key"])


def raising_reader():
    def source():
        yield from batches(1)
        raise OSError("the disk is on fire")

    failing(lambda model: model.loader.set_batch_generator(source))


def raising_on_a_thread():
    threading.Thread(target=raising).start()
    threading.Event().wait()


def killed():
    failing(lambda model: os.kill(os.getpid(), signal.SIGKILL))


def exiting_with_3():
    with suppress(SystemExit):
        sys.exit(2)
    if rank == 1:
        sys.exit(3)
    threading.Event().wait()  # the job must end though this rank never calls its group


def raising_system_exit():
    if rank == 1:
        raise SystemExit(4)
    threading.Event().wait()


def exiting_unseen():
    def fail(model):
        raise SystemExit("no such dataset")

    failing(fail)


def hiding_an_error_in_a_step():
    table = fluid.data("table", [None, 1], "int64")
    ids = fluid.layers.cast(fluid.layers.cast(table, "float32") * 2, "int64")
    loss = fluid.layers.mean(fluid.layers.embedding(ids, [4, 2]))
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)
    while True:
        error_of(exe.run, program, {"table": np.array([[rank * 21]])})


def summing_after_an_exit():
    return group.sum(1) if rank == 0 else None


def summing_after_finalize():
    from mpi4py import MPI

    return group.sum(1) if rank == 0 else MPI.Finalize()


if __name__ == "__main__":
    warnings.simplefilter("always")
    job.GRACE_SECONDS = float(os.environ.get("GRACE_SECONDS", 60))
    results = {}
    for name in sys.argv[2:]:
        with fresh_programs():
            results[name] = globals()[name]()
    (folder / f"{rank}.json").write_text(json.dumps(results))
