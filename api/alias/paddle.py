"""What `import paddle` finds in a process spawned after `feedline.install()`.

Such a child inherits its parent's `sys.path`, which has this folder, but not its import hooks.
"""

import sys

from feedline.alias import expose, install

if __name__ == "paddle":
    del sys.modules["paddle"]
    install()
    expose("paddle")
