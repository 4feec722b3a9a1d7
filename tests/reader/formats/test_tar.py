import contextlib
import gzip
import io
import tarfile

import pytest

from feedline import Pipeline
from tests.mutations import allocating_under, mutations
from tests.reader.pipeline.test_properties import check_resume

MEMBERS = {
    f"part.0/{key}.{field}": f"{key} {field}".encode() for key in "abc" for field in ("jpg", "cls")
}
MEMBER_BYTES = 1024


def write_tar(path, members, format=tarfile.USTAR_FORMAT):
    with tarfile.open(path, "w", format=format) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = (
                len(data or b""),
                tarfile.REGTYPE if data else tarfile.DIRTYPE,
            )
            archive.addfile(member, io.BytesIO(data or b""))
    return path


def keys(pipeline):
    return "".join(sample["__key__"][-1] for sample in pipeline)


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_neighbours_with_one_key_are_a_sample(tmp_path, format):
    long = "é" * 200
    members = {"./d.x": None, "./d.x/._a.jpg": b"mac", "./d.x/a.JPG": b"1", "README": b"words"}
    members |= {"./d.x/a.seg.png": b"2", f"{long}.txt": b"3"}
    path = write_tar(tmp_path / "a.tar", members, format)
    assert list(Pipeline.from_tar(path)) == [
        {"__key__": "./d.x/a", "__url__": str(path), "jpg": b"1", "seg.png": b"2"},
        {"__key__": long, "__url__": str(path), "txt": b"3"},
    ]
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert check_resume(lambda: Pipeline.from_tar(path)) == 2


@pytest.mark.parametrize(
    ("members", "more", "whole"),
    [(1, 0, ""), (4, 0, "ab"), (4, 100, "ab"), (5, 0, "ab"), (5, 514, "ab"), (6, 0, "abc")],
)
def test_a_cut_shard_gives_its_whole_samples_and_then_an_error(tmp_path, members, more, whole):
    good, cut = write_tar(tmp_path / "good.tar", MEMBERS), tmp_path / "cut.tar"
    cut.write_bytes(good.read_bytes()[: members * MEMBER_BYTES + more])
    with pytest.raises(ValueError, match=rf"cut.tar, byte {members * MEMBER_BYTES}: the file ends"):
        list(Pipeline.from_tar(cut))
    assert keys(Pipeline.from_tar([cut, good]).ignore_errors()) == whole + "abc"
    check_resume(lambda: Pipeline.from_tar([cut, good]).ignore_errors())


@pytest.mark.parametrize("header", [b"x" * 512, bytes(512)])
def test_a_damaged_header_is_not_the_end(tmp_path, header):
    path = write_tar(tmp_path / "a.tar", MEMBERS)
    data = path.read_bytes()
    path.write_bytes(data[:2048] + header + data[2560:])
    with pytest.raises(ValueError, match=r"a\.tar, byte 2048"):
        list(Pipeline.from_tar(path))


def test_a_field_that_comes_twice_spoils_only_its_sample(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"a.jpg": b"1", "a.JPG": b"2", "b.jpg": b"3"})
    with pytest.raises(ValueError, match=r"a\.JPG comes twice"):
        list(Pipeline.from_tar(path))
    assert keys(Pipeline.from_tar(path).ignore_errors()) == "b"


def test_mutations_give_an_error_or_the_right_keys(tmp_path):
    path = write_tar(tmp_path / "a.tar", MEMBERS, tarfile.PAX_FORMAT)
    with allocating_under(1 << 26):
        for content in mutations(path.read_bytes()[: 7 * MEMBER_BYTES], 150):
            path.write_bytes(content)
            with contextlib.suppress(ValueError):  # tar has no checksum for a member's bytes
                assert keys(Pipeline.from_tar(path)) == "abc"
