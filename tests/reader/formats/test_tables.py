"""Parquet files, Arrow tables, DataFrames and Hugging Face datasets."""

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import plain, resumed, state_after

TABLE = pa.table(
    {
        "id": pa.array([2**53 + 1, 1, 2], "int64"),
        "x": pa.array([0.5, None, 2], "float32"),
        "count": pa.array([2**53 + 1, None, 3]),
        "text": ["a", None, "c\0"],
        "kind": pa.array(["u", "v", "u"]).dictionary_encode(),
        "tokens": pa.array([[1, 2], None, []], pa.list_(pa.int32())),
        "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        "image": [{"bytes": b"1", "tags": ["x"]}, None, {"bytes": b"3", "tags": []}],
    }
)
FIRST = {
    "id": np.int64(2**53 + 1),
    "x": np.float32(0.5),
    "count": np.int64(2**53 + 1),
    "text": "a",
    "kind": "u",
    "tokens": np.int32([1, 2]),
    "vector": np.float32([1, 2]),
    "image": {"bytes": b"1", "tags": ["x"]},
}


def parquet(path, table=TABLE, **options):
    pq.write_table(table, path, **options)
    return Pipeline.from_parquet(path)


@pytest.mark.parametrize("source", ["parquet", "table", "chunks"])
def test_columns_keep_their_types_and_their_gaps(tmp_path, source):
    table = pa.concat_tables([TABLE[:1], TABLE[:0], TABLE[1:]]) if source == "chunks" else TABLE
    pipeline = parquet(tmp_path / "a") if source == "parquet" else Pipeline.from_table(table)
    first, second, third = pipeline
    assert repr(first) == repr(FIRST)
    assert np.isnan(second["x"])
    assert [name for name in second if second[name] is None] == ["count", "text", "tokens", "image"]
    assert (third["text"], third["tokens"].shape) == ("c\0", (0,))
    first["vector"] += 1
    assert repr(next(iter(pipeline))) == repr(FIRST)


def test_a_gathered_batch_is_the_batch_of_its_rows():
    table = TABLE.take([0, 2, 0]).drop_columns("tokens").drop_columns("image")
    table = table.append_column("pairs", pa.array([[1, 2], [3, 4], [5, 6]]))
    rows = Pipeline.from_table(table).shuffle(3, seed=0, reshuffle_each_iteration=False)
    assert repr(list(rows.batch(2))) == repr(list(rows.map(lambda row: row).batch(2)))


def test_a_dataframe_goes_column_by_column():
    columns = {
        "id": [2**53 + 1, 2],
        "x": [0.5, 1],
        "text": ["a", None],
        "v": [np.ones(2), np.zeros(2)],
    }
    frame = pd.DataFrame(columns, index=[9, 4]).assign(n=pd.array([None, 3], "Int64"))
    [batch] = plain(Pipeline.from_table(frame).batch(2))
    assert batch == {**columns, "v": [[1, 1], [0, 0]], "n": [None, 3]}
    assert list(Pipeline.from_table(frame, "x")) == [{"x": 0.5}, {"x": 1}]
    with pytest.raises(ValueError, match=r"unlike \['y'\]"):
        Pipeline.from_table(frame, ["y"])
    with pytest.raises(TypeError, match="from_tensor_slices"):
        Pipeline.from_table(columns)


def test_a_hugging_face_dataset_keeps_its_selection():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"n": range(9), "t": [[n] * n for n in range(9)]})
    dataset = dataset.shuffle(0).select(range(5))
    assert plain(Pipeline.from_table(dataset)) == list(dataset)
    assert list(Pipeline.from_table(dataset.with_format("numpy", ["n"]))) == [
        {"n": n} for n in dataset["n"]
    ]
    with pytest.raises(ValueError, match="transform"):
        Pipeline.from_table(dataset.with_transform(dict))


def test_a_damaged_row_group_is_named_skipped_and_not_read_by_a_later_resume(tmp_path):
    path = tmp_path / "a.parquet"
    pipeline = parquet(
        path, pa.table({"n": range(9000)}), row_group_size=3000, write_page_checksum=True
    )
    state = state_after(pipeline, 8000)
    data, at = (
        bytearray(path.read_bytes()),
        pq.read_metadata(path).row_group(1).column(0).data_page_offset,
    )
    data[at + 500] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"a\.parquet, rows 3000 to 5999, in row group 1"):
        list(pipeline)
    assert [row["n"] for row in pipeline.ignore_errors()] == [*range(3000), *range(6000, 9000)]
    assert [row["n"] for row in resumed(pipeline, state)] == list(range(8000, 9000))


def test_a_cut_file_and_a_missing_column(tmp_path):
    parquet(tmp_path / "good")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-20])
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(url, (tmp_path / "good").read_bytes())
    pipeline = Pipeline.from_parquet([tmp_path / "cut", url], ["kind", "id"])
    with pytest.raises(ValueError, match="cut, its footer"):
        list(pipeline)
    assert [list(row) for row in pipeline.ignore_errors()] == [["kind", "id"]] * 3
    with pytest.raises(ValueError, match="no column 'label'"):
        list(Pipeline.from_parquet(url, "label"))
