import re

from tests.commands import ROOT
from tests.executor.distributed.support import launch, needs_mpi


@needs_mpi
def test_the_mnist_example_trains_on_two_ranks(tmp_path):
    done = launch(2, ROOT / "examples" / "mnist" / "train.py", "--epochs", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    _, accuracy = re.findall(r"test accuracy ([\d.]+)%", done.stdout)
    assert float(accuracy) > 85
    assert (tmp_path / "mnist_model" / "__model__").exists()
