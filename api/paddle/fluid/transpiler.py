"""Memory hints. They have no effect, since every plan already reuses its buffers."""

from feedline.unsupported import unsupported_names


def memory_optimize(
    input_program: object,
    skip_opt_set: object = None,
    print_log: bool = False,
    level: int = 0,
    skip_grads: bool = True,
) -> None:
    """Does nothing, as in Paddle 1.8."""


def release_memory(input_program: object, skip_opt_set: object = None) -> None:
    """Does nothing, as in Paddle 1.8."""


__all__ = ["memory_optimize", "release_memory"]
__path__: list[str] = []  # a package in Paddle, whose modules scripts import
__getattr__ = unsupported_names(__name__)
