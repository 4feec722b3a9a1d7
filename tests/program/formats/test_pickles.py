import io
import os
import pickle
import pickletools
from collections import OrderedDict

import numpy as np
import pytest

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
    ],
    ids=["objects", "huge array", "huge bytes", "huge memo", "cycle"],
)
def test_what_plain_arrays_never_need_is_refused(content):
    with allocating_under(4 << 20), pytest.raises(CheckpointError):
        load_plain(content, "net.pdparams")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_mutated_pickle_gives_an_error_or_plain_data():
    with allocating_under(4 << 20):
        for mutated in mutations(dumped(), 2000):
            try:
                value = load_plain(mutated, "net.pdparams")
            except CheckpointError as error:
                assert "net.pdparams" in str(error)
            else:
                assert b"feedline" not in pickle.dumps(value)  # no stand-in is left in it
