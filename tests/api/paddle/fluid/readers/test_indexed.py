"""`fluid.io.DataLoader(dataset)`."""

import numpy as np
import pytest

from feedline import fluid


class Squares(fluid.io.Dataset):
    def __getitem__(self, index):
        return np.full(2, index**2, "float32"), np.array([index])

    def __len__(self):
        return 5


@pytest.mark.parametrize("workers", [0, 1])
def test_a_seed_gives_the_orders_of_np_random_shuffle(workers):
    feed_list = [fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64")]
    np.random.seed(3)
    loader = fluid.io.DataLoader(
        Squares(), feed_list, fluid.CPUPlace(), batch_size=2, shuffle=True, num_workers=workers
    )
    order, reference = list(range(5)), np.random.RandomState(3)
    for _ in range(2):
        reference.shuffle(order)
        batches = [np.array(feed["y"]).ravel().tolist() for (feed,) in loader()]
        assert batches == [order[:2], order[2:4], order[4:]]
    assert len(loader) == 3


def test_lists_for_several_places_need_no_feed_list():
    sampler = fluid.io.BatchSampler(indices=[4, 3, 2, 1, 0], batch_size=2, drop_last=True)
    places = fluid.cpu_places(2)
    (step,) = fluid.io.DataLoader(Squares(), None, places, return_list=True, batch_sampler=sampler)
    assert [np.array(x)[:, 0].tolist() for x, _ in step] == [[16, 9], [4, 1]]
