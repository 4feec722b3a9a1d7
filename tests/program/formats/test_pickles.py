import io
import os
import pickle
import pickletools
import random
from collections import OrderedDict

import numpy as np
import pytest

from feedline.program.formats import pickle_limits
from feedline.program.formats.errors import CheckpointError
from feedline.program.formats.pickles import dump_arrays, load_plain
from tests.mutations import allocating_under, mutations

ARRAYS = {"w": np.arange(6, dtype="float32").reshape(3, 2).T, "none": np.zeros((0, 2), "int64")}


def dumped():
    dump_arrays(ARRAYS, file := io.BytesIO())
    return file.getvalue()


class Call:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def test_what_is_written_names_only_what_every_numpy_has():
    opcodes = list(pickletools.genops(dumped()))
    assert max(opcode.proto for opcode, _, _ in opcodes) == 2
    named = {name for opcode, name, _ in opcodes if opcode.name == "GLOBAL"}
    assert named == {"numpy ndarray", "numpy dtype", "_codecs encode", "__builtin__ bytes"}
    np.testing.assert_equal(pickle.loads(dumped()), ARRAYS)
    np.testing.assert_equal(load_plain(dumped(), "net.pdparams"), ARRAYS)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_arrays_and_plain_containers_are_read(protocol):
    value = OrderedDict(
        ARRAYS, more=[(1, 2.5, "s", None), np.float32(3), np.arange(3, dtype=">i4")]
    )
    loaded = load_plain(pickle.dumps(value, protocol), "net.pdparams")
    np.testing.assert_equal(loaded, value)
    assert loaded["w"].flags.writeable


def test_a_pickle_from_python_2_is_read():
    content = (
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01\x85cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xff"
        b"J\xff\xff\xff\xffK\x00tb\x89U\x04\x00\x00\x80\xbftbs."
    )
    np.testing.assert_equal(load_plain(content, "old.pdparams"), {"w": [-1.0]})


def test_code_is_never_run(tmp_path):
    content = pickle.dumps({"w": Call(os.mkdir, (str(tmp_path / "ran"),))})
    with pytest.raises(CheckpointError, match=r"net\.pdparams .*would call \w+\.mkdir"):
        load_plain(content, "net.pdparams")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(np.array([None])),
        pickle.dumps(Call(np.ndarray, ((1 << 30,), "b"))),
        pickle.dumps(Call(bytes, (1 << 30,)), 2),
        b"\x80\x02Nr\xff\xff\xff\x0f.",
        b"\x80\x02]q\x00h\x00a.",
        dumped().replace(b"K\x02K\x03\x86", b"J\xff\xff\xff\xffK\x03\x86"),
        pickle.dumps(np.uint8([7]).view(bool)),
    ],
    ids=["objects", "huge array", "huge bytes", "huge memo", "cycle", "size -1", "boolean 7"],
)
def test_what_plain_arrays_never_need_is_refused(content):
    with allocating_under(4 << 20), pytest.raises(CheckpointError):
        load_plain(content, "net.pdparams")


def doubled(start, pair):
    """Each of 60 containers holds the one before it twice."""
    return start + b"q\x00" + (b"0" + pair + b"q\x00") * 60


def arrays_from_one_buffer():
    content = bytes(1 << 16)
    state = (1, (len(content),), np.dtype("uint8"), False, content)
    return pickle.dumps([Call(np.ndarray, ((0,), "b"), state) for _ in range(2000)])


OVER_THE_LIMITS = {
    "deep key": (b"})" + b"\x85" * 300_000 + b"K\x01s.", "nests"),
    "deep key, by marks": (b"}" + b"(" * 100_000 + b"t" * 100_000 + b"K\x01s.", "nests"),
    "deep key, by memo": (b"})" + b"q\x000h\x00\x85" * 100_000 + b"K\x01s.", "nests"),
    "deep member of a set": (b"(" * 100_000 + b"\x91" * 100_000 + b".", "nests"),
    "deep list": (b"]" * 10_000 + b"a" * 9_999 + b".", "nests"),
    "doubling key": (b"}" + doubled(b")", b"h\x00h\x00\x86") + b"K\x01s.", "repeats"),
    "doubling key, by DUP": (b"})" + b"2\x86" * 60 + b"K\x01s.", "repeats"),
    "doubling list": (doubled(b"]", b"(h\x00h\x00l") + b".", "repeats"),
    "one buffer for many arrays": (arrays_from_one_buffer(), "repeats"),
}


@pytest.mark.parametrize("case", OVER_THE_LIMITS)
def test_a_structure_over_the_limits_is_refused_before_it_is_built(case):
    content, cause = OVER_THE_LIMITS[case]
    with allocating_under(4 << 20), pytest.raises(CheckpointError, match=f"net.pdparams.*{cause}"):
        load_plain(content, "net.pdparams")


def test_too_many_opcodes_are_refused(monkeypatch):
    monkeypatch.setattr(pickle_limits, "MAX_OPCODES", 10)
    with pytest.raises(CheckpointError, match="more than 10 opcodes"):
        load_plain(dumped(), "net.pdparams")


@pytest.mark.parametrize("protocol", range(6))
def test_tied_weights_and_modest_nesting_are_within_the_limits(protocol):
    nested = [{("a", 1): 2}]
    for _ in range(40):
        nested = [nested]
    value = {
        "nested": nested,
        "tied": [np.ones(1 << 14, "float32")] * (1000 if protocol < 5 else 9),
    }
    loaded = load_plain(pickle.dumps(value, protocol), "net.pdparams")
    assert loaded["nested"] == nested
    assert loaded["tied"][0] is loaded["tied"][-1]


def with_opcodes_moved(content, count):
    rng, starts = random.Random(0), [at for _, _, at in pickletools.genops(content)]
    opcodes = [content[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    for _ in range(count):
        edited, at = list(opcodes), rng.randrange(len(opcodes))
        edited[at : at + rng.randrange(3)] = [rng.choice(opcodes)] * rng.choice([0, 1, 1, 2, 300])
        yield b"".join(edited)


@pytest.mark.parametrize("protocol", [2, 4])
def test_rearranged_containers_give_an_error_or_what_pickle_gives(protocol):
    shared = [1, ("a", 2.5)]
    content = pickle.dumps({"w": shared, ("k", 1): {"again": shared, "n": None}}, protocol)
    accepted = 0
    for mutated in with_opcodes_moved(content, 1000):
        try:
            value = load_plain(mutated, "net.pdparams")
        except CheckpointError as error:
            assert "net.pdparams" in str(error)
        else:
            accepted += 1
            assert value == pickle.loads(mutated)
    assert accepted > 20


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_mutated_pickle_gives_an_error_or_plain_data():
    with allocating_under(4 << 20):
        for mutated in [*mutations(dumped(), 1000), *with_opcodes_moved(dumped(), 300)]:
            try:
                value = load_plain(mutated, "net.pdparams")
            except CheckpointError as error:
                assert "net.pdparams" in str(error)
            else:
                assert b"feedline" not in pickle.dumps(value)  # no stand-in is left in it
