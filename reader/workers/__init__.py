"""The one worker machinery. Processes are fresh interpreters that never run `__main__` again.

Tasks on a `ProcessPool` or a `ThreadPool`:

    pool = ProcessPool(function, workers=2, name="map(augment)")  # returns while they start
    ticket = pool.submit(*args)                  # to the least busy; or submit(*args, worker=1)
    pool.result(ticket, timeout=None, label="element 7")  # function(*args), or its exception
    pool.wait(tickets, timeout=None)             # the first of these tickets that has finished
    pool.discard(ticket)                         # nobody will ask for this result
    pool.close()                                 # also by `with`

Any thread may use a ProcessPool, and a wait ends when another thread calls `close()` or cancels the
waiting thread's Epoch. A task costs some tens of microseconds: send cheap work in chunks. To report
one element's failure from inside a chunk, return `Failure.capture(error)` and raise its
`.error(where)` in the parent. Built on that:

    ParallelMap               one function over many inputs, with a bounded number in flight
    Stream, StreamServer      a generator that runs in a worker
    GlobalSeeds               seeds a worker's `random`, `np.random` and torch
    IdleWorkers               keeps a pool between epochs: `borrow` it, and `give_back` after

Functions may be lambdas or closures. Large arrays that they capture are stored once and shared by
all workers, copy-on-write; `sharing.py` lists what stays shared for writing too. Large arrays in
arguments and results cross in recycled shared memory, and stay valid for as long as they are kept.
A worker's exception is raised again with its own type and its traceback in a note. A dead worker
gives `WorkerError`; a timeout gives `StallError`.
"""

from feedline.reader.workers.base import Pool
from feedline.reader.workers.failures import Failure, StallError, WorkerError
from feedline.reader.workers.idle import IdleWorkers
from feedline.reader.workers.mapping import ParallelMap
from feedline.reader.workers.pool import ProcessPool
from feedline.reader.workers.seeding import GlobalSeeds
from feedline.reader.workers.streams import Stream, StreamServer
from feedline.reader.workers.threads import ThreadPool

__all__ = [
    "Failure",
    "GlobalSeeds",
    "IdleWorkers",
    "ParallelMap",
    "Pool",
    "ProcessPool",
    "StallError",
    "Stream",
    "StreamServer",
    "ThreadPool",
    "WorkerError",
]
