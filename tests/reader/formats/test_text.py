"""Text and JSON Lines, and the paths and streams that all file sources share."""

import bz2
import gzip
import lzma
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import fsspec
import numpy as np
import pyarrow as pa
import pytest

from feedline import Pipeline
from feedline.reader.formats import lines
from tests.reader.pipeline.helpers import resumed, state_after
from tests.reader.pipeline.test_properties import check_resume

LINES = ["one", "", "café\u2028 two ", "three"]
TEXT = "\n".join(LINES)
SAVED = {
    "plain": TEXT.encode(),
    "final newline": f"{TEXT}\n".encode(),
    "Windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": TEXT.replace("\n", "\r").encode(),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "gzip in two parts": gzip.compress(TEXT.encode()[:6]) + gzip.compress(TEXT.encode()[6:]),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(TEXT.encode(), "lz4", asbytes=True),
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_lines_reads_and_resumes_alike(file, form):
    make = partial(Pipeline.from_text, file(SAVED[form]))
    assert list(make()) == LINES
    check_resume(make)


def test_lines_cross_blocks_and_a_resume_reads_nothing_before(file):
    many = [str(n) * (n % 7 * 9000) for n in range(20)]
    path = file("\n".join(many))
    assert list(Pipeline.from_text(path)) == many
    state = state_after(Pipeline.from_text(path), 15)
    path.write_bytes(b"\xff" * 100_000 + path.read_bytes()[100_000:])
    assert list(resumed(Pipeline.from_text(path), state)) == many[15:]


def test_a_bad_or_long_line_is_named_and_can_be_skipped(file, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    path = file(b"a\ncaf\xe9\n" + b"x" * 200_000 + b"\nb")
    with pytest.raises(ValueError, match=r"(?s)data, line 2: .*encoding="):
        list(Pipeline.from_text(path))
    with pytest.raises(
        ValueError, match="line 3: it has 200001 bytes, which is over the 100 limit"
    ):
        list(Pipeline.from_text(path, encoding="cp1252"))
    assert list(Pipeline.from_text(path).ignore_errors()) == ["a", "b"]


@pytest.mark.parametrize("form", ["gzip in two parts", "bzip2", "xz", "zstd"])
def test_a_cut_stream_is_an_error_and_the_next_file_follows(file, form):
    paths = [file(SAVED[form][:-9], "cut"), file("next", "good")]
    with pytest.raises(ValueError, match="cut, line"):
        list(Pipeline.from_text(paths))
    *before, last = Pipeline.from_text(paths).ignore_errors()
    assert (before, last) == (LINES[: len(before)], "next")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"PK\3\4..", "zip archive"), ("ab".encode("utf-16-le"), "UTF-16")]
)
def test_what_is_not_text_is_named(file, content, cause):
    with pytest.raises(ValueError, match=cause):
        list(Pipeline.from_text(file(content)))


def test_an_error_downstream_names_the_line(file):
    with pytest.raises(ValueError, match=r"line 3 of .*data"):
        list(Pipeline.from_text(file("1\n2\nx\n")).map(int))


def test_patterns_keep_their_order_and_miss_no_shard(file, tmp_path):
    for name in "a-08", "a-09", "a-10", "b-08", "[odd]{1,2}":
        file(name, name)
    patterns = [tmp_path / name for name in ("{b,a}-08", "a-{09..10}", "a-0*", "[odd]{1,2}")]
    assert " ".join(Pipeline.from_text(patterns)) == "b-08 a-08 a-09 a-10 a-08 a-09 [odd]{1,2}"
    for source in Pipeline.from_text, Pipeline.list_files:
        with pytest.raises(FileNotFoundError, match="a-11, which"):
            source(tmp_path / "a-{08..12}")
    with pytest.raises(IsADirectoryError, match="Name the files"):
        Pipeline.from_text(tmp_path)
    with pytest.raises(FileNotFoundError, match="empty"):
        Pipeline.from_text([])


def test_urls(tmp_path):
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{url}/0.gz": SAVED["bzip2"], f"{url}/1.gz": TEXT.encode()})
    assert list(Pipeline.from_text(f"{url}/*.gz")) == LINES * 2
    files = Pipeline.list_files(f"{url}/{{0..1}}.gz", shuffle=False).repeat(2)
    assert check_resume(lambda: files.interleave(Pipeline.from_text, 4)) == 16
    with pytest.raises(FileNotFoundError, match=r"2\.gz"):
        list(Pipeline.from_text(f"{url}/2.gz"))


def test_a_web_server_that_cannot_seek(file, tmp_path):
    pytest.importorskip("aiohttp")
    many = [f"line {n}" for n in range(30_000)]
    file("\n".join(many))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            pipeline = Pipeline.from_text(f"http://127.0.0.1:{server.server_port}/data?key=1")
            assert list(resumed(pipeline, state_after(pipeline, 20_000))) == many[20_000:]
        finally:
            server.shutdown()


def test_jsonl_gives_values_and_casts_exactly(file):
    path = file('\ufeff{"id": 9007199254740993, "x": [1, 2], "y": null}\r\n\n  \n')
    assert list(Pipeline.from_jsonl(path)) == [{"id": 2**53 + 1, "x": [1, 2], "y": None}]
    [row] = Pipeline.from_jsonl(path, ["y", "x"], types={"x": "uint8", "y": "float32"})
    assert repr(row) == repr({"y": np.float32("nan"), "x": np.uint8([1, 2])})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": 1', "column 8: it is not JSON"),
        ('{"y": 1}', "has no 'x'"),
        ('{"x": 300}', "300, which is not int8"),
        ('{"x": 1.5}', "1.5, which is not int8"),
        ('{"x": "1"}', "'1', which is not int8"),
        ("[1]", "not an object"),
        ("[" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_bad_record_is_named_and_can_be_skipped(file, line, cause):
    pipeline = Pipeline.from_jsonl(file(f'{{"x": 1}}\n{line}\n{{"x": 2}}'), types={"x": "int8"})
    with pytest.raises(ValueError, match=f"data, line 2.*{cause}"):
        list(pipeline)
    assert list(pipeline.ignore_errors()) == [{"x": 1}, {"x": 2}]


@pytest.mark.parametrize(
    "text", ['[{"x": 1}, {"x": 2}]\n', '[\n{"x": 1},\n{"x": 2}\n]', '{\n"x": 1\n}']
)
def test_one_json_document_is_not_taken_for_lines(file, text):
    with pytest.raises(ValueError, match="one JSON document"):
        list(Pipeline.from_jsonl(file(text)))
