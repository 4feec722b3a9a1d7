"""A fork waits while another thread records or compiles.

The child would otherwise inherit half-imported modules, and LLVM in the middle of a call.
"""

import os
import threading

no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire,
        after_in_parent=no_fork.release,
        after_in_child=no_fork.release,
    )
