from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import opaque, plain

slices = Pipeline.from_tensor_slices


def test_structure_and_types_survive_slicing_and_batching():
    Row = namedtuple("Row", "image name")
    pipeline = slices({"row": Row(np.ones((3, 2), "float16"), ["a", "b", "c"])})
    for batched in (pipeline.batch(2), pipeline.map(lambda row: row).batch(2)):
        row = next(iter(batched))["row"]
        assert (type(row), row.image.dtype, row.image.shape) == (Row, "float16", (2, 2))
        assert row.name.tolist() == ["a", "b"]


@pytest.mark.parametrize("names", [["a", "b"], np.array(["a", "b"]), [Path("a"), Path("b")]])
def test_strings_and_paths_are_plain_str(names):
    assert [(type(name), name) for name in slices(names)] == [(str, "a"), (str, "b")]


def test_bytes_keep_trailing_nuls_even_inside_lists():
    rows = Pipeline.from_generator(lambda: [[b"a\0"], [b"b\0\0"]])
    assert next(iter(rows.batch(2))).tolist() == [[b"a\0"], [b"b\0\0"]]


def test_writing_to_an_element_never_reaches_the_source_or_a_cache():
    def bump(row):
        row += 1
        return row

    data = np.zeros((2, 3))
    for source in (slices(data), slices(data).batch(1), slices(data).map(bump).cache()):
        passes = [plain(source.map(bump)) for _ in range(3)]
        assert passes[0] == passes[1] == passes[2]
    assert not data.any()


def test_a_generator_may_reuse_its_buffer():
    def refill():
        buffer = np.zeros(1)
        for buffer[0] in range(4):
            yield {"x": buffer}

    assert plain(Pipeline.from_generator(refill).batch(4)) == [{"x": [[0], [1], [2], [3]]}]


def test_generator_arguments_and_types():
    pipeline = Pipeline.from_generator(lambda n: [([n], "a")], (np.uint8, str), args=[7])
    [(numbers, text)] = pipeline
    assert (numbers.dtype, numbers.tolist(), text) == ("uint8", [7], "a")


def test_strided_and_mapped_arrays_are_gathered(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(24).reshape(4, 6))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")[:, ::3]
    assert plain(slices(rows).skip(1).batch(2)) == [[[6, 9], [12, 15]], [[18, 21]]]


def test_from_tensors_is_one_element():
    assert plain(Pipeline.from_tensors(([1, 2], "a", 3))) == [([1, 2], "a", 3)]


def test_len_where_it_is_known():
    assert len(Pipeline.range(10).map(abs).shuffle(3).batch(4).repeat(2).prefetch(1)) == 6
    with pytest.raises(TypeError, match="endless"):
        len(Pipeline.range(3).repeat())
    with pytest.raises(TypeError, match="only reading"):
        len(opaque(3))
    assert (opaque(3).cardinality(), bool(opaque(3))) == (-2, True)


def test_list_files_is_sorted_or_shuffled(tmp_path):
    paths = [tmp_path / f"{number:02}.txt" for number in range(20)]
    for path in [*paths, tmp_path / ".hidden.txt"]:
        path.touch()
    names = list(map(str, paths))
    assert list(Pipeline.list_files(tmp_path / "*.txt", shuffle=False)) == names
    shuffled = list(Pipeline.list_files([tmp_path / "*.txt", paths[0]], seed=1))
    assert sorted(shuffled) == names != shuffled
    with pytest.raises(FileNotFoundError, match=r"\*.csv"):
        Pipeline.list_files(tmp_path / "*.csv")


five = Pipeline.range(5)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: Pipeline([1, 2]), TypeError, "from_tensor_slices"),
        (lambda: slices(([1, 2], [1])), ValueError, r"\(2,\), \(1,\)"),
        (lambda: slices(3), ValueError, "first axis"),
        (lambda: slices([[1], [1, 2]]), ValueError, "rectangular"),
        (lambda: Pipeline.from_generator(iter([1])), TypeError, "function that makes it"),
        (lambda: Pipeline.zip([five, five]), TypeError, "tuple or dict"),
        (lambda: five.map(3), TypeError, "takes a function"),
        (lambda: five.map(abs, 0), ValueError, "num_parallel_calls"),
        (lambda: five.map(abs, backend="fork"), ValueError, "'thread', 'process'"),
        (lambda: five.batch(0), ValueError, "batch_size"),
        (lambda: five.batch(2.5), TypeError, "batch_size"),
        (lambda: five.shuffle(0), ValueError, "buffer_size"),
        (lambda: five.repeat().shuffle(-2), ValueError, "endless"),
        (lambda: five.shard(2, 2), ValueError, "below num_shards"),
        (lambda: five.shard(2), TypeError, "index"),
        (lambda: five.prefetch(1, timeout=0), ValueError, "timeout"),
        (lambda: five.apply(len), TypeError, "Expected a Pipeline"),
        (lambda: five.bucket_by_sequence_length(len, [2], [1]), ValueError, "make 2 buckets"),
        (lambda: list(five.flat_map(lambda x: [x])), TypeError, "must return a Pipeline"),
        (lambda: list(five.unbatch()), ValueError, "first axis"),
    ],
)
def test_misuse_is_named(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()
