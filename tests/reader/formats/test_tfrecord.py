import gzip
import struct
import zlib

import google_crc32c
import pytest

from feedline import Pipeline
from feedline.reader.formats.tfrecord import MAX_RECORD_BYTES, DamagedRecordError
from tests.mutations import allocating_under, mutations
from tests.reader.pipeline.helpers import resumed, state_after

RECORDS = [b"first", b"", b"third\0\0", bytes(range(99))]
PACKERS = {None: bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}


def checked(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def encode(records):
    return b"".join(checked(struct.pack("<Q", len(each))) + checked(each) for each in records)


@pytest.fixture
def load(tmp_path):
    def load(content, compression=None, copies=1, **options):
        (path := tmp_path / "a.tfrecord").write_bytes(content)
        return Pipeline.from_tfrecord([path] * copies, compression, **options)

    return load


@pytest.mark.parametrize("compression", PACKERS)
def test_files_read_and_resume_at_every_record(load, compression):
    records = [*RECORDS, bytes(200_000)]
    pipeline = load(PACKERS[compression](encode(records)), compression, copies=2)
    for count in range(11):
        assert list(resumed(pipeline, state_after(pipeline, count))) == (2 * records)[count:]


def test_joined_gzip_files_and_empty_files(load):
    assert list(load(2 * gzip.compress(encode(RECORDS)), "GZIP")) == 2 * RECORDS
    assert list(load(b"")) == list(load(gzip.compress(b""), "GZIP")) == []


def test_parallel_reads_take_turns(load):
    pipeline = load(encode([b"a", b"b"]), copies=2, num_parallel_reads=2)
    assert list(pipeline) == [b"a", b"a", b"b", b"b"]


FIRST, SECOND = encode([b"first"]), encode([b"second"])
DAMAGE = {
    "inside a record's header": SECOND[:5],
    "ends inside a record": SECOND[:15],
    "record fails its checksum": SECOND.replace(b"sec", b"SEC"),
    "length fails its checksum": b"\xff" * 8 + SECOND[8:],
    "over the .* limit": checked(struct.pack("<Q", 1 << 60)),
    "ends inside a record.": checked(struct.pack("<Q", MAX_RECORD_BYTES)),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_damage_is_raised_after_the_intact_records(load, reason):
    iterator = iter(load(FIRST + DAMAGE[reason]))
    assert next(iterator) == b"first"
    expected = f"a.tfrecord is damaged at byte offset {len(FIRST)}: .*{reason}"
    with allocating_under(1 << 25), pytest.raises(DamagedRecordError, match=expected):
        next(iterator)


@pytest.mark.parametrize("reason", DAMAGE)
def test_skipping_always_advances(load, reason):
    pipeline = load(FIRST + DAMAGE[reason], copies=2).ignore_errors()
    assert (list(pipeline), pipeline.stats().skipped) == ([b"first"] * 2, 2)


def test_reading_goes_on_after_a_bad_payload(load):
    pipeline = load(DAMAGE["record fails its checksum"] + FIRST).ignore_errors()
    assert list(pipeline) == [b"first"]


@pytest.mark.parametrize(("actual", "given"), [("GZIP", None), ("ZLIB", "GZIP"), (None, "GZIP")])
def test_the_wrong_compression_suggests_the_right_one(load, actual, given):
    with pytest.raises(DamagedRecordError, match=f"try compression={actual!r}"):
        list(load(PACKERS[actual](encode(RECORDS)), given))


def test_a_missing_file_fails_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Pipeline.from_tfrecord(tmp_path / "absent")


def test_a_later_error_names_the_record(load):
    with pytest.raises(ValueError, match=f"ends at byte {len(FIRST)} of .*a.tfrecord"):
        list(load(FIRST).map(int))


@pytest.mark.parametrize("compression", PACKERS)
def test_mutations_give_an_error_or_the_right_records(load, compression):
    whole_prefixes = [encode(RECORDS[:count]) for count in range(len(RECORDS))]
    with allocating_under(1 << 25):
        for content in mutations(PACKERS[compression](encode(RECORDS)), 300):
            seen = []
            try:
                seen.extend(load(content, compression))
            except DamagedRecordError:
                pass
            else:  # only a cut between two records cannot be told from a shorter file
                assert seen == RECORDS or content in whole_prefixes
            assert seen == RECORDS[: len(seen)]
