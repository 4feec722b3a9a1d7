"""Python runs this at start-up in the processes whose PYTHONPATH has this folder.

That may be another installation of Python, without feedline, which is then left as it is.
"""

import os
import sys


def _prepare():
    # type: () -> None
    try:
        from feedline import alias, legacy
    except ImportError:
        return
    alias.install()
    if legacy.NOTICE_VARIABLE in os.environ:
        legacy.restore()


def _run_the_one_that_this_hides():
    # type: () -> None
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _run_the_one_that_this_hides()
    _prepare()
