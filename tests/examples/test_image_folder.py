import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "image_folder.py"


def test_it_learns_its_own_pictures_through_a_py_reader():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    accuracies = re.findall(r"accuracy ([\d.]+)%", done.stdout)
    assert len(accuracies) == 4
    assert float(accuracies[-1]) > 70
    assert "12 elements" in done.stdout
    assert "map(load)" in done.stdout
