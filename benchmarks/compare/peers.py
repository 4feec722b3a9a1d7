"""Each peer lives in a virtual environment of its own, made once and kept in the user's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

OURS = "feedline"

# The first requirement of each is the peer itself.
REQUIREMENTS = {
    "paddle": ["paddlepaddle==1.8.5", "protobuf<3.21"],
    "torch": ["torch==2.13.0", "numpy", "opencv-python-headless"],
    "onnxruntime": ["onnxruntime", "onnx"],
    "tensorflow": ["tensorflow-cpu" if sys.platform == "linux" else "tensorflow"],
    "grain": ["grain"],
    "batchflow": ["batchflow", "pandas"],
    "datasets": ["datasets"],
    "webdataset": ["webdataset", "torch==2.13.0", "opencv-python-headless", "pillow"],
    "spdl": ["spdl", "numpy", "opencv-python-headless"],
}


class UnavailableError(Exception):
    """A peer cannot be set up here. The message is the reason."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "feedline-peers"


def interpreter(peer: str) -> Path:
    """The Python that has `peer`, which is installed first if need be."""
    if peer == OURS:
        return Path(sys.executable)
    home = cache_folder() / peer
    python = home / "bin" / "python"
    if not ((home / "ready").exists() and python.exists()):
        print(f"Installing {peer} in {home}", file=sys.stderr, flush=True)
        _output(_python37() if peer == "paddle" else sys.executable, "-m", "venv", "--clear", home)
        _output(python, "-m", "pip", "install", "--quiet", "--upgrade", "pip")
        _output(python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer])
        (home / "ready").touch()
    return python


def versions(peer: str, python: Path) -> dict[str, str]:
    """The peer's version, then those of the libraries that do its arithmetic and decoding."""
    listing = _output(python, "-m", "pip", "list", "--format=freeze")
    lines = listing.lower().replace("_", "-").splitlines()
    installed = dict(line.split("==") for line in lines if "==" in line)
    own = peer if peer == OURS else REQUIREMENTS[peer][0].split("==")[0]
    names = (own, "numpy", "opencv-python-headless")
    return {name: installed[name] for name in names if name in installed}


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _python37() -> str:
    if shutil.which("pyenv"):
        found = sorted(Path(_output("pyenv", "root").strip()).glob("versions/3.7*/bin/python3.7"))
        if found:
            return str(found[-1])
    if python := shutil.which("python3.7"):
        return python
    raise UnavailableError("it needs Python 3.7, from pyenv or as python3.7 on the PATH")


def _output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UnavailableError(last_line(done.stderr) or f"exit status {done.returncode}")
    return done.stdout
