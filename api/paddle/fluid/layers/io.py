"""`fluid.layers.io`: inputs, and readers that feed a program by themselves."""

from collections.abc import Sequence

from feedline.executor.places import Place
from feedline.paddle.fluid._readers import FeedList, ReaderFront, slots_of, variables_of
from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, numpy_dtype
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.io import Sizes, append_read, reader_outputs
from feedline.program.layers.io import layers_data as data
from feedline.reader.decorators import Creator
from feedline.reader.feeding import FeedReader, Slot
from feedline.reader.feeding.pushing import PushableReader
from feedline.unsupported import unsupported_names

__all__ = ["create_py_reader_by_data", "data", "double_buffer", "py_reader", "read_file"]


class Reader(ReaderFront):
    """What `py_reader` returns. A new source takes effect at the next `start`."""

    def decorate_paddle_reader(self, paddle_reader: Creator) -> None:
        """Read lists of samples, as `paddle.batch` makes them."""
        self.feed_reader.set_sample_lists(paddle_reader)

    def decorate_tensor_provider(self, func: Creator) -> None:
        """Read batches that hold an array or a LoDTensor for each slot."""
        self.feed_reader.set_batches(func)

    decorate_sample_list_generator = decorate_paddle_reader
    decorate_batch_generator = decorate_tensor_provider


@export("layers.io")
def py_reader(
    capacity: int,
    shapes: Sequence[Sizes],
    dtypes: Sequence[DTypeLike],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
    *,
    drop_last: bool = True,
    use_multiprocess: bool = False,
    timeout: float | None = None,
) -> Reader:
    """A reader with a slot for each shape and dtype, which runs up to `capacity` batches ahead."""
    levels = [0] * len(shapes) if lod_levels is None else lod_levels
    if not len(shapes) == len(dtypes) == len(levels):
        raise ValueError(
            f"py_reader got {len(shapes)} shapes, {len(dtypes)} dtypes and {len(levels)} "
            "lod_levels. Give one of each for every slot."
        )
    slots = list(map(_slot, range(len(shapes)), shapes, dtypes, levels))
    return _reader(slots, capacity, name, use_double_buffer, drop_last, use_multiprocess, timeout)


@export("layers.io")
def create_py_reader_by_data(
    capacity: int,
    feed_list: FeedList,
    name: str | None = None,
    use_double_buffer: bool = True,
    *,
    drop_last: bool = True,
    use_multiprocess: bool = False,
    timeout: float | None = None,
) -> Reader:
    """Like `py_reader`, with the shapes and dtypes of the variables in `feed_list`."""
    slots = slots_of(variables_of(feed_list))
    return _reader(slots, capacity, name, use_double_buffer, drop_last, use_multiprocess, timeout)


@export("layers.io")
def read_file(reader: Reader) -> Variable | list[Variable]:
    """Variables that hold the reader's next batch on each run: a list, unless there is just one."""
    feed_reader = _feed_reader(reader, "read_file")
    outputs = reader_outputs(
        unique_name.generate("read_file") + ".tmp",
        [(slot.shape, slot.dtype, slot.lod_level) for slot in feed_reader.slots],
    )
    append_read(feed_reader, outputs)
    return outputs[0] if len(outputs) == 1 else outputs


@export("layers.io")
def double_buffer(reader: Reader, place: Place | None = None, name: str | None = None) -> Reader:
    """Turn on the reader's double buffer. Batches go wherever the program runs."""
    _feed_reader(reader, "double_buffer").use_double_buffer = True
    return reader


def _reader(
    slots: list[Slot],
    capacity: int,
    name: str | None,
    use_double_buffer: bool,
    drop_last: bool,
    use_multiprocess: bool,
    timeout: float | None,
) -> Reader:
    return Reader(
        PushableReader(
            slots,
            capacity,
            name=name or unique_name.generate("py_reader"),
            use_double_buffer=use_double_buffer,
            drop_last=drop_last,
            use_multiprocess=use_multiprocess,
            timeout=timeout,
        )
    )


def _slot(index: int, shape: Sizes, dtype: DTypeLike, lod_level: int) -> Slot:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"shapes takes a list for each slot, as in [[-1, 784]], not {shape!r}.")
    sizes = tuple(-1 if size is None or size < 0 else int(size) for size in shape)
    fixed = -1 not in sizes
    return Slot(
        str(index), sizes, numpy_dtype(dtype), lod_level, strict=False, may_omit_batch=fixed
    )


def _feed_reader(reader: Reader, caller: str) -> FeedReader:
    if not isinstance(reader, Reader):
        raise TypeError(
            f"{caller} takes what py_reader or create_py_reader_by_data returns, not "
            f"{type(reader).__name__}. With a PyReader or DataLoader, use its feed_list directly."
        )
    return reader.feed_reader


__getattr__ = unsupported_names(__name__)
