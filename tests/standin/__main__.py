"""python -m tests.standin [--dry] COMMAND...

Runs a command, and its children, with CuPy on the stand-in. With --dry kernels are compiled and
memory is handed out, but nothing is computed.
"""

import os
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def environment():
    paths = [HERE / "site", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        **os.environ,
        "CUPY_CACHE_DIR": str(ROOT / "build" / "standin" / "ptx"),  # the user's holds machine code
        "FEEDLINE_TEST_STANDIN": "1",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "FEEDLINE_TEST_GPU": "1",
        "CUPY_ACCELERATORS": "",
    }


if __name__ == "__main__":
    is_dry = sys.argv[1:2] == ["--dry"]
    if not (command := sys.argv[1 + is_dry :]):
        sys.exit(__doc__)
    os.execvpe(command[0], command, environment() | {"FEEDLINE_STANDIN_DRY": "1" * is_dry})
