"""What `feedline run` does for scripts that were written for older libraries."""

import pkgutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from feedline.legacy.names import REMOVED
from tests.commands import FEEDLINE_RUN


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))

    def run(source, launcher=FEEDLINE_RUN):
        (tmp_path / "train.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [*launcher, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=90
        )
        assert not list((tmp_path / "tmp").glob("feedline-*"))
        return done.stdout, done.stderr

    return run


def test_every_equivalent_exists():
    for names in REMOVED.values():
        assert all(pkgutil.resolve_name(name) is not None for name in names.values())


def test_removed_names_work_with_one_notice(run):
    output, errors = run("""
        from collections import Iterable
        import inspect, threading, numpy as np
        from PIL import Image
        print(np.float, np.mat([1]).shape, Image.ANTIALIAS == Image.LANCZOS, Iterable.__module__)
        print(np.fromstring(b"ab", "uint8"), np.fromstring("1 2", sep=" "), hasattr(np, "other"))
        print(inspect.getargspec(lambda a, **b: 0).keywords, threading.main_thread().isAlive())
    """)
    assert output.splitlines() == [
        "<class 'float'> (1, 1) True collections.abc",
        "[97 98] [1. 2.] False",
        "b True",
    ]
    assert errors.count("\n") == errors.count("restored collections.Iterable") == 1


def test_every_kind_of_child_process_has_them_and_only_one_says_so(run):
    output, errors = run("""
        import multiprocessing, subprocess, sys
        import numpy as np
        from feedline import DataLoader

        def show(_=None):
            print(np.int.__name__, flush=True)

        if __name__ == "__main__":
            list(DataLoader([0], num_workers=1, collate_fn=show))
            child = multiprocessing.get_context("spawn").Process(target=show)
            child.start()
            child.join()
            subprocess.run([sys.executable, "-c", "import paddle.version, train; train.show()"])
    """)
    assert output.split() == ["int"] * 3
    assert errors.count("\n") == errors.count("restored numpy.int") == 1


def test_the_users_own_sitecustomize_still_runs_in_a_child(run, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('mine', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    source = "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])"
    assert run(source) == ("mine\nmine\n", "")


def test_importing_feedline_restores_nothing(run):
    source = "import feedline, numpy; feedline.install(); import paddle.fluid; numpy.float"
    assert "AttributeError: module 'numpy' has no" in run(source, [sys.executable])[1]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="an older NumPy")
@pytest.mark.parametrize("line", ["'%f' % loss", "'%d' % loss", "np.zeros(2)[0] = loss"])
def test_a_death_by_the_one_element_rule_gives_the_fix(run, line):
    assert "pip install 'numpy<2.4'" in run(f"import numpy as np; loss = np.ones(1); {line}")[1]


def test_a_module_that_feedline_lacks_fails_when_used_and_not_when_imported(run):
    output, errors = run("""
        import copy
        import paddle.fluid as fluid
        import paddle.fluid.incubate.fleet.base.role_maker as role_maker
        from paddle.fluid.contrib.slim.core import Compressor
        from paddle.fluid.incubate.fleet.collective import fleet
        from paddle.fluid.transpiler.distribute_transpiler import DistributeTranspilerConfig

        class Net(fluid.dygraph.Layer):
            def __init__(self): ...

        for use in Net, Compressor, copy.copy(fleet).init, fluid.DistributeTranspiler:
            try:
                use()
            except NotImplementedError as error:
                print(str(error).split()[0])
        role_maker.PaddleCloudRoleMaker()
    """)
    assert output.split() == [
        "paddle.fluid.dygraph.Layer",
        "paddle.fluid.contrib.slim.core.Compressor",
        "paddle.fluid.incubate.fleet.collective.fleet.init",
        "paddle.fluid.DistributeTranspiler",
    ]
    assert "PaddleCloudRoleMaker is not supported by feedline: Paddle's distributed" in errors
