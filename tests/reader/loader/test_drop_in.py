"""feedline.torch.DataLoader, with torch's own as the reference."""

import copy
import inspect
import io
import os
import pickle
import threading
import warnings
from itertools import islice

import numpy as np
import pytest

import feedline
from feedline import Pipeline
from feedline.reader import ranks
from feedline.reader.workers import idle
from tests.leaks import no_leaks
from tests.reader.loader.datasets import Mapped, lists

torch = pytest.importorskip("torch")
data = torch.utils.data
DataLoader = feedline.torch.DataLoader

TENSORS = data.TensorDataset(torch.arange(40.0).reshape(10, 4), torch.arange(10))
NUMBERS = np.arange(10)
DTYPES = [torch.bool, torch.uint16, torch.float16, torch.bfloat16, torch.float8_e5m2, torch.cfloat]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())
    elif isinstance(theirs, dict | list | tuple):
        assert len(ours) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_same(ours[key], theirs[key])
    else:
        assert ours == theirs


def saved(loader):
    """The loader's state, after a trip through a checkpoint file."""
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def mixed(index):
    tensors = [torch.full((2,), index).to(dtype) for dtype in DTYPES]
    return {"tensors": tensors, "array": np.full(3, index, "f4"), "rest": (index, 0.5, str(index))}


def test_it_is_torchs_loader_with_torchs_arguments():
    assert isinstance(DataLoader[int](TENSORS), data.DataLoader)
    assert inspect.signature(DataLoader) == inspect.signature(data.DataLoader)


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize(
    "dataset",
    [
        TENSORS,
        data.Subset(TENSORS, [4, 0, 2, 1]),
        data.TensorDataset(torch.arange(5).bfloat16()),
        np.arange(12, dtype="u1").reshape(4, 3),
        [np.zeros(2, "i4"), np.ones(2, "f4")],
        Mapped(4, mixed),
    ],
)
def test_batches_equal_torchs(dataset, size):
    assert_same(list(DataLoader(dataset, size)), list(data.DataLoader(dataset, size)))


def test_a_worker_sends_every_dtype_and_outlasts_any_pause(monkeypatch):
    monkeypatch.setattr(idle, "LINGER_SECONDS", 0)
    dataset = Mapped(4, mixed)
    with no_leaks():
        loader = DataLoader(dataset, 3, num_workers=1)
        assert_same(list(loader), list(data.DataLoader(dataset, 3)))
        dataset.function = lambda _: os.getpid()
        assert lists(loader) == lists(loader)
        assert not any(isinstance(each, threading.Timer) for each in threading.enumerate())
        del loader


def test_a_seeded_script_gets_torchs_first_epoch_and_leaves_the_same_draws():
    def run(kind):
        torch.manual_seed(3)
        return lists(kind(NUMBERS, 4, shuffle=True)), torch.rand(1).item()

    assert run(DataLoader) == run(data.DataLoader)


def test_a_generator_gives_torchs_order_in_every_epoch():
    def run(kind):
        loader = kind(NUMBERS, 4, shuffle=True, generator=torch.Generator().manual_seed(1))
        return [lists(loader) for _ in range(3)]

    assert run(DataLoader) == run(data.DataLoader)


class Counting(data.IterableDataset):
    """Follows torchdata's protocol, and notes what it reads."""

    def __init__(self):
        self.next, self.read = 0, []

    def __iter__(self):
        while self.next < 7:
            self.read.append(self.next)
            self.next += 1
            yield self.next - 1
        self.next = 0

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


class Rotating(data.Sampler):
    def __init__(self):
        self.turns = 0

    def __iter__(self):
        self.turns += 1
        yield from np.roll(NUMBERS, self.turns).tolist()

    def state_dict(self):
        return {"turns": self.turns}

    def load_state_dict(self, state):
        self.turns = state["turns"]


LOADERS = {
    "shuffle": lambda: DataLoader(NUMBERS, 5, shuffle=True),
    "generator": lambda: DataLoader(NUMBERS, 3, shuffle=True, generator=torch.Generator()),
    "worker": lambda: DataLoader(NUMBERS, 5, shuffle=True, num_workers=1),
    "weights": lambda: DataLoader(NUMBERS, 3, sampler=data.WeightedRandomSampler(NUMBERS, 7)),
    "stateful sampler": lambda: DataLoader(NUMBERS, 3, sampler=Rotating()),
    "stateful dataset": lambda: DataLoader(Counting(), 3),
    "pipeline": lambda: DataLoader(Pipeline.range(9).shuffle(9).batch(4), None),
    "bare pipeline": lambda: Pipeline.range(9).shuffle(9).batch(4),
}


@pytest.mark.parametrize("build", LOADERS.values(), ids=LOADERS)
def test_a_state_dict_resumes_anywhere_and_later_epochs_follow(build):
    original, restarted = build(), build()
    for count in range(len(list(original)) + 1):
        batches = iter(original)
        list(islice(batches, count))
        restarted.load_state_dict(saved(original))
        assert lists(restarted) == lists(batches)
        del batches
        assert lists(restarted) == lists(original)
    restarted = build()
    restarted.load_state_dict(saved(original))  # after the end, it is the next epoch that resumes
    assert lists(restarted) == lists(original) != []


@pytest.mark.parametrize("name", ["shuffle", "bare pipeline"])
def test_a_state_dict_can_be_had_before_any_loop_and_after_a_break(name):
    original, restarted = LOADERS[name](), LOADERS[name]()
    at_start = original.state_dict()
    first = next(iter(original)).tolist()
    restarted.load_state_dict(original.state_dict())
    rest = lists(restarted)
    restarted.load_state_dict(at_start)
    assert lists(restarted) == [first, *rest]


def test_a_stateful_dataset_is_not_read_again():
    original, restarted = DataLoader(Counting(), 2), DataLoader(Counting(), 2)
    list(islice(original, 2))
    restarted.load_state_dict(original.state_dict())
    assert lists(restarted) == [[4, 5], [6]]
    assert restarted.dataset.read == [4, 5, 6]


@pytest.mark.parametrize("size", [2, 3])
def test_every_rank_resumes_from_the_first_ranks_state(size):
    def loader(rank, size):
        sampler = data.DistributedSampler(range(24), size, rank)
        return DataLoader(range(24), 6 // size, sampler=sampler)

    before = [loader(rank, 2) for rank in range(2)]
    for each in before:
        each.sampler.set_epoch(5)
    seen = [lists(islice(each, 2)) for each in before]
    for rank in range(size):
        after = loader(rank, size)
        after.load_state_dict(before[0].state_dict())
        seen.append(lists(after))
    assert sorted(np.concatenate(seen, axis=None)) == list(range(24))


def test_a_used_loader_can_be_copied_and_pickled():
    loader = DataLoader(NUMBERS, 5, shuffle=True)
    list(loader)
    copies = [copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))]
    assert [lists(each) for each in copies] == [lists(loader)] * 2


@pytest.mark.parametrize("workers", [0, 1])
def test_batches_are_pinned_where_there_is_an_accelerator(monkeypatch, workers):
    devices = []
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 3)
    monkeypatch.setattr(torch.accelerator, "set_device_index", devices.append)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: -tensor)
    with no_leaks():
        loader = DataLoader(NUMBERS, 4, num_workers=workers, pin_memory=True)
        assert next(iter(loader)).tolist() == [0, -1, -2, -3]
        loader.load_state_dict(loader.state_dict())
        assert lists(loader) == [[-4, -5, -6, -7], [-8, -9]]
        assert len(iter(loader)) == 3
        del loader
    assert set(devices) == {3}


def test_pinning_without_an_accelerator_warns(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    with pytest.warns(UserWarning, match="no accelerator"):
        assert len(list(DataLoader(NUMBERS, 5, pin_memory=True))) == 2


def test_a_pipeline_that_no_one_shards_is_warned_of(monkeypatch):
    monkeypatch.setattr(ranks, "_group", ranks.Ranks(1, 2, 1))
    with pytest.warns(UserWarning, match=r"Add shard\(\)"):
        iter(DataLoader(Pipeline.range(4)))
    with warnings.catch_warnings(action="error"):
        assert lists(DataLoader(Pipeline.range(4).shard(), 2)) == [[1, 3]]


def test_torchs_own_loader_takes_a_pipeline_but_not_into_workers():
    assert lists(data.DataLoader(Pipeline.range(3), 2)) == [[0, 1], [2]]
    with pytest.raises(RuntimeError, match="would each repeat"):
        list(data.DataLoader(Pipeline.range(3), num_workers=1))


@pytest.mark.parametrize("state", [None, {}, {"finished": 1}, {"finished": False}, {"ranks": [3]}])
def test_what_is_no_state_dict_is_refused_at_once(state):
    for loader in (DataLoader(NUMBERS), Pipeline.range(3)):
        with pytest.raises(ValueError, match="state"):
            loader.load_state_dict(state)


class CountingCalls:
    calls = 0

    def __len__(self):
        return 10

    def __getitem__(self, index):
        self.calls += 1
        return 100 * self.calls + index

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_map_style_dataset_gets_its_state_back(workers):
    loader = DataLoader(CountingCalls(), 2, num_workers=workers, collate_fn=list)
    batches = iter(loader)
    list(islice(batches, 3))
    state, rest = saved(loader), list(batches)
    loader.load_state_dict(state)
    assert list(loader) == rest
    with pytest.raises(ValueError, match="Keep num_workers"):
        DataLoader(CountingCalls(), 2, num_workers=3).load_state_dict(state)
