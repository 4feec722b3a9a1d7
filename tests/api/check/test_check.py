import importlib
import json
import textwrap
from pathlib import Path

import pytest

from feedline import cli
from feedline.check import check_file, table
from feedline.program.formats import operators, schema

SCRIPT = (
    "import paddle.fluid as fluid\n# 训练\nfluid.layers.fc(x, 1)\n"
    "fluid.layers.similarity_focus(x)\n"
)
LACKING = "paddle.fluid.layers.similarity_focus"


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def found(content, name="train.py"):
        raw = (
            textwrap.dedent(content).lstrip("\n").encode() if isinstance(content, str) else content
        )
        Path(name).write_bytes(raw)
        return [(f.place.removeprefix(f"{name}:"), f.subject) for f in check_file(Path(name))]

    return found


@pytest.mark.parametrize(
    "source",
    [
        "import paddle.fluid; paddle.fluid.layers.similarity_focus(x)",
        "from paddle import fluid as F; L = F.layers; f = L.similarity_focus",
        "from feedline import Pipeline, fluid; fluid.layers.similarity_focus(Pipeline.range(1))",
        "from paddle.fluid.layers import fc, similarity_focus as box",
        "from paddle.fluid.layers import *; print(fc(similarity_focus()))",
        "f = lambda x: L.similarity_focus(x).shape; import paddle.fluid.layers as L",
        "import paddle.fluid as fluid; print(f'{fluid.layers.similarity_focus}')",
    ],
)
def test_aliases_are_followed(found, source):
    assert found(source) == [("1", LACKING)]


def test_names_that_only_look_like_paddles_are_left_alone(found):
    source = """
        from paddle.fluid import layers
        from . import paddle
        from os import *
        from paddle.fluid.io import *

        def depth(layers):
            return layers.count

        class Net:
            def layers(self):
                layers = []
                layers.append("fluid.layers.similarity_focus")  # layers.similarity_focus
                return [layers.size for layers in self.layers.all], paddle.boat, helper()

            def box(self):
                return layers.similarity_focus
    """
    assert found(source) == [("16", LACKING)]


def test_modules_methods_arguments_and_activations_are_checked(found):
    source = """
        import paddle.fluid as fluid
        import paddle.fluid.dygraph
        fluid.io.DataLoader.from_generator(capacity=2)
        fluid.io.DataLoader.from_nowhere()
        fluid.layers.fc(x, size=1, act="relu")
        fluid.layers.fc(x, width=1,
                        act="mul")
    """
    assert found(source) == [
        ("2", "paddle.fluid.dygraph"),
        ("4", "paddle.fluid.io.DataLoader.from_nowhere"),
        ("6", "paddle.fluid.layers.fc(width=...)"),
        ("7", "act='mul'"),
    ]


def test_names_that_numpy_removed_are_listed(found):
    source = "import numpy as np\nnp.int, np.int64, np.random.rand\nfrom numpy import Inf, inf"
    assert found(source) == [("2", "np.int"), ("3", "np.Inf")]


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.replace("\n", "\r").encode(),
        SCRIPT.replace("\n#", " #").replace("import", "# coding: gbk\nimport").encode("gbk"),
    ],
    ids=["BOM", "CRLF", "CR", "GBK"],
)
def test_source_is_read_as_python_reads_it(found, content):
    assert found(content) == [("4", LACKING)]


@pytest.mark.parametrize(
    "content",
    [
        f"{SCRIPT}print 'fluid.in_a_string', 0777\n".encode(),
        f"{SCRIPT}name = '训练'\n".encode("gbk"),
        SCRIPT.encode("utf-16"),
        b"from paddle.fluid import (io,\n layers)\nexec ''\nif layers.similarity_focus <> 1:\n",
    ],
    ids=["Python 2", "undeclared GBK", "UTF-16", "continued import"],
)
def test_source_that_python_refuses_is_reported_and_still_searched(found, content):
    refusal, *rest = found(content)
    assert (refusal[1], rest) == ("not valid Python 3", [("4", LACKING)])


def test_a_notebook_is_checked_across_its_cells(found):
    cells = [
        {"cell_type": "code", "source": ["!ls\n", "import paddle.fluid as fluid"]},
        {"cell_type": "markdown", "source": ["fluid.prose"]},
        {"cell_type": "code", "source": "%time 1\nfluid.layers.similarity_focus()"},
    ]
    assert found(json.dumps({"cells": cells}), "train.ipynb") == [(" cell 3, line 2", LACKING)]


@pytest.mark.parametrize(
    "ipython", ["files = !ls", "!pip install \\\n  one two", "fluid.layers.fc?", "%%sh\nls -l a b"]
)
def test_what_only_ipython_understands_is_passed_over(found, ipython):
    cells = [{"cell_type": "code", "source": source} for source in (ipython, f"%%time\n{SCRIPT}")]
    assert found(json.dumps({"cells": cells}), "train.ipynb") == [(" cell 2, line 5", LACKING)]


def test_a_very_long_expression_is_valid(found):
    assert found(f"{SCRIPT}text = {' + '.join('a' * 800)}\n") == [("4", LACKING)]


def test_a_models_ops_are_listed_with_the_lines_that_made_them(found):
    stack = ['File "lib/paddle/fluid/layers/nn.py", line 9, in f', 'File "net.py", line 4, in g']
    made_at = operators.encode_attribute("op_callstack", "strings", stack)
    ops = [
        operators.encode(name, {}, {}, [made_at]) for name in ("feed", "relu", "similarity_focus")
    ]
    content = schema.message("ProgramDesc", blocks=[{"ops": ops}]).SerializeToString()
    assert found(content, "any_name") == [(" op 3", "op similarity_focus")]
    assert str(*check_file(Path("any_name"))).endswith("(made at net.py:4)")
    assert found(content[:-3], "__model__") == [("__model__", "damaged model")]


def test_a_project_is_checked_without_being_run(tmp_path, capsys):
    for name in ("nets/box.py", "env/lib.py", ".git/hook.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"raise SystemExit(9)\n{SCRIPT}", "utf-8")
    (tmp_path / "env/pyvenv.cfg").touch()
    assert cli.main(["check", str(tmp_path)]) == 1
    assert capsys.readouterr().out.splitlines() == [
        f"{tmp_path / 'nets/box.py'}:5: {LACKING} is not supported",
        "",
        "Checked 1 file: 1 place to change.",
        f"     1  {LACKING}",
    ]


@pytest.mark.parametrize("name", ["", "absent"])
def test_having_nothing_to_check_is_not_a_pass(tmp_path, name):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["check", str(tmp_path / name)])


def test_programs_and_models_that_run_here_pass():
    cases = Path(__file__).parents[2] / "conformance" / "cases"
    assert cli.main(["check", *(str(cases / name) for name in ("core", "reader", "program"))]) == 0


def test_the_page_of_supported_names_is_current():
    page = (Path(__file__).parents[3] / "docs" / "supported.md").read_text("utf-8")
    assert page == table.page(), "Run: python -m feedline.check.table > docs/supported.md"


def test_every_name_on_that_page_exists():
    names = table.supported_names()
    assert "fc" in names["paddle.fluid.layers"]
    for module, offered in names.items():
        for name in offered:
            assert hasattr(importlib.import_module(f"feedline.{module}"), name), (module, name)
