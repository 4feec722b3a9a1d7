"""Turns a timeline into what users read: a report, and a trace for Perfetto or chrome://tracing."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

from feedline.reader import ranks
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.timeline import Timeline, Total

ORDERS: dict[str, Callable[[Total], float]] = {
    "total": attrgetter("seconds"),
    "calls": attrgetter("calls"),
    "max": attrgetter("longest"),
    "min": attrgetter("shortest"),
    "ave": lambda total: total.seconds / total.calls,
}
_OPS_SHOWN = 12
_RANK_BOUND_FROM = 0.3  # of a step's time


@contextmanager
def profiled(show_report: bool, trace_path: str | None) -> Iterator[None]:
    """Watch the block, however it ends. The report goes to stderr, clear of the script's output."""
    watched = timeline.active = Timeline(keep_spans=trace_path is not None)
    try:
        yield
    finally:
        timeline.active = None
        if show_report:
            sys.stderr.write(report(watched) + "\n")  # at once, as other ranks write too
        if trace_path is not None:
            write_trace(watched, trace_path)


def report(watched: Timeline, order: str = "total") -> str:
    sections = [_steps(watched), _ops(watched, order), _ways(watched)]
    sections += [f"{title}, latest pass: {stats()}" for title, stats in watched.sources.values()]
    text = "\n\n".join(filter(None, sections)) or "No program, reader or pipeline ran."
    rank, size, _ = ranks.current()
    return text if size == 1 else f"Rank {rank} of {size}\n{text}\n"


def _of_kind(watched: Timeline, kind: str) -> dict[str, Total]:
    return {name: total for (its, name), total in list(watched.totals.items()) if its == kind}


def _seconds(totals: dict[str, Total]) -> float:
    return sum(total.seconds for total in totals.values())


def _steps(watched: Timeline) -> str:
    steps, shared = _of_kind(watched, "step"), _of_kind(watched, "ranks")
    if not steps:
        return ""
    parts = {
        "taking batches and feeds": _seconds(_of_kind(watched, "wait")),
        "computing": _seconds(steps) - _seconds(shared),
        **{name: total.seconds for name, total in shared.items()},
    }
    times = ", ".join(f"{seconds:.3f} s {name}" for name, seconds in parts.items())
    lines = [f"Executor.run, {sum(total.calls for total in steps.values()):,} steps: {times}"]
    if (share := _seconds(shared) / sum(parts.values())) >= _RANK_BOUND_FROM:
        lines.append(
            f"rank-bound: {share:.0%} of that is spent on other ranks, which readers count as "
            "computing; see the slowest rank's report, or try larger batches"
        )
    return "\n".join(lines)


def _ops(watched: Timeline, order: str) -> str:
    ops = _of_kind(watched, "op")
    if not ops:
        return ""
    shown = sorted(ops.items(), key=lambda op: -ORDERS[order](op[1]))[:_OPS_SHOWN]
    width, whole = max(len(name) for name, _ in shown), _seconds(ops)
    rows = [
        f"  {name:<{width}}  {total.seconds:8.3f} s  {total.seconds / whole:4.0%}"
        f"  {total.calls:9,} x {1e3 * total.seconds / total.calls:.3f} ms"
        for name, total in shown
    ]
    return "\n".join(["Costliest ops, summed over threads:", *rows])


def _ways(watched: Timeline) -> str:
    """Which back ends replayed recordings, and what ran without one."""
    lines, counts = [], watched.counts.most_common()
    if replays := [f"{name}, {n:,} times" for (kind, name), n in counts if kind == "replay"]:
        lines.append(f"Recordings were replayed by: {'; '.join(replays)}")
    if eager := [f"  {n:9,} x {name}" for (kind, name), n in counts if kind == "eager"]:
        lines += ["Run op by op, and why:", *eager]
    return "\n".join(lines)


def trace_file(path: str | os.PathLike[str]) -> str:
    """Rank 0 keeps the name given, and the others number theirs, as in trace.1.json."""
    stem, suffix = os.path.splitext(path)
    rank = ranks.current().rank
    return f"{stem}.{rank}{suffix}" if rank else stem + suffix


def write_trace(watched: Timeline, path: str | os.PathLike[str]) -> None:
    spans, pid, path = list(watched.spans), os.getpid(), trace_file(path)
    rows = {name: row for row, name in enumerate(dict.fromkeys(span.thread for span in spans))}
    events: list[dict[str, object]] = [
        {"ph": "M", "name": "thread_name", "pid": pid, "tid": row, "args": {"name": name}}
        for name, row in rows.items()
    ]
    events += (
        {
            "ph": "X",
            "cat": kind,
            "name": name,
            "pid": pid,
            "tid": rows[thread],
            "ts": round((began - watched.began) * 1e6, 2),
            "dur": round((ended - began) * 1e6, 2),
        }
        for kind, name, thread, began, ended in spans
    )
    with open(path, "w") as file:
        json.dump({"traceEvents": events, "displayTimeUnit": "ms"}, file, separators=(",", ":"))
    if watched.dropped:
        print(
            f"{path} holds the first {len(spans):,} spans and leaves out {watched.dropped:,}. "
            "Use fluid.profiler to trace a later part.",
            file=sys.stderr,
        )
