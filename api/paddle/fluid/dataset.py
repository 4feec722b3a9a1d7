"""`fluid.DatasetFactory`: slot files for `Executor.train_from_dataset`."""

import os
import sys
import warnings
from collections.abc import Generator, Iterable, Sequence
from typing import NoReturn

import numpy as np

from feedline.alias import child_python_path
from feedline.paddle.fluid._readers import FeedList, variables_of
from feedline.program.graph import Variable
from feedline.program.unsupported import NamesWhatItLacks
from feedline.reader.engine.channel import check_capacity
from feedline.reader.engine.epoch import Epoch
from feedline.reader.feeding import HostBatch, Slot
from feedline.reader.slotfiles import samples
from feedline.reader.slotfiles.files import SlotFiles
from feedline.reader.slotfiles.parse import Layout
from feedline.reader.slotfiles.pipe import Command
from feedline.unsupported import unsupported, unsupported_names

__all__ = ["DatasetBase", "DatasetFactory", "InMemoryDataset", "QueueDataset"]

Batches = Generator[HostBatch, None, None]


class DatasetBase(NamesWhatItLacks):
    def __init__(self) -> None:
        self.filelist: list[str] = []
        self.thread_num = 1
        self.batch_size = 32
        self.variables: list[Variable] = []
        self.slots: list[Slot] = []
        self._pipe_command = "cat"

    def set_use_var(self, var_list: FeedList) -> None:
        """Add the variables that each line holds, in their order there."""
        variables = variables_of(var_list)
        self.slots += list(map(_slot, variables))
        self.variables += variables

    def set_filelist(self, filelist: Iterable[str | os.PathLike[str]]) -> None:
        if isinstance(filelist, str | os.PathLike):
            raise TypeError(f"set_filelist takes a list of paths. Write [{filelist!r}].")
        self.filelist = [os.fspath(path) for path in filelist]

    def set_pipe_command(self, pipe_command: str) -> None:
        """A shell command that gets each file as its input, and prints lines of slots."""
        self._pipe_command = pipe_command

    def set_batch_size(self, batch_size: int) -> None:
        self.batch_size = check_capacity(batch_size, "batch_size")

    def set_thread(self, thread_num: int) -> None:
        """How many files are read at a time."""
        self.thread_num = check_capacity(thread_num or 1, "thread_num")

    def desc(self) -> str:
        slots = "".join(f"slot: {slot}\n" for slot in self.slots)
        return f"batch_size: {self.batch_size}\n{slots}pipe_command: {self._pipe_command!r}\n"

    def _batches(self, threads: int = 0, drop_last: bool = False) -> Batches:
        return self._files(threads).stream(self.batch_size, drop_last)

    def _files(self, threads: int = 0, labels: int = 0) -> SlotFiles:
        if not self.slots:
            raise RuntimeError("The dataset has no variables. Call set_use_var first.")
        if not self.filelist:
            warnings.warn("The dataset has no files, and so no samples.", stacklevel=4)
        for path in self.filelist:
            if path.startswith(("hdfs:", "afs:")):
                raise unsupported(f"The file {path}", "copy it to a local disk")
            if not os.path.exists(path):
                raise FileNotFoundError(f"{path}, of the dataset's file list, does not exist.")
        layout = Layout(tuple(self.slots), labels)
        command = _command(self._pipe_command)
        return SlotFiles(tuple(self.filelist), command, layout, max(threads, 0) or self.thread_num)


class QueueDataset(DatasetBase):
    """Reads its files anew in each pass."""

    def local_shuffle(self) -> NoReturn:
        raise NotImplementedError("A QueueDataset cannot shuffle. Use an InMemoryDataset.")

    def global_shuffle(self, fleet: object = None) -> NoReturn:
        self.local_shuffle()


class InMemoryDataset(DatasetBase):
    """Reads its files once, in `load_into_memory`."""

    def __init__(self) -> None:
        super().__init__()
        self.parse_ins_id = self.parse_content = False
        self._parts: list[samples.Samples] | None = None
        self._swapped: dict[int, samples.Ragged] = {}  # by slots_shuffle, with their own values
        self._loading: Epoch[list[samples.Samples]] | None = None

    def set_parse_ins_id(self, parse_ins_id: bool) -> None:
        """Whether each line begins with `1 ID`."""
        self.parse_ins_id = parse_ins_id

    def set_parse_content(self, parse_content: bool) -> None:
        """Whether each line has `1 CONTENT` before its slots."""
        self.parse_content = parse_content

    def load_into_memory(self) -> None:
        """Add the files' samples to those that are already there."""
        self._add(self._files(labels=self.parse_ins_id + self.parse_content).load())

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Load in the background, until `wait_preload_done`."""
        self.wait_preload_done()
        files = self._files(thread_num or 0, self.parse_ins_id + self.parse_content)
        self._loading = Epoch(lambda: [files.load()], 1, "dataset")

    def wait_preload_done(self) -> None:
        if self._loading is not None:
            self._add(self._loading.take())
            self._loading = None

    def release_memory(self) -> None:
        self._parts, self._swapped, self._loading = None, {}, None

    def get_memory_data_size(self, fleet: object = None) -> int:
        _refuse(fleet)
        return sum(map(samples.count, self._parts or ()))

    get_shuffle_data_size = get_memory_data_size

    def local_shuffle(self) -> None:
        """The order comes from `np.random`, so a seeded script repeats."""
        order = np.random.permutation(samples.count(loaded := self._joined()))
        self._parts = [[slot.take(order) for slot in loaded]]
        self._swapped = {index: slot.take(order) for index, slot in self._swapped.items()}

    def global_shuffle(self, fleet: object = None, thread_num: int = 12) -> None:
        """With one trainer, that is a local shuffle."""
        _refuse(fleet)
        self.local_shuffle()

    def slots_shuffle(self, slots: Sequence[str]) -> None:
        """Give each sample another's values in these slots, and its own again in all others."""
        names = [slot.name for slot in self.slots]
        if unknown := [name for name in slots if name not in names]:
            raise ValueError(f"slots_shuffle got {unknown}, but the dataset's slots are {names}.")
        order = np.random.permutation(samples.count(loaded := self._joined()))
        self._swapped = {i: slot.take(order) for i, slot in enumerate(loaded) if names[i] in slots}

    def set_fea_eval(self, record_candidate_size: int, fea_eval: bool = True) -> None:
        """Fluid needs this before `slots_shuffle`. Here that always works."""

    def set_queue_num(self, queue_num: int) -> None:
        """Tunes Fluid's own queues, and has no effect here."""

    def set_fleet_send_batch_size(self, fleet_send_batch_size: int = 1024) -> None:
        """Has no effect with one trainer."""

    def set_fleet_send_sleep_seconds(self, fleet_send_sleep_seconds: int = 0) -> None:
        """Has no effect with one trainer."""

    def _add(self, parts: list[samples.Samples]) -> None:
        for part in parts:
            for index, slot in enumerate(self.slots):
                if slot.lod_level:  # Fluid drops their zeros here, though not in a QueueDataset
                    part[index] = part[index].without_zeros()
        self._parts, self._swapped = (self._parts or []) + parts, {}

    def _loaded(self) -> list[samples.Samples]:
        self.wait_preload_done()
        if self._parts is None:
            raise RuntimeError("The dataset is empty. Call load_into_memory() first.")
        return self._parts

    def _joined(self) -> samples.Samples:
        self._parts = [samples.join(self._loaded())]
        return self._parts[0]

    def _batches(self, threads: int = 0, drop_last: bool = False) -> Batches:
        parts = [[self._swapped.get(i, own) for i, own in enumerate(p)] for p in self._loaded()]
        yield from samples.batches(parts, self.slots, self.batch_size, drop_last)


class DatasetFactory:
    def create_dataset(self, datafeed_class: str = "QueueDataset") -> DatasetBase:
        kinds = {"QueueDataset": QueueDataset, "InMemoryDataset": InMemoryDataset}
        if datafeed_class not in kinds:
            raise ValueError(f"datafeed_class must be in {list(kinds)}, not {datafeed_class!r}.")
        return kinds[datafeed_class]()


def _slot(var: Variable) -> Slot:
    """As in Fluid, a sequence has one value a row, whatever shape was declared."""
    shape = (-1, 1) if var.lod_level else (-1, *var.shape[1:])
    if var.numpy_dtype not in (np.float32, np.int64) or -1 in shape[1:]:
        raise ValueError(
            f"{var.name!r} is {var.numpy_dtype} {list(var.shape)}. A dataset's variables are "
            "float32 or int64, and only their first size may be unknown."
        )
    return Slot(var.name, shape, var.numpy_dtype, min(var.lod_level, 1))


def _command(text: str) -> Command | None:
    """In the command, `python` is this Python, and its `import paddle` finds feedline."""
    if text.strip() in ("", "cat"):
        return None
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    return Command(text, {**os.environ, "PATH": path, "PYTHONPATH": child_python_path()})


def _refuse(fleet: object) -> None:
    if fleet is not None:
        raise unsupported("A dataset's fleet argument", "give each rank files of its own")


__getattr__ = unsupported_names(__name__)
