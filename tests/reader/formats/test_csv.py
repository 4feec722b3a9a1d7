import csv
import random
import re

import numpy as np
import pytest

from feedline import Pipeline
from tests.reader.pipeline.test_properties import check_resume

CLEAN = 'id,zip,price,ok,note\n1,01234,1.5,true,"a, ""b""\nc"\n2,99999,2,false,5" disk\n'
ROWS = [
    {"id": 1, "zip": "01234", "price": 1.5, "ok": True, "note": 'a, "b"\nc'},
    {"id": 2, "zip": "99999", "price": 2.0, "ok": False, "note": '5" disk'},
]
SEMICOLONS = CLEAN.replace(",", ";").replace("a; ", "a, ").replace("1.5", "1,5")
SAVED = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": SEMICOLONS,
    "stated delimiter": f"sep=;\n{SEMICOLONS}",
    "tabs in UTF-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "blank rows": "\n" + CLEAN.replace("\n2,", "\n\n,,,,\n  \n2,") + "\n\n",
    "a space after each comma": re.sub(r",(?! )", ", ", CLEAN),
    "trailing delimiters": re.sub(r'(note|c"|disk)\n', r"\1,,\n", CLEAN),
    "spaces": CLEAN.replace("id,zip", "id , zip").replace(",1.5,", ", 1.5 ,"),
}


@pytest.fixture
def load(tmp_path):
    def load(*contents, **options):
        for number, content in enumerate(contents):
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / f"{number}.csv").write_bytes(data)
        return Pipeline.from_csv([tmp_path / f"{n}.csv" for n in range(len(contents))], **options)

    return load


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_clean_rows(load, form):
    rows = list(load(SAVED[form]))
    assert rows == ROWS
    assert [type(value) for value in rows[1].values()] == [np.int64, str, np.float64, np.bool_, str]
    check_resume(lambda: load(SAVED[form]))


@pytest.mark.parametrize("title", ["Sales\n\n", "Sales,,,,\n,,,,\n", "Sales, 2024\n\n"])
def test_a_title_is_named_with_the_lines_to_skip(load, title):
    with pytest.raises(ValueError, match=r"(?s)line 1: 'Sales.*title, pass skip_rows=2"):
        list(load(title + CLEAN))
    assert list(load(title + CLEAN, skip_rows=2)) == ROWS


def test_a_file_with_no_header(load):
    with pytest.raises(ValueError, match="holds numbers"):
        list(load("5,6\n7,8\n"))
    assert list(load("5,6\n7,8\n", names=["a", "b"], columns="b")) == [{"b": 6}, {"b": 8}]
    assert list(load("5,6\n7,8\n", header=True)) == [{"5": 7, "6": 8}]
    assert list(load("5\n", header=False)) == [{"column_0": 5}]
    assert list(load(",0\n7,8\n")) == [{"column_0": 7, "0": 8}]


def test_missing_values_and_types(load):
    text = (
        "n,x,s,big,day\n9007199254740993,,NA,99999999999999999999,2024-01-31\n,1e3,,1,2024-02-01\n"
    )
    [batch] = load(text, types={"x": "float32", "day": "datetime64[D]"}).batch(2)
    assert batch["n"].tolist() == [2**53 + 1, None]
    assert repr(batch["x"]) == repr(np.float32([np.nan, 1000]))
    assert (batch["s"].tolist(), batch["big"][0]) == (["NA", ""], "9" * 20)
    assert batch["day"][1] - batch["day"][0] == np.timedelta64(1, "D")


def test_a_comma_that_may_mark_thousands_is_not_guessed(load):
    with pytest.raises(ValueError, match=r"'1,234' may mark decimals or thousands"):
        list(load("a;b\n1,234;x\n"))
    assert list(load("a;b\n1,234;x\n", decimal=",")) == [{"a": 1.234, "b": "x"}]
    with pytest.raises(ValueError, match=r"line 2, column 'n': .*'12\.000'"):
        list(load("n;x\n12.000;0,5\n3;1\n4;2\n"))


def test_a_rare_word_among_numbers_is_a_bad_line_and_many_are_a_warning(load):
    with pytest.raises(ValueError, match=r"line 5, column 'n': .*'Total'"):
        list(load("n,s\n1,a\n2,b\n3,c\nTotal,d\n"))
    with pytest.warns(UserWarning, match="'n' of .* is read as text because of values like 'A1'"):
        assert next(iter(load("n\n1\n2\n3\nA1\nB2\n"))) == {"n": "1"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"x,b", "column 'n': .*invalid value 'x'"),
        (b"1,b,c", "Expected 2 columns, got 3"),
        (b"1", "Expected 2 columns, got 1"),
        (b'1,"b', "not closed"),
        (b"1,\xff", "can't decode"),
        (b"n,s", "repeats the header"),
        (b"1,a\r2,b", "carriage return"),
    ],
)
def test_a_bad_line_is_named_and_can_be_skipped(load, line, cause):
    def make():
        return load(b'n,s\n1,a\n\n%b\n2,b\n3,"c"\n' % line, types={"n": int})

    with pytest.raises(ValueError, match=rf"0\.csv, line 4.*{cause}"):
        list(make())
    assert [row["n"] for row in make().ignore_errors()] == [1, 2, 3]
    check_resume(lambda: make().ignore_errors())


def test_files_share_types_by_name_and_an_unfit_one_is_a_bad_shard(load):
    pipeline = load(b"PK\3\4", "", "a,b\n1.5,x\n", "a,c\n1,2\n", "b;a\n7;2\n")
    assert list(pipeline.ignore_errors()) == [{"a": 1.5, "b": "x"}, {"a": 2.0, "b": "7"}]
    with pytest.raises(ValueError, match="has no column 'z'"):
        list(load(CLEAN, columns=["z"]))
    with pytest.raises(ValueError, match="two columns are named 'a'"):
        list(load("a,a\n1,2\n"))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_pythons_writer_writes_comes_back(tmp_path, delimiter):
    rng = random.Random(0)
    texts = ["".join(rng.choices('a,;\t" \n', k=rng.randrange(6))) for _ in range(40_000)]
    rows = [
        {"a": a, "n": n, "b": b}
        for n, (a, b) in enumerate(zip(texts[::2], texts[1::2], strict=True))
    ]
    rows[7]["b"] = "long\n" * 50_000
    with open(tmp_path / "a.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["a", "n", "b"], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    assert list(Pipeline.from_csv(tmp_path / "a.csv")) == rows


def test_a_column_stays_text_if_a_float_would_round_its_integer(tmp_path):
    (path := tmp_path / "ids.csv").write_text(f"id,size\n{2**53 + 1},{2**53}\n0.5,0.5\n")
    assert next(iter(Pipeline.from_csv(path))) == {"id": str(2**53 + 1), "size": 2.0**53}
