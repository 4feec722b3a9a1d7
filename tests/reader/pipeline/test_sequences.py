"""pack, mixing, windows and the stages that carry a state."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline import Pipeline
from tests.reader.pipeline.helpers import failing_on, opaque, plain, resumed, state_after
from tests.reader.pipeline.test_properties import Pairs, check_resume, quick

DOCUMENTS = Pipeline.from_sequence([[1, 2], [], [3, 4, 5, 6, 7], [8]])


@quick
@given(st.lists(st.integers(0, 12), max_size=30), st.integers(1, 9))
def test_packing_loses_no_token(sizes, length):
    tokens = np.arange(1, sum(sizes) + 1, dtype=np.uint16)
    documents = Pipeline.from_sequence(np.split(tokens, np.cumsum(sizes, dtype=int)))
    rows = list(documents.pack(length))
    assert all((row.shape, row.dtype) == ((length,), np.uint16) for row in rows)
    assert [x for row in rows for x in row] == [*tokens] + [0] * (-len(tokens) % length)


def test_packing_marks_documents_and_settles_the_last_row():
    [batch] = plain(
        DOCUMENTS.pack(4, separator=9, mark_boundaries=True, padding_values=-1).batch(3)
    )
    assert batch == {
        "tokens": [[1, 2, 9, 3], [4, 5, 6, 7], [9, 8, 9, -1]],
        "segment_ids": [[1, 1, 1, 2], [1, 1, 1, 1], [1, 2, 2, 0]],
        "positions": [[0, 1, 2, 0], [0, 1, 2, 3], [0, 0, 1, 0]],
    }
    assert plain(DOCUMENTS.pack(5, padding_values=None)) == [[1, 2, 3, 4, 5], [6, 7, 8]]
    assert plain(DOCUMENTS.pack(5, drop_remainder=True)) == [[1, 2, 3, 4, 5]]


def test_components_are_packed_in_step():
    pairs = DOCUMENTS.map(lambda ids: {"ids": ids, "labels": [-x for x in ids]})
    rows = plain(
        pairs.pack(6, separator={"ids": 9, "labels": -9}, padding_values={"ids": 0, "labels": -100})
    )
    assert rows[1] == {"ids": [6, 7, 9, 8, 9, 0], "labels": [-6, -7, -9, -8, -9, -100]}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("text", "Tokenise"),
        (3, "sequences"),
        ({"x": [1]}, "same components"),
        (b"a", "fit in uint8"),
    ],
)
def test_a_bad_document_is_named_and_takes_no_token_with_it(bad, cause):
    def make():
        return Pipeline.from_sequence([[1] * 5, bad, [2]]).pack(4, separator=300)

    with pytest.raises((TypeError, ValueError), match=cause):
        list(make())
    assert plain(make().ignore_errors()) == [[1, 1, 1, 1], [1, 300, 2, 300]]
    check_resume(lambda: make().shuffle(2, seed=0).ignore_errors())


def test_a_resumed_pack_tokenises_only_the_document_that_it_cut():
    mapped = []
    pipeline = opaque(100).map(lambda x: mapped.append(x) or [x] * 7).pack(10)
    state = state_after(pipeline, 50)
    mapped.clear()
    assert next(resumed(pipeline, state)).tolist() == [71] * 4 + [72] * 6
    assert len(mapped) <= 17


def letters(weights, **options):
    inputs = [Pipeline.from_sequence(letter * 3000) for letter in "abc"]
    return Pipeline.sample_from_datasets(inputs, weights, **options)


def test_mixing_follows_weights_and_seeds():
    mix = letters([3, 1, 0], seed=0)
    first = list(mix)
    assert 1400 < first[:2000].count("a") < 1600
    assert (Counter(first), len(mix)) == ({"a": 3000, "b": 3000}, 6000)
    assert list(letters([0.75, 0.25, 0], seed=0)) == first != list(mix)
    stopped = list(letters([3, 1, 0], seed=0, stop_on_empty_dataset=True))
    assert (stopped, stopped.count("a")) == (first[: len(stopped)], 3000)
    assert len(stopped) < 4500


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1]])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(ValueError, match="a weight for each of its 3"):
        letters(weights)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((3,), [[0, 1, 2], [3, 4, 5], [6]]),
        ((3, 2), [[0, 1, 2], [2, 3, 4], [4, 5, 6], [6]]),
        ((2, 4), [[0, 1], [4, 5]]),
        ((3, 1, 2, True), [[0, 2, 4], [1, 3, 5], [2, 4, 6]]),
        ((3, 3, 2), [[0, 2, 4], [3, 5], [6]]),
    ],
)
def test_windows(arguments, expected):
    windows = Pipeline.range(7).window(*arguments)
    assert plain(windows.flat_map(lambda window: window.batch(9))) == expected
    assert len(windows) == len(expected)


def test_each_component_has_its_own_window():
    windows = Pipeline.from_tensor_slices(([1, 2], {"x": ["a", "b"]})).window(2)
    assert [(list(a), list(b["x"])) for a, b in windows] == [([1, 2], ["a", "b"])]


def test_groups_come_when_full_and_then_in_order_of_keys():
    groups = Pipeline.range(1, 9).group_by_window(
        lambda x: x % 3, lambda key, window: window.batch(9), window_size_func=lambda key: 4 - key
    )
    assert plain(groups) == [[2, 5], [1, 4, 7], [3, 6], [8]]
    with pytest.raises(TypeError, match="A key must be"):
        list(Pipeline.range(2).group_by_window(lambda x: x / 2, lambda _, window: window, 2))


def test_scan_may_change_its_state_in_place():
    def add(total, x):
        total += x
        return total, total

    sums = Pipeline.range(4).scan(np.zeros(1), add)
    assert plain(sums) == plain(sums) == [[0], [1], [3], [6]]
    check_resume(lambda: sums.prefetch(3))


def test_reduce_and_take_while():
    numbers = Pipeline.range(9).repeat().take_while(lambda x: x < 5)
    assert numbers.reduce(100, lambda total, x: total + x) == 110


def test_a_stage_with_a_state_reads_nothing_again_and_never_sees_bad_elements():
    read = []
    pipeline = Pipeline.range(6).map(lambda x: read.append(x) or x).map(failing_on(1, 4))
    pipeline = pipeline.transform(Pairs).ignore_errors()
    assert list(pipeline) == [0, 2, 5, 8]
    state = state_after(pipeline, 3)
    read.clear()
    assert (list(resumed(pipeline, state)), read) == ([8], [4, 5])


def test_a_sequence_is_read_only_where_it_is_wanted():
    class Squares(list):
        def __getitem__(self, index):
            self.append(index)
            return index**2

        def __len__(self):
            return 10

    squares = Squares()
    assert list(Pipeline.from_sequence(squares, 2).skip(4).shard(3, 1)) == [25, 64]
    assert sorted(squares.copy()) == [5, 8]
    with pytest.raises(TypeError, match="from_generator"):
        Pipeline.from_sequence({1, 2})


def test_class_names_follow_the_pipeline(tmp_path):
    for name in "dog/1.png", "cat/1.png", "empty/notes", ".hidden/1.png":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    pipeline = (
        Pipeline.from_image_folder(tmp_path).shuffle(2).map(lambda path, label: (path, label))
    )
    assert pipeline.class_names == ["cat", "dog", "empty"]
    assert all(f"{pipeline.class_names[label]}/1.png" in path for path, label in pipeline)
    assert not hasattr(Pipeline.range(1), "class_names")
