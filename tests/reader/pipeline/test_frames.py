"""Rows that travel as columns give the elements and states of rows that travel one by one."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline import Pipeline
from tests.reader.pipeline.helpers import resumed
from tests.reader.pipeline.test_properties import quick

STEPS = {
    "shuffle": lambda p, n: p.shuffle(n, seed=0),
    "shuffle all": lambda p, n: p.shuffle(-2, seed=n),
    "prefetch": lambda p, n: p.prefetch(n % 3 or -1),
    "repeat": lambda p, n: p.repeat(n % 3),
}


def write(path, count, group, odd):
    """With `odd`, some row groups have a missing number, or the file has other types or columns."""
    numbers = list(range(count))
    columns = {
        "n": pa.array([None if odd == 1 and n % 5 == 4 else n for n in numbers], "int64"),
        "text": pa.array([f"{path.name}{n}" for n in numbers], "string"),
        "pair": pa.array(
            [[n, -n] for n in numbers], pa.list_(pa.int8() if odd == 2 else pa.int32())
        ),
    }
    pq.write_table(pa.table(dict(reversed(columns.items())) if odd == 3 else columns), path, group)
    return path


def trace(iterator):
    return [(repr(element), iterator.get_state()) for element in iterator]


@settings(quick, max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 25), st.integers(1, 12), st.integers(0, 5)), min_size=1, max_size=3
    ),
    st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(1, 20)), min_size=1, max_size=2),
    st.integers(0, 9),
)
def test_columns_equal_rows_down_to_their_states(files, steps, batch_size):
    def build(columnar):
        pipeline = Pipeline.from_parquet(paths)
        pipeline._stage.columnar = columnar
        for name, number in steps:
            pipeline = STEPS[name](pipeline, number)
        return pipeline.batch(batch_size, batch_size > 7) if batch_size else pipeline

    with tempfile.TemporaryDirectory() as folder:
        paths = [write(Path(folder, f"{n}-"), *file) for n, file in enumerate(files)]
        expected = trace(iter(build(False)))
        assert trace(iter(build(True))) == expected
        for count in range(0, len(expected), 1 + len(expected) // 5):
            assert trace(resumed(build(True), expected[count][1])) == expected[count + 1 :]


def test_an_error_follows_the_batches_before_it(tmp_path):
    (tmp_path / "a.csv").write_text("n\n" + "1\n" * 30 + "x\n1\n")
    batches = iter(Pipeline.from_csv(tmp_path / "a.csv").shuffle(4).batch(9))
    assert [len(next(batches)["n"]) for _ in range(3)] == [9] * 3
    with pytest.raises(ValueError, match="line 32"):
        next(batches)


def test_ragged_lists_name_the_batch(tmp_path):
    pq.write_table(pa.table({"x": [[1], [1], [1, 2]]}), tmp_path / "a", 2)
    with pytest.raises(ValueError, match=r"(?s)different shapes.*In batch\(3\)"):
        list(Pipeline.from_parquet(tmp_path / "a").batch(3))
