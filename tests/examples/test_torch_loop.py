import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_loop.py"


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
def test_the_torch_loop_learns_the_digits():
    output = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert float(output.removeprefix("test accuracy ").rstrip("%\n")) > 85
