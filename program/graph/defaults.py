"""The two programs that layers add to: the main one, and the startup one that initialises it."""

from collections.abc import Iterator
from contextlib import contextmanager

from feedline.program.graph.program import Program

_main, _startup = Program(), Program()


def default_main_program() -> Program:
    return _main


def default_startup_program() -> Program:
    return _startup


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs inside the block."""
    global _main, _startup
    previous = _main, _startup
    chosen = main_program, _startup if startup_program is None else startup_program
    for program in chosen:
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes fluid.Program objects, not {program!r}.")
    _main, _startup = chosen
    try:
        yield
    finally:
        _main, _startup = previous


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """In Fluid this labels ops for graph viewers and changes no name, so it has no effect."""
    yield
