"""The one process machinery. Workers are fresh interpreters that never run `__main__` again.

Tasks on persistent workers:

    pool = ProcessPool(function, workers=2, name="map(augment)")  # returns while they start
    ticket = pool.submit(*args)                  # to the least busy; or submit(*args, worker=1)
    pool.result(ticket, timeout=None, label="element 7")  # function(*args), or its exception
    pool.wait(tickets, timeout=None)             # the first of these tickets that has finished
    pool.discard(ticket)                         # nobody will ask for this result
    pool.close()                                 # also by `with`, when dropped, and at exit

`submit` never blocks, so the caller bounds the tasks in flight. Any thread may use the pool, and
a wait ends when another thread calls `close()` or cancels the waiting thread's Epoch. A task costs
some tens of microseconds: send cheap work in chunks. To report one element's failure from inside a
chunk, return `Failure.capture(error)` and raise its `.error(where)` in the parent.

A `Reserve` keeps a pool between epochs: `borrow` it for each, and `give_back` after.

A generator in a process of its own:

    items = stream(source, name)                 # the worker calls source() and iterates
    items.close()                                # from any thread, even if the source is stuck
    items.stack()                                # where the worker is now, for a timeout's message

Functions may be lambdas or closures. Large arrays that they capture are stored once and shared by
all workers, copy-on-write. Large arrays in arguments and results cross in recycled shared memory,
and stay valid for as long as they are kept. A worker's exception is raised again with its own type
and its traceback in a note. A dead worker gives `WorkerError`; a timeout gives `StallError`.
"""

from feedline.reader.workers.failures import Failure, StallError, WorkerError
from feedline.reader.workers.pool import ProcessPool
from feedline.reader.workers.reserve import Reserve
from feedline.reader.workers.streaming import WorkerStream, stream

__all__ = [
    "Failure",
    "ProcessPool",
    "Reserve",
    "StallError",
    "WorkerError",
    "WorkerStream",
    "stream",
]
