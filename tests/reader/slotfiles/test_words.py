"""The vectorised number reader against Python's own."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.reader.slotfiles.words import Words

FLOATS = st.floats(-1e30, 1e30)
WORDS = st.one_of(
    st.integers(-(2**63), 2**64 + 5).map(str),
    FLOATS.map(repr),
    FLOATS.map("{:.18E}".format),
    FLOATS.map("{:f}".format),
    st.text("0123456789.-+eE:/\xe9", min_size=1, max_size=30),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(WORDS, max_size=8))
def test_a_word_that_is_called_a_number_has_pythons_value(texts):
    words = Words(" ".join(texts).encode() + b"\n")
    assert words.line_ends.tolist() == [len(texts)]
    floats, is_float = words.floats(np.arange(len(texts)))
    integers, is_integer = words.integers(np.arange(len(texts)))
    for index, text in enumerate(texts):
        assert words.word(index) == text
        if is_float[index]:
            with np.errstate(over="ignore"):
                assert floats[index] == np.float32(float(text))
        if is_integer[index]:
            whole = int(text.partition(".")[0])
            assert abs(whole) < 2**64
            assert (int(integers[index]) - whole) % 2**64 == 0


def test_the_usual_spellings_need_no_slow_path():
    words = Words(b"0 -7 18446744073709551615 3.0\t-0.00012345678901234567 1e-05 2.5E+10\r\n")
    assert words.floats(np.arange(7))[1].all()
    assert words.integers(np.arange(7))[1].tolist() == [True] * 4 + [False] * 3
