import numpy as np
import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import plain


def rows(*lengths):
    return Pipeline.from_tensor_slices(list(lengths)).map(lambda n: np.arange(1, n + 1))


def test_the_tail_is_kept_unless_dropped():
    assert [len(batch) for batch in Pipeline.range(10).batch(4)] == [4, 4, 2]
    assert [len(batch) for batch in Pipeline.range(10).batch(4, drop_remainder=True)] == [4, 4]


def test_batches_are_whole_across_stretches_of_indices():
    batches = list(Pipeline.range(40_000).batch(7))
    assert {len(batch) for batch in batches[:-1]} == {7}
    assert np.array_equal(np.concatenate(batches), np.arange(40_000))


def test_whole_batches_shuffle_as_units():
    batches = plain(Pipeline.range(21).map(abs).batch(2, drop_remainder=True).shuffle(10, seed=0))
    assert sorted(batches) == [[i, i + 1] for i in range(0, 20, 2)] != batches


@pytest.mark.parametrize("through_map", [False, True])
def test_kept_batches_are_never_overwritten(through_map):
    data = np.repeat(np.arange(16, dtype="uint8"), 1 << 19).reshape(16, -1)
    pipeline = Pipeline.from_tensor_slices(data)
    pipeline = pipeline.map(np.copy) if through_map else pipeline
    kept = [batch for number, batch in enumerate(pipeline.batch(2).prefetch(1)) if number % 2]
    assert np.array_equal(kept, data.reshape(8, 2, -1)[1::2])


def test_unlike_elements_are_named():
    with pytest.raises(ValueError, match=r"sample 0 has \(1,\) and sample 1 has \(2,\)"):
        list(rows(1, 2).batch(2))
    with pytest.raises(ValueError, match="different structure"):
        list(Pipeline.from_generator(lambda: [{"a": 1}, {"b": 1}]).batch(2))


def test_padding_follows_the_structure():
    pipeline = Pipeline.from_generator(
        lambda: [{"ids": [], "words": ["a"]}, {"ids": [4], "words": []}]
    )
    [batch] = pipeline.padded_batch(2, {"ids": 2, "words": [None]}, {"ids": -1, "words": None})
    assert batch["ids"].dtype == "int64"
    assert plain([batch]) == [{"ids": [[-1, -1], [4, -1]], "words": [["a"], [""]]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padded_shapes": [1]}, "never truncates"),
        ({"padded_shapes": [None, None]}, "number of axes"),
        ({"padding_values": 0.5}, "does not fit"),
    ],
)
def test_bad_padding_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        list(rows(1, 2).padded_batch(2, **options))


def test_buckets_come_out_in_tensorflows_order():
    source = rows(1, 5, 9, 2, 6, 3, 10, 0, 4)
    longest = source.bucket_by_sequence_length(len, [4, 8], [3, 2, 3])
    assert [batch.shape for batch in longest] == [(2, 6), (3, 3), (1, 0), (1, 4), (2, 10)]
    fixed = {"pad_to_bucket_boundary": True}
    bounded = source.bucket_by_sequence_length(len, [4, 8, 12], [3, 2, 3, 1], **fixed)
    assert [batch.shape for batch in bounded] == [(2, 7), (3, 3), (1, 3), (1, 7), (2, 11)]
    whole = source.bucket_by_sequence_length(len, [4, 8], [3, 2, 3], drop_remainder=True)
    assert len(list(whole)) == 2
    with pytest.raises(ValueError, match="length 9"):
        list(source.bucket_by_sequence_length(len, [4, 8], [3, 2, 3], **fixed))


@pytest.mark.parametrize("other", [np.array([0.5]), np.array([1], "uint64")])
@pytest.mark.parametrize("method", ["batch", "padded_batch"])
def test_arrays_of_different_dtypes_are_batched_exactly_or_refused(method, other):
    def batch(integer):
        return next(iter(getattr(Pipeline.from_generator([np.array([integer]), other]), method)(2)))

    assert batch(2**53).tolist() == [[2**53], other.tolist()]
    with pytest.raises(ValueError, match=f"integer {2**53 + 1} would become"):
        batch(2**53 + 1)


def test_packing_and_casting_keep_integers_or_refuse():
    with pytest.raises(ValueError, match="would become"):
        list(Pipeline.from_generator([np.array([2**53 + 1]), np.array([1], "uint64")]).pack(2))
    assert list(Pipeline.from_generator([np.int64(255)], "uint8")) == [255]
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        list(Pipeline.from_generator([np.array([1, 300])], "uint8"))
