"""`feedline run` is plain Python, except for what `import paddle` finds."""

import subprocess
import sys
import textwrap

import pytest

FEEDLINE_RUN = ["-m", "feedline", "run"]


@pytest.fixture
def python(tmp_path):
    def run(*arguments, source=None):
        if source is not None:
            (tmp_path / "project").mkdir(exist_ok=True)
            (tmp_path / "project" / "train.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=90
        )
        return done.returncode, done.stdout, done.stderr

    return run


DESCRIBE = """
    import atexit, sys
    print(sys.argv, sys.path[0], __name__, __file__, __package__)
    atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
"""


@pytest.mark.parametrize(
    "source",
    [
        DESCRIBE,
        "raise SystemExit(7)",
        "raise SystemExit('why')",
        "def f():\n    1 / 0\nf()",
        "raise KeyboardInterrupt",
        "print 'old'",
        "import sys\nsys.excepthook = lambda *info: print(info[2].tb_lineno)\n1 / 0",
    ],
)
def test_a_script_ends_as_under_plain_python(python, source):
    command = ["project/train.py", "--", "-m", "--help", "--version"]
    assert python(*FEEDLINE_RUN, *command, source=source) == python(*command)


def test_a_module_runs_as_under_plain_python(python):
    command = ["-m", "project.train", "-x"]
    assert python(*FEEDLINE_RUN, *command, source=DESCRIBE) == python(*command)


@pytest.mark.parametrize("command", [["absent.py"], ["-m", "absent.train"]])
def test_a_missing_script_is_named(python, command):
    code, _, errors = python(*FEEDLINE_RUN, *command)
    assert code == 2
    assert command[-1] in errors
    assert "Traceback" not in errors


def test_paddle_modules_are_feedlines_own_objects(python):
    source = """
        import sys
        import paddle.dataset.mnist as mnist
        import feedline.paddle.dataset.mnist
        assert mnist is feedline.paddle.dataset.mnist
        assert mnist.__spec__.name == "feedline.paddle.dataset.mnist"
        for name in [name for name in sys.modules if name.split(".")[0] == "paddle"]:
            assert sys.modules[name] is sys.modules["feedline." + name]
    """
    assert python(*FEEDLINE_RUN, "project/train.py", source=source) == (0, "", "")


def test_an_unsupported_module_is_named(python):
    code, _, errors = python(*FEEDLINE_RUN, "project/train.py", source="import paddle.vision.ops")
    assert code == 1
    assert "ModuleNotFoundError: feedline does not support the module paddle.vision." in errors


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_scripts_own_child_processes_find_paddle(python, method):
    source = """
        import multiprocessing, sys
        import paddle.dataset.mnist as mnist

        def child():
            print(mnist.__name__)

        if __name__ == "__main__":
            multiprocessing.get_context(sys.argv[1]).Process(target=child).start()
    """
    outcome = python(*FEEDLINE_RUN, "project/train.py", method, source=source)
    assert outcome == (0, "feedline.paddle.dataset.mnist\n", "")


def test_install_can_be_repeated_but_refuses_to_mix_with_another_paddle(python):
    source = """
        import sys, types, feedline
        feedline.install()
        import paddle
        hooks = list(sys.meta_path)
        feedline.install()
        assert sys.meta_path == hooks
        sys.modules["paddle"] = types.ModuleType("paddle")
        feedline.install()
    """
    assert "install() came too late" in python("project/train.py", source=source)[2]


def test_feedlines_own_workers_find_paddle(python):
    source = """
        from feedline.reader.decorators import multiprocess_reader

        def source():
            import paddle.dataset.mnist as mnist
            yield mnist.__name__

        print(*multiprocess_reader([source])())
    """
    outcome = python(*FEEDLINE_RUN, "project/train.py", source=source)
    assert outcome == (0, "feedline.paddle.dataset.mnist\n", "")
