import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.feeding import Collator, Slot, to_slot

NAN = float("nan")


def collator(*specs, pooled=False, strict=True):
    slots = [Slot(f"s{i}", *spec, strict=strict) for i, spec in enumerate(specs)]
    made = Collator(slots, "Reader 'r'")
    if pooled:
        made.pool = BufferPool(1 << 20, min_bytes=0)
    return made


def column(spec, values, **options):
    return collator(spec, **options).from_samples([(value,) for value in values], 7)


class Sequences:
    def __init__(self, array, offsets):
        self.array, self.offsets = np.array(array), offsets

    def __array__(self, dtype=None, copy=None):
        return self.array

    def lod(self):
        return self.offsets


FORMS = {
    "array": np.array,
    "list": np.ndarray.tolist,
    "flat": np.ravel,
    "fortran": lambda a: np.array(a, order="F"),
    "strided": lambda a: np.stack([a, a], axis=-1)[..., 0],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "text": lambda a: a.astype("int64").astype(str),
    "objects": lambda a: a.astype(object),
}
DTYPES = st.sampled_from(["float16", "float32", "float64", "int64", "int32", "uint8", "bool"])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    shape=st.lists(st.integers(1, 3), min_size=1, max_size=4),
    given_dtype=DTYPES,
    dtype=DTYPES,
    form=st.sampled_from(sorted(FORMS)),
    pooled=st.booleans(),
)
def test_every_path_gives_numpys_cast_in_memory_of_its_own(shape, given_dtype, dtype, form, pooled):
    data = np.arange(np.prod(shape)).reshape(shape).astype(given_dtype)
    made = collator(((-1, *shape[1:]), dtype), pooled=pooled)
    whole = FORMS[form](data) if form != "flat" else data.reshape(len(data), -1)
    rows = [(FORMS[form](data[i, ...]),) for i in range(len(data))]
    with warnings.catch_warnings(action="error"):
        batches = made.from_samples(rows), made.from_arrays([whole])
    for (array,), lods, _ in batches:
        np.testing.assert_array_equal(array, data.astype(dtype), strict=True)
        assert array.flags.c_contiguous and array.flags.writeable and array.flags.aligned
        assert lods is None and not np.shares_memory(array, data)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("spec", "values", "sample", "found"),
    [
        (((-1, 1), "int64"), [1, 2, NAN], 2, "found NaN"),
        (((-1, 1), "int64"), [1, float("inf")], 1, "found inf"),
        (((-1, 1), "int64"), [1, None], 1, "found None"),
        (((-1, 1), "float32"), [1.0, None], 1, "found None"),
        (((-1, 1), "bool"), [1, NAN], 1, "found NaN"),
        (((-1, 1), "uint8"), [255, 300], 1, "found 300"),
        (((-1, 1), "uint8"), [np.array([0]), np.array([-1])], 1, "found -1"),
        (((-1, 1), "int64"), [1, 2**63], 1, "int64 cannot hold"),
        (((-1, 1), "int64"), [1, 10**30], 1, "int64 cannot hold"),
        (((-1, 1), "int64"), ["7", "cat"], 1, "found 'cat'"),
        (((-1, 1), "float32"), [np.ones(1, "f4"), np.array([1j])], 1, "found 1j"),
        (((-1, 1), "int64"), [np.ones(1, "i8"), np.array([NAN])], 1, "found NaN"),
        (((-1, 2), "float32"), [1, 2, 3, 4], 0, r"shape \[2\], found shape \[\]"),
        (((-1, 2), "float32"), [[1, 2, 3]], 0, r"shape \[2\], found shape \[3\]"),
        (((-1, 2), "float32"), [np.ones(n, "f4") for n in (2, 1, 3)], 1, r"found shape \[1\]"),
        (((-1, 2), "float32"), [[1, 2], [1, [2]]], 1, "different lengths"),
        (((-1, 2, 3), "float32"), [np.ones((2, 3)), np.ones((3, 2))], 1, r"\[3, 2\]"),
        (((-1, 2, 2), "float32"), [np.ones(8)], 0, r"found shape \[8\]"),
        (((-1, -1), "float32"), [[1], [1], [1, 2]], 2, r"sample 0 has shape \[1\]"),
        (((-1, 1), "int64", 1), [[1], [], 3], 2, "needs a sequence"),
        (((-1, 1), "int64", 2), [[[1]], [[2], [NAN]]], 1, "found NaN"),
        (((-1, 2), "int64", 1), [np.ones((1, 2)), np.ones(4)], 1, "items of shape"),
    ],
)
def test_a_bad_value_is_named_with_slot_batch_and_sample(spec, values, sample, found, pooled):
    with pytest.raises(ValueError, match=rf"'r', batch 7, sample {sample}: slot 's0' .*{found}"):
        column(spec, values, pooled=pooled)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "batch 0: the batch is empty"),
        (None, "expected a list of samples, found NoneType"),
        ([(1, 2), (1,)], "sample 1: expected 2 fields .* found 1"),
        ([(1, 2, 3)], "sample 0: expected 2 fields .* found 3"),
        ([(1, 2), None], "sample 1: .* found a bare NoneType"),
        ([{"s0": 1, "other": 2}], r"found the keys \['s0', 'other'\]"),
        ((np.ones(5), np.ones(5)), "goes to decorate_batch_generator"),
    ],
)
def test_a_malformed_sample_list(samples, message):
    with pytest.raises(ValueError, match=message):
        collator(((-1, 1), "int64"), ((-1, 1), "int64")).from_samples(samples, 0)


@pytest.mark.parametrize(
    ("spec", "batch", "message"),
    [
        (((-1, 2), "int64"), [np.ones(4)], r"batch of shape \[-1, 2\], found shape \[4\]"),
        (((-1, 1), "int64"), [np.array([1, NAN])], "sample 1: .* found NaN"),
        (((-1, 1), "int64"), [np.ones((0, 1))], "the batch is empty"),
        (((-1, 1), "int64"), [[1], [2]], "goes to decorate_sample_list_generator"),
        (((-1, 1), "int64", 1), [Sequences([[1], [2]], [[0, 3]])], "from 0 to 2"),
    ],
)
def test_a_malformed_batch_of_arrays(spec, batch, message):
    with pytest.raises(ValueError, match=message):
        collator(spec).from_arrays(batch, 0)


def test_a_fraction_is_cut_as_in_fluid_with_one_warning():
    made = collator(((-1, 1), "int64"))
    with pytest.warns(UserWarning, match="1.9, which is cut") as caught:
        batches = [made.from_samples([(1.9,), (-2.5,), (3.0,)]) for _ in range(2)]
    assert len(caught) == 1
    assert batches[1].arrays[0].tolist() == [[1], [-2], [3]]


def test_sizes_that_fluid_does_not_check_pass_with_a_warning():
    with pytest.warns(UserWarning, match="passed on as it is"):
        batch = column(((-1, 2), "float32"), [[1, 2, 3]], strict=False)
    assert batch.arrays[0].shape == (1, 3)


def test_an_array_without_its_declared_lod_passes_with_a_warning():
    with pytest.warns(UserWarning, match="0 levels .*create_lod_tensor"):
        assert collator(((-1, 1), "int64", 1)).from_arrays([np.ones((2, 1))]).lods is None


def test_one_field_of_a_batch_may_have_no_rows():
    batch = collator(*[((-1, 1), "int64")] * 2).from_arrays([np.ones((2, 1)), np.ones((0, 1))])
    assert list(map(len, batch.arrays)) == [2, 0]


def test_a_sample_may_be_a_stack_of_rows():
    assert column(((-1, 2), "int64"), [np.ones((3, 2), "int64")] * 2).arrays[0].shape == (6, 2)


@pytest.mark.parametrize("leaf", [list, np.array])
def test_nested_sequences_become_offsets(leaf):
    documents = [[[leaf([1, 2]), leaf([])], []], [], [[leaf([3])]]]
    (array,), lods, _ = column(((-1, 1), "int64", 3), documents)
    assert array.tolist() == [[1], [2], [3]]
    assert lods == [((0, 2, 2, 3), (0, 2, 2, 3), (0, 2, 2, 3))]


def test_a_batch_of_empty_sequences_has_no_rows():
    (array,), lods, _ = column(((-1, 4), "float32", 1), [[], []])
    assert (array.shape, lods) == ((0, 4), [((0, 0, 0),)])


def test_dicts_are_read_by_slot_name():
    made = collator(((-1, 1), "int64"), ((-1, 1), "float32"))
    by_sample = made.from_samples([{"s1": 2, "s0": 1, "unused": "x"}])
    by_batch = made.from_arrays({"s1": np.array([2]), "s0": np.array([1])})
    for batch in (by_sample, by_batch):
        assert [array.tolist() for array in batch.arrays] == [[[1]], [[2.0]]]


@pytest.mark.parametrize("batch", [np.ones((3, 2)), np.ones((1, 3, 2)), [np.ones((3, 2))]])
def test_the_only_slot_needs_no_container(batch):
    assert collator(((-1, 2), "float32")).from_arrays(batch).arrays[0].shape == (3, 2)


def test_to_slot_copies_only_when_it_must_and_names_the_slot():
    slot, array = Slot("label", (-1, 1), np.dtype("int64")), np.ones((2, 1), "int64")
    assert to_slot(slot, array) is array
    np.testing.assert_array_equal(to_slot(slot, [1.0, 1.0]), array, strict=True)
    with pytest.raises(ValueError, match=r"'label'.* row 1: found NaN"):
        to_slot(slot, [1, NAN])
