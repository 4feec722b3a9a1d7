"""`feedline check` tells what will stop a run from what only might."""

import textwrap
from pathlib import Path

import pytest

from feedline import cli
from feedline.check import check, check_file
from feedline.check.finding import Effect

IMPORTS = "import sys, paddle.fluid as fluid\n"
BAD = "fluid.layers.similarity_focus()"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, source):
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(IMPORTS + textwrap.dedent(source).replace("BAD", BAD))
        return path

    return write


def effects(path):
    return [finding.effect for finding in check_file(path)]


@pytest.mark.parametrize(
    "source",
    [
        "def main(): BAD\nif __name__ == '__main__': main()",
        "def f(): BAD\ndef main():\n  for _ in x:\n    with y: f()\nmain()",
        "class Net:\n  def build(self): self.inner()\n  def inner(self): BAD\nNet().build()",
        "class A:\n  def __init__(self): BAD\nclass B(A): ...\nB()",
        "def make():\n  def reader(): BAD\n  return reader\nprint(make())",
        "try: BAD\nexcept fluid.core.EOFException: pass\nprint()",
        "if flag: raise ValueError\nBAD",
        "if sys.version_info[0] >= 3: BAD\nprint()",
        "exe = fluid.Executor()\nexe.no_such_method()",
        "def f(dataset): dataset.set_hdfs_config()\nf(x)",
        "print(image.tostring())",
        "print(xrange(3))",
        "import cPickle\nprint()",
        "sys.setdefaultencoding('utf8')",
        "def only_a_library(): BAD",
    ],
)
def test_what_every_run_reaches_stops_it(write, source):
    assert effects(write("train.py", source)) == [Effect.STOPS]


@pytest.mark.parametrize(
    "source",
    [
        "if args.two_stage: BAD",
        "x = flag and BAD",
        "def f(): BAD\nif flag: f()",
        "def never(): BAD",
        "def f():\n  if flag: return\n  BAD\nf()",
        "try: BAD\nexcept Exception: pass",
        "def a(): ...\ndef b(): BAD\nif flag: net = a\nelse: net = b\nnet()",
        "def a(): BAD\nnets = {'a': a}\nnets[name]()",
        "class Unmade:\n  def run(self): BAD\nexe.run()",
        "from paddle.fluid.incubate.fleet.collective import fleet",
        "if flag: import cPickle",
    ],
)
def test_what_lies_behind_a_flag_only_may(write, source):
    assert effects(write("train.py", f"{source}\nprint()")) == [Effect.MAY_STOP]


@pytest.mark.parametrize(
    "source",
    [
        "if sys.version[0] == '2': reload(sys)",
        "data = fluid.DatasetFactory().create_dataset(kind)\ndata.load_into_memory()",
        "class Mine:\n  def has_key(self): ...\nMine().has_key()",
    ],
)
def test_what_is_sound_is_not_reported(write, source):
    assert effects(write("train.py", source)) == []


@pytest.mark.parametrize(
    "folder", ["'../common'", "os.path.join(os.path.dirname(__file__), '..', 'common')"]
)
def test_imports_are_followed_out_of_the_folder(write, folder):
    write("common/models/__init__.py", "from .nets import *")
    write("common/models/nets.py", "def a(): BAD\ndef b(): BAD\nif __name__ == '__main__': b()")
    script = write("x/train.py", f"import os\nsys.path.append({folder})\nimport models\nmodels.a()")
    assert [(finding.place, finding.effect) for finding in check_file(script)] == [
        ("common/models/nets.py:2", Effect.STOPS),
        ("common/models/nets.py:3", Effect.MAY_STOP),
    ]


def test_a_folder_passes_with_what_no_script_imports_and_what_is_restored(write, capsys):
    files = [write("p/train.py", "import numpy\nprint(numpy.float)"), write("p/old.py", "x = BAD")]
    assert [each.effect for each in check([], files)[0]] == [Effect.UNUSED, Effect.RESTORED]
    Path("empty").mkdir()
    assert cli.main(["check", "empty", "p"]) == 0
    printed = capsys.readouterr()
    assert "In files that no script imports:\np/old.py:2: " in printed.out
    assert "empty holds no script" in printed.err


def test_a_module_that_is_not_installed_is_listed_apart(write):
    assert effects(write("train.py", "import no_such_module")) == [Effect.NOT_INSTALLED]
