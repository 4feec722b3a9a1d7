"""A worker's exception on its way to the parent, and the errors of the workers themselves."""

import traceback
from typing import Any, NamedTuple

from feedline.reader.workers.pickling import Codec

# A worker has one connection, and so one codec. It is here so that tasks can capture errors.
worker_codec = Codec(in_worker=True)


class WorkerError(RuntimeError):
    """A worker died, or a value could not cross to or from it."""


class StallError(RuntimeError, TimeoutError):
    """A worker gave no result in time. Code written for torch expects a RuntimeError."""


class Failure(NamedTuple):
    """An exception in a form that can always be pickled."""

    summary: str
    traceback: str
    exception: bytes | None
    cause: bytes | None

    @classmethod
    def capture(cls, error: BaseException) -> "Failure":
        text = "".join(traceback.format_exception(error)).rstrip()
        summary = traceback.format_exception_only(error)[0].strip()
        if isinstance(error, StopIteration) or not isinstance(error, Exception):
            # Raised as it is in the parent, this would end a loop, or the program, in silence.
            stand_in = RuntimeError(f"Code in a worker process raised {summary}")
            return cls(summary, text, _freeze(stand_in), _freeze(error))
        return cls(summary, text, _freeze(error), _freeze(error.__cause__))

    def error(self, where: str) -> BaseException:
        """The exception to raise in the parent. `where` names the item and the worker."""
        error = _thaw(self.exception)
        if error is None:
            error = WorkerError(f"{where} raised an error that cannot be pickled: {self.summary}")
        error.__cause__ = _thaw(self.cause)
        error.add_note(f"\nRaised by {where}:\n{self.traceback}")
        return error


class _WithoutInit:
    """Pickles an exception whose constructor does not take its own `args`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self.error), self.error.args, vars(self.error))


def _rebuild(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> Any:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _freeze(error: BaseException | None) -> bytes | None:
    """The error's pickle, if it comes back as the same type, preferably with the same message."""
    if error is None:
        return None
    usable = None
    for form in (error, _WithoutInit(error)):
        try:
            frozen = worker_codec.dump(form)
            copy = _thaw(frozen)
            if type(copy) is type(error):
                if str(copy) == str(error):
                    return frozen
                usable = usable or frozen
        except Exception:
            continue
    return usable


def _thaw(frozen: bytes | None) -> BaseException | None:
    if frozen is None:
        return None
    try:
        error: BaseException = Codec().decode([memoryview(frozen)])
    except Exception:  # the caller still has the summary and the traceback to show
        return None
    return error
