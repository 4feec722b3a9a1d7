"""`fluid.profiler`, on the timeline behind `feedline run --profile` and `--trace`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from feedline import profiling
from feedline.reader.telemetry import timeline
from feedline.unsupported import unsupported_names

__all__ = ["cuda_profiler", "profiler", "reset_profiler", "start_profiler", "stop_profiler"]

_running: timeline.Timeline | None = None


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """As in Fluid, a second start changes nothing."""
    global _running
    if state not in ("CPU", "GPU", "All"):
        raise ValueError(f"The profiler's state must be 'CPU', 'GPU' or 'All', not {state!r}.")
    if not _running:
        _running = timeline.active = timeline.Timeline(keep_spans=True, outer=timeline.active)


def stop_profiler(sorted_key: str | None = None, profile_path: str = "/tmp/profile") -> None:
    """Print the report, and write a trace that Perfetto opens as it is."""
    global _running
    order = _order(sorted_key)
    if watched := _running:
        _running, timeline.active = None, watched.outer
        print(profiling.report(watched, order))
        profiling.write_trace(watched, profile_path)


def reset_profiler() -> None:
    if _running:
        _running.clear()


@contextmanager
def profiler(
    state: str,
    sorted_key: str | None = None,
    profile_path: str = "/tmp/profile",
    tracer_option: str = "Default",
) -> Iterator[None]:
    _order(sorted_key)  # a bad one should fail now, not after the run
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


def _order(sorted_key: str | None) -> str:
    order = "total" if sorted_key in (None, "default") else str(sorted_key)
    if order not in profiling.ORDERS:
        raise ValueError(f"sorted_key must be one of {list(profiling.ORDERS)}, not {sorted_key!r}.")
    return order


__getattr__ = unsupported_names(__name__)
