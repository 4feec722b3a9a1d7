"""What `py_reader`, `PyReader` and `DataLoader.from_generator` have in common."""

from collections.abc import Iterable, Iterator, Sequence

from feedline.program.graph import Program, Variable, default_main_program
from feedline.program.unsupported import NamesWhatItLacks
from feedline.reader.feeding import Slot
from feedline.reader.feeding.pushing import PushableReader
from feedline.reader.feeding.slots import Shape, State
from feedline.reader.telemetry.stats import Stats

FeedList = Iterable[Variable | str]


def variables_of(feed_list: FeedList | None, program: Program | None = None) -> list[Variable]:
    if (
        not isinstance(feed_list, Iterable)
        or isinstance(feed_list, Variable | str)
        or not feed_list
    ):
        raise TypeError(f"feed_list must be a list of one or more variables, not {feed_list!r}.")
    block = (program or default_main_program()).global_block()
    variables = [block.var(each) if isinstance(each, str) else each for each in feed_list]
    for index, var in enumerate(variables):
        if not isinstance(var, Variable):
            raise TypeError(
                f"feed_list[{index}] is {var!r}. Give a variable from fluid.data, or its name."
            )
    return variables


def slots_of(variables: Sequence[Variable]) -> list[Slot]:
    return [
        Slot(v.name, _batch_shape(v), v.numpy_dtype, v.lod_level, v.need_check_feed)
        for v in variables
    ]


def _batch_shape(var: Variable) -> Shape:
    """Sequences have as many rows as they have, whatever first size was declared."""
    return (-1, *var.shape[1:]) if var.lod_level and var.need_check_feed else var.shape


class Queue(NamesWhatItLacks):
    """`reader.queue`: a view of the current epoch's queue, in batches."""

    def __init__(self, reader: PushableReader) -> None:
        self._reader = reader

    def size(self) -> int:
        return self._reader.size()

    def capacity(self) -> int:
        return self._reader.capacity

    def push(self, tensors: Iterable[object]) -> bool:
        """Queue a LoDTensorArray once there is room. False if the queue was closed instead."""
        return self._reader.push(list(tensors))

    def close(self) -> None:
        """End the epoch after the batches that are already queued."""
        self._reader.close()

    def kill(self) -> None:
        """Like `close`, but the epoch ends with an error."""
        self._reader.close(RuntimeError(f"The queue of {self._reader.name!r} was killed."))

    def wait_for_inited(self) -> bool:
        """Fluid makes the queue in the first run. Here it is always ready."""
        return True


class ReaderFront:
    """The lifecycle of a FeedReader, under Fluid's names and a few of our own."""

    def __init__(self, reader: PushableReader) -> None:
        self.feed_reader = reader

    @property
    def queue(self) -> Queue:
        self.feed_reader.expects_pushes = True
        return Queue(self.feed_reader)

    @property
    def name(self) -> str:
        return self.feed_reader.name

    def start(self) -> None:
        """Call the source, and begin to read ahead in the background."""
        self._check_feeds_program("start")
        self.feed_reader.start()

    def reset(self) -> None:
        """Drop the current epoch, wherever it is, so that `start` can begin the next."""
        self._check_feeds_program("reset")
        self.feed_reader.reset()

    def epoch(self) -> Iterator[int]:
        """`for step in reader.epoch(): exe.run(...)` starts, runs every batch and resets.

        The reader is also reset when `break` or an exception leaves the loop.
        """
        self._check_feeds_program("epoch")
        return self.feed_reader.steps()

    def stats(self) -> Stats:
        """Where the time of the latest epoch went. Print it for a table and a line of advice."""
        return self.feed_reader.stats()

    def get_state(self) -> State:
        """Where a Pipeline or DataLoader source stands after the last batch that was consumed."""
        return self.feed_reader.get_state()

    def set_state(self, state: State) -> None:
        """Make the next epoch go on from a position that `get_state` gave."""
        self.feed_reader.set_state(state)

    def _check_feeds_program(self, method: str) -> None:
        """Raise if batches go to the user's loop, and not straight into a program."""
