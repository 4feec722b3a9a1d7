"""Errors that point at the user's line, which is recorded while the graph is built."""

import linecache
import sys
from typing import Any, NamedTuple


class EnforceNotMet(ValueError, RuntimeError):
    """An op cannot work on its inputs. Paddle's name for it is kept, as scripts catch it."""


class Foreign(BaseException):
    """Carries, as its cause, what the user's code raised in a step. No op takes the blame."""


class Origin(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f"\n    {source}" if source else "")


def user_origin() -> Origin:
    """The innermost line on the stack that is not feedline's own."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


_OURS = ("feedline", "contextlib")


def op_error(op_type: str, origin: Origin, cause: object) -> EnforceNotMet:
    return EnforceNotMet(f"{op_type}: {cause}\n  The op was created at {origin}")


def blamed(operator: Any, error: Exception) -> Exception:
    """`error` as one that names the operator, unless it names one already or none is known."""
    if isinstance(error, EnforceNotMet) or not hasattr(operator, "origin"):
        return error
    return op_error(operator.type, operator.origin, error)
