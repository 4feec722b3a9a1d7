import re
import shutil
import sys

import pytest

from tests.commands import FEEDLINE_RUN, ON_CUDA, ROOT, run

EXAMPLE = ROOT / "examples" / "mnist"


def test_the_example_learns_and_its_saved_model_classifies(tmp_path):
    printed = run(sys.executable, EXAMPLE / "train.py", "--epochs", 2, cwd=tmp_path)
    assert float(re.findall(r"test accuracy ([\d.]+)%", printed)[-1]) > 90
    assert re.search(r"reads \d \(\d+%\); the label is \d", printed)
    assert (tmp_path / "mnist_model" / "__model__").exists()


@pytest.mark.cuda
def test_the_example_runs_on_cuda(tmp_path):
    (tmp_path / "few").mkdir()
    for path in (EXAMPLE / "digits").glob("t10k*"):
        for part in ("t10k", "train"):
            shutil.copy(path, tmp_path / "few" / path.name.replace("t10k", part))
    options = ["--cuda", "--epochs", 1, "--data", "few"]
    printed = run(*ON_CUDA, EXAMPLE / "train.py", *options, cwd=tmp_path)
    assert float(re.findall(r"test accuracy ([\d.]+)%", printed)[-1]) > 60


@pytest.mark.parametrize("use_cuda", [False, pytest.param(True, marks=pytest.mark.cuda)])
def test_the_program_in_paddles_documentation_runs_beside_a_users_reader_py(tmp_path, use_cuda):
    source = (ROOT / "tests" / "examples" / "reference_program.py").read_text()
    source = source.replace("USE_CUDA = False", f"USE_CUDA = {use_cuda}")
    (tmp_path / "train.py").write_text(
        f"{source}\nimport reader\nprint(place, epoch_id, reader.OWNER)"
    )
    (tmp_path / "reader.py").write_text("OWNER = 'user'")
    shutil.copytree(EXAMPLE / "digits", tmp_path / "data" / "mnist")
    command = ON_CUDA if use_cuda else FEEDLINE_RUN
    printed = run(*command, "train.py", cwd=tmp_path, FEEDLINE_DATA=tmp_path / "data")
    assert printed.split() == ["CUDAPlace(0)" if use_cuda else "CPUPlace", "1", "user"]
