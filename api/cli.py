"""The `feedline` command."""

import argparse
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from feedline import __version__, legacy, script
from feedline.alias import child_python_path, install
from feedline.executor.distributed.failure import supervised


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    options = _parser().parse_args(argv)
    code: int = options.action(options)
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="feedline",
        description="Run PaddlePaddle Fluid programs on NumPy and CuPy.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"feedline {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser(
        "run",
        help="run a script with feedline in place of paddle",
        description="Run a script as Python would, with `import paddle` resolving to feedline.",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARGS ...]",
        allow_abbrev=False,
    )
    run.add_argument("-m", dest="as_module", action="store_true", help="run a module, not a file")
    run.add_argument(
        "--profile", action="store_true", help="at exit, show where the time went, with advice"
    )
    run.add_argument("--trace", metavar="FILE", help="write a timeline for Perfetto or Chrome")
    run.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )
    run.set_defaults(action=_run, fail=run.error)

    check = commands.add_parser(
        "check",
        help="list what a project uses and feedline lacks",
        description="List the unsupported Paddle names and ops, and the names that libraries have "
        "removed, without running anything. Exits with 1 if any of them is sure to stop a run.",
    )
    check.add_argument(
        "paths", nargs="+", metavar="PATH", help="a script, notebook, saved model or folder"
    )
    check.set_defaults(action=_check, fail=check.error)
    return parser


def _run(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        options.fail("name a script to run")
    install()
    legacy.restore_for_run()
    os.environ["PYTHONPATH"] = child_python_path()
    launch = script.run_module if options.as_module else script.run_file
    with supervised():
        try:
            with _watching(options):
                launch(command[0], command[1:])
        except script.ScriptNotFoundError as error:
            options.fail(str(error))
    return 0


def _watching(options: argparse.Namespace) -> AbstractContextManager[None]:
    if not (options.profile or options.trace):
        return nullcontext()
    from feedline.profiling import profiled, trace_file

    try:
        # A bad path should fail now, not after hours, and the script may change folder.
        trace = options.trace and os.path.abspath(options.trace)
        if trace:
            open(trace_file(trace), "a").close()
    except OSError as error:
        options.fail(f"can't write the trace to {options.trace!r}: {error.strerror}")
    return profiled(options.profile, trace)


def _check(options: argparse.Namespace) -> int:
    from pathlib import Path

    from feedline.check import report

    try:
        findings = report([Path(path) for path in options.paths])
    except FileNotFoundError as error:
        options.fail(str(error))
    return 1 if findings else 0
