"""torch's own datasets, samplers and generators, with its DataLoader as the reference."""

import inspect
import warnings

import numpy as np
import pytest

from feedline import DataLoader
from tests.reader.loader.datasets import Mapped, lists
from tests.reader.loader.test_resume import resume, state_after

torch = pytest.importorskip("torch")
data = torch.utils.data

TENSORS = data.TensorDataset(torch.arange(40.0).reshape(10, 4), torch.arange(10))


class Doubled(data.TensorDataset):
    def __getitem__(self, index):
        return {"twice": 2 * self.tensors[0][index], "odd": index % 2 == 1}


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert type(ours) is np.ndarray
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)
        return
    assert (type(ours), len(ours)) == (type(theirs), len(theirs))
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


def test_the_arguments_are_torchs():
    def arguments(loader):
        return [(p.name, p.kind, p.default) for p in inspect.signature(loader).parameters.values()]

    assert arguments(DataLoader) == arguments(data.DataLoader)


@pytest.mark.parametrize(
    "dataset",
    [
        TENSORS,
        data.Subset(data.Subset(TENSORS, [9, 7, 5, 3, 1]), [4, 0, 2, 1]),
        data.ConcatDataset([TENSORS, TENSORS]),
        data.StackDataset(a=TENSORS, b=range(10)),
        Doubled(torch.arange(7)),
    ],
)
def test_batches_equal_torchs(dataset):
    assert_same(list(DataLoader(dataset, 3)), list(data.DataLoader(dataset, 3)))


def test_unbatched_samples_equal_torchs():
    assert_same(list(DataLoader(TENSORS, None)), list(data.DataLoader(TENSORS, None)))


def test_a_seeded_torch_sampler_keeps_its_order():
    def run(loader):
        sampler = data.RandomSampler(TENSORS, generator=torch.Generator().manual_seed(1))
        batches = loader(TENSORS, 4, sampler=sampler)
        return [*batches, *batches]

    assert_same(run(DataLoader), run(data.DataLoader))


def test_manual_seed_makes_a_torch_datasets_shuffle_repeatable():
    def run(seed):
        torch.manual_seed(seed)
        return next(iter(DataLoader(TENSORS, 10, shuffle=True)))[1].tolist()

    assert run(0) == run(0) != run(1)


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"shuffle": True, "generator": torch.Generator()},
        lambda: {"sampler": data.RandomSampler(range(9))},
        lambda: {"batch_sampler": data.BatchSampler(data.SubsetRandomSampler(range(9)), 2, False)},
        lambda: {"sampler": data.DistributedSampler(range(9), 2, 1)},
    ],
)
def test_torchs_samplers_and_generators_resume(options):
    original, restarted = (DataLoader(np.arange(9), **options()) for _ in range(2))
    list(original)
    state, rest = state_after(original, 2)
    assert resume(restarted, state) == rest
    assert lists(restarted) == lists(original)


def test_an_iterable_dataset_sees_torchs_worker_info_and_seeds():
    class Halves(data.IterableDataset):
        def __iter__(self):
            info = torch.utils.data.get_worker_info()
            return ((i, torch.rand(())) for i in range(info.id, 4, info.num_workers))

    with warnings.catch_warnings(action="error"):
        numbers, draws = zip(*DataLoader(Halves(), 2, num_workers=2), strict=True)
    assert lists(numbers) == [[0, 2], [1, 3]]
    assert len(np.unique(draws)) == 4


def test_torch_is_set_up_even_if_a_worker_imports_it_late():
    def sample(index):
        import torch

        return torch.utils.data.get_worker_info().num_workers, torch.rand(1000)

    loader = DataLoader(Mapped(1, sample), num_workers=1, collate_fn=list)
    batches = iter(loader)
    state = batches.get_state()
    [(workers, first)] = next(batches)
    batches.set_state(state)
    assert workers == 1
    assert torch.equal(next(batches)[0][1], first)
