"""`fluid.profiler`, on the timeline behind `feedline run --profile` and `--trace`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from feedline import profiling
from feedline.reader.telemetry import timeline
from feedline.unsupported import unsupported_names

__all__ = ["cuda_profiler", "profiler", "reset_profiler", "start_profiler", "stop_profiler"]

_started: list[timeline.Timeline | None] = []  # while running: the timeline that was set aside


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """As in Fluid, a second start changes nothing."""
    if state not in ("CPU", "GPU", "All"):
        raise ValueError(f"The profiler's state must be 'CPU', 'GPU' or 'All', not {state!r}.")
    if not _started:
        _started.append(timeline.active)
        timeline.active = timeline.Timeline(keep_spans=True)


def stop_profiler(sorted_key: str | None = None, profile_path: str = "/tmp/profile") -> None:
    """Print the report, and write a trace that Perfetto opens as it is."""
    order = "total" if sorted_key in (None, "default") else str(sorted_key)
    if order not in profiling.ORDERS:
        raise ValueError(f"sorted_key must be one of {list(profiling.ORDERS)}, not {sorted_key!r}.")
    if _started and (watched := timeline.active):
        timeline.active = _started.pop()
        print(profiling.report(watched, order))
        profiling.write_trace(watched, profile_path)


def reset_profiler() -> None:
    if _started and timeline.active:
        timeline.active.clear()


@contextmanager
def profiler(
    state: str,
    sorted_key: str | None = None,
    profile_path: str = "/tmp/profile",
    tracer_option: str = "Default",
) -> Iterator[None]:
    start_profiler(state, tracer_option)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)


def cuda_profiler(
    output_file: str, output_mode: str | None = None, config: object = None
) -> AbstractContextManager[None]:
    """CUDA has dropped the profiler that Fluid called here, so this writes our trace instead."""
    return profiler("GPU", profile_path=output_file)


__getattr__ = unsupported_names(__name__)
