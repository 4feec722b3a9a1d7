import numpy as np
import pytest

from feedline import Batch, Dataset, DatasetIndex

TABLE = np.arange(10)[:, None] * 100 + np.arange(3)


class Labelled(Batch):
    components = "features", "labels"


def ids(batches):
    return [batch.indices.tolist() for batch in batches]


def test_batches_print_as_batchflows_do():
    batches = Dataset(index=10, batch_class=Batch).gen_batch(3, 123, n_epochs=1, drop_last=True)
    assert [str(batch.indices) for batch in batches] == ["[4 0 7]", "[5 8 3]", "[1 6 9]"]


@pytest.mark.parametrize("size", range(1, 8))
def test_each_epoch_has_every_item_once(size):
    batches = ids(Dataset(7).gen_batch(size, shuffle=True, n_epochs=3))
    assert {len(batch) for batch in batches[:-1]} == {size}
    assert np.sort(np.concatenate(batches).reshape(3, 7)).tolist() == [list(range(7))] * 3


def test_next_batch_stays_over_until_it_is_reset():
    dataset = Dataset(4)
    assert ids(dataset.next_batch(3, n_epochs=1) for _ in range(2)) == [[0, 1, 2], [3]]
    with pytest.raises(StopIteration, match="reset"):
        dataset.next_batch(3)
    dataset.reset("iter")
    assert dataset.next_batch(2).indices.tolist() == [0, 1]


def test_a_function_can_give_the_order():
    index = DatasetIndex(["pear", "apple", "fig"])
    assert ids(index.gen_batch(3, shuffle=np.argsort, n_iters=1)) == [["apple", "fig", "pear"]]


def test_parts_are_datasets_with_their_own_rows_and_cursor():
    dataset = Dataset(10, Labelled, preloaded=(TABLE, np.arange(10)))
    dataset.next_batch(4)
    dataset.split([0.6, 0.2, 0.2])
    dataset.train.split(0.5)
    batch = dataset.train.train.next_batch(2)
    assert batch.labels.tolist() == [7, 8]
    assert batch.features.tolist() == TABLE[7:9].tolist()
    dataset.split(0.8)
    assert (len(dataset.train), len(dataset.test), dataset.validation) == (8, 2, None)


def test_an_id_that_is_in_a_batch_twice_is_two_items():
    batch = Labelled([2, 5, 2], preloaded={"labels": np.arange(10)})
    for item in batch:
        item.labels += 100
    assert batch.labels.tolist() == [102, 105, 102]
    assert batch.features is None


def test_rows_load_from_a_dict_and_into_a_chosen_component():
    source = {"a": np.zeros(2), "b": np.zeros(3)}
    batch = Dataset(["b", "a"]).create_batch(["a", "b"]).load(src=source, dst="points")
    batch["b"].points += 1
    assert [item.points.tolist() for item in batch] == [[0, 0], [1, 1, 1]]
    assert not source["b"].any()


def test_positions_are_found_by_id():
    index = DatasetIndex(np.int32([30, 10, 20]))
    assert index.get_pos(10) == 1
    assert index.get_pos([20, 30]).tolist() == [2, 0]
    assert index.get_pos(slice(10, None)) == slice(1, None)
    for absent in (5, 15, 10.5, 2**40, "10", None):
        with pytest.raises(KeyError):
            index.get_pos(absent)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Dataset(0), "empty"),
        (lambda: Dataset(TABLE), "one dimension"),
        (lambda: Dataset(3, TABLE), "batch_class"),
        (lambda: Dataset(3).gen_batch(4), "only 3 items"),
        (lambda: Dataset(3).next_batch(1, shuffle="yes"), "shuffle"),
        (lambda: Dataset(2).split([0.4, 0.3, 0.3]), "too few"),
        (lambda: Dataset(3).split([0.1, 0, 0.9]), "too few"),
        (lambda: Dataset(3).reset("all"), "iter"),
        (lambda: Labelled([1], preloaded=TABLE), "a source for each"),
        (lambda: Batch(["a"], preloaded=TABLE), "integer ids"),
        (lambda: list(Batch([1])), "load"),
        (lambda: setattr(Labelled([1])[1], "label", 0), "components"),
    ],
)
def test_mistakes_are_named(act, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        act()


def test_a_split_shows_on_the_index_too():
    dataset = Dataset(5)
    dataset.split(0.6)
    assert dataset.index.train.indices.tolist() == [2, 3, 4]
    assert dataset.index.validation is None
