"""Every kind of stage goes through the resume check. A new one fails until it has an example."""

import inspect
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from feedline import Pipeline
from feedline.reader.pipeline.indexed.orders import Order
from feedline.reader.pipeline.stage import Stage
from tests.reader.formats.test_tar import write_tar
from tests.reader.pipeline.helpers import opaque
from tests.reader.pipeline.test_properties import SOURCES, STEPS, build, check_resume
from tests.reader.test_saved_states import RECORDS

TABLE = pa.table({"x": range(5), "text": list("abcde")})

# By the method that starts the pipeline, where that is what is checked.
EXAMPLES = {
    "from_tensor_slices": lambda _: Pipeline.from_tensor_slices([3, 4, 5]),
    "from_tensors": lambda _: Pipeline.from_tensors(1).repeat(3),
    "from_generator": lambda _: opaque(3),
    "from_sequence": lambda _: Pipeline.from_sequence("abcd").shuffle(4, seed=0),
    "from_table": lambda _: Pipeline.from_table(TABLE).shuffle(5, seed=0).batch(2),
    "from_image_folder": lambda folder: Pipeline.from_image_folder(folder).repeat(3),
    "from_text": lambda folder: Pipeline.from_text([folder / "rows.csv"] * 2),
    "from_jsonl": lambda folder: Pipeline.from_jsonl([folder / "rows.jsonl"] * 2),
    "from_csv": lambda folder: Pipeline.from_csv([folder / "rows.csv"] * 2),
    "from_parquet": lambda folder: Pipeline.from_parquet([folder / "rows.parquet"] * 2),
    "from_tar": lambda folder: Pipeline.from_tar([folder / "rows.tar"] * 2),
    "from_tfrecord": lambda _: Pipeline.from_tfrecord(RECORDS, "GZIP").map(len),
    "a window": lambda _: next(iter(Pipeline.range(3).window(3))),
    "whole batches": lambda _: Pipeline.range(9).batch(2, True).shuffle(4, seed=0),
    "unordered": lambda _: Pipeline.range(4).map(abs, deterministic=False),
    "file cache": lambda folder: opaque(4).cache(folder / "cache"),
    "end_together": lambda _: opaque(4).end_together("pad"),
}
for step in STEPS:
    for number, source in enumerate(SOURCES[:2]):
        EXAMPLES[f"{step} {number}"] = lambda _, recipe=(source, 14, [(step, 2)]): build(recipe)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    (folder / "rows.csv").write_text('x,text\n1,"a\nb"\n\n2,c\n3,d')
    (folder / "rows.jsonl").write_text('{"x": 1}\n\n{"x": 2}\n')
    pq.write_table(TABLE, folder / "rows.parquet", row_group_size=2)
    write_tar(folder / "rows.tar", {"a.x": b"1", "a.y": b"2", "b.x": b"3", "b.y": b"4"})
    (folder / "cat").mkdir()
    Image.new("RGB", (1, 1)).save(folder / "cat" / "1.png")
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_resumes_at_every_position(name, folder):
    assert check_resume(partial(EXAMPLES[name], folder)) >= 2


def kinds_of(base):
    below = {kind for child in base.__subclasses__() for kind in kinds_of(child)}
    return below if inspect.isabstract(base) else {base, *below}


def test_every_stage_and_source_has_an_example(folder):
    stages = [stage for make in EXAMPLES.values() for stage in make(folder)._stage.walk()]
    checked = {type(each) for stage in stages for each in (stage, getattr(stage, "_order", None))}
    assert (kinds_of(Stage) | kinds_of(Order)) - checked == set()
    assert {name for name in dir(Pipeline) if name.startswith("from_")} <= set(EXAMPLES)
