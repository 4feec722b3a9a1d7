"""Turns a timeline into what users read: a report, and a trace for Perfetto or chrome://tracing."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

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


@contextmanager
def profiled(show_report: bool, trace_path: str | None) -> Iterator[None]:
    """Watch the block, however it ends. The report goes to stderr, clear of the script's output."""
    watched = timeline.active = Timeline(keep_spans=trace_path is not None)
    try:
        yield
    finally:
        timeline.active = None
        if show_report:
            print(report(watched), file=sys.stderr)
        if trace_path is not None:
            write_trace(watched, trace_path)


def report(watched: Timeline, order: str = "total") -> str:
    sections = [_steps(watched), _ops(watched, order)]
    sections += [f"{title}, latest pass: {stats()}" for title, stats in watched.sources.values()]
    return "\n\n".join(filter(None, sections)) or "No program, reader or pipeline ran."


def _of_kind(watched: Timeline, kind: str) -> dict[str, Total]:
    return {name: total for (its, name), total in list(watched.totals.items()) if its == kind}


def _steps(watched: Timeline) -> str:
    steps, waits = _of_kind(watched, "step").values(), _of_kind(watched, "wait").values()
    if not steps:
        return ""
    return (
        f"Executor.run, {sum(total.calls for total in steps):,} steps: "
        f"{sum(total.seconds for total in waits):.3f} s getting data, "
        f"{sum(total.seconds for total in steps):.3f} s computing"
    )


def _ops(watched: Timeline, order: str) -> str:
    ops = _of_kind(watched, "op")
    if not ops:
        return ""
    whole = sum(total.seconds for total in ops.values())
    shown = sorted(ops, key=lambda name: -ORDERS[order](ops[name]))[:_OPS_SHOWN]
    width = max(map(len, shown))
    rows = [
        f"  {name:<{width}}  {ops[name].seconds:8.3f} s  {ops[name].seconds / whole:4.0%}"
        for name in shown
    ]
    return "\n".join(["Costliest ops, summed over threads:", *rows])


def write_trace(watched: Timeline, path: str | os.PathLike[str]) -> None:
    spans, pid = list(watched.spans), os.getpid()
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
