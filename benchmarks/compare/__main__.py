"""Run feedline and its peers in turn, and write the results, a table and a chart."""

import argparse
import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.compare import data, peers, report
from benchmarks.compare.contest import CORES
from benchmarks.compare.figures import figures
from benchmarks.compare.plan import ROWS
from benchmarks.compare.runner import ROOT, Bench, Record, run_row

FORMAT = 1  # of results.json
SECONDS = 1.0  # the least time over which a rate is measured
PAGE, PICTURE = ROOT / "docs" / "performance.md", ROOT / "docs" / "img" / "speed.svg"


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add, rivals = parser.add_argument, list(peers.REQUIREMENTS)
    add("--only", nargs="+", choices=ROWS, metavar="ROW", help=f"some of: {', '.join(ROWS)}")
    add("--peers", nargs="*", choices=rivals, default=rivals, help="default: all")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--data", type=Path, help="a folder with 60,000 training images in IDX files")
    add("--scale", type=float, default=1, help="shrink every epoch, to try the benchmark itself")
    add("--out", type=Path, default=ROOT / "build" / "bench", help="default: build/bench")
    add("--reuse", action="store_true", help="keep the last results, and run only --only again")
    add("--publish", action="store_true", help="update docs/performance.md and its chart")
    options = parser.parse_args(argv)
    if options.rounds < 1 or not 0 < options.scale <= 1:
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 1")
    return options


def machine() -> str:
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = [line for line in cpuinfo.read_text().splitlines() if "model name" in line]
        processor = models[0].partition(":")[2].strip() if models else processor
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {CORES} cores, {memory:.0f} GiB, {system}"


def set_up(wanted: set[str], allowed: list[str], results: Record) -> dict[str, Path]:
    """The interpreter of each peer that can be had. `results` gets versions, or the reason."""
    pythons = {}
    for peer in filter(wanted.__contains__, (peers.OURS, *peers.REQUIREMENTS)):
        try:
            if peer not in (peers.OURS, *allowed):
                raise peers.UnavailableError("left out by --peers")
            python = peers.interpreter(peer)
            results["versions"][peer] = peers.versions(peer, python)
            results["unavailable"].pop(peer, None)
            pythons[peer] = python
        except peers.UnavailableError as error:
            results["unavailable"][peer] = str(error)
            print(f"Going on without {peer}: {error}", file=sys.stderr)
    return pythons


def earlier_results(path: Path) -> Record:
    results = json.loads(path.read_text()) if path.exists() else {}
    if results.get("format") != FORMAT:
        raise SystemExit(f"--reuse found no results that it can read in {path}. Run without it.")
    for key, records in list(results["rows"].items()):
        if key not in ROWS or list(records) != [each.name for each in ROWS[key].contenders]:
            del results["rows"][key]  # the plan has changed since
    return results


def measure(options: argparse.Namespace, saved: Path) -> Record:
    empty = {"format": FORMAT, "versions": {}, "unavailable": {}, "rows": {}}
    results = earlier_results(saved) if options.reuse else empty
    if options.reuse and not options.only:
        return results
    idx, source = data.idx_folder(options.data)
    conditions = {"machine": machine(), "data": source}
    for name, value in {**conditions, "rounds": options.rounds, "scale": options.scale}.items():
        if results.setdefault(name, value) != value:
            raise SystemExit(f"--reuse needs the same {name} as before: {results[name]}.")
    rows = {key: ROWS[key] for key in options.only or ROWS}
    contenders = [each for row in rows.values() for each in row.contenders]
    inputs = {"idx": str(idx), "scale": options.scale, "seconds": SECONDS * options.scale}
    if any("jpegs" in each.needs for each in contenders):
        inputs["jpegs"] = str(data.jpeg_folder())
    if any("shards" in each.needs for each in contenders):
        inputs["shards"] = str(data.shard_folder())
    bench = Bench(set_up({each.peer for each in contenders}, options.peers, results), inputs)
    for key, row in rows.items():
        began = time.monotonic()
        results["rows"][key] = run_row(row, bench.run, set(bench.pythons), options.rounds)
        saved.write_text(json.dumps(results, indent=1))
        ratios = [
            f"{each.value:.2f}" for each in figures({key: results["rows"][key]}) if each.values
        ]
        print(f"{key}: {' '.join(ratios)} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
    return results


def publish(results: Record, table: str, picture: Path) -> None:
    if results["scale"] != 1 or results["rows"].keys() != ROWS.keys():
        raise SystemExit("--publish needs every row at full size. Add the others with --reuse.")
    try:
        PAGE.write_text(report.with_block(PAGE.read_text(), table))
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot update {PAGE}: {error}\nThen use --reuse --publish.") from None
    PICTURE.parent.mkdir(exist_ok=True)
    shutil.copyfile(picture, PICTURE)


def main(argv: Sequence[str] | None = None) -> None:
    """A loss is a result. A failed job or unequal work is an error."""
    options = parse(argv)
    from benchmarks.compare import chart  # before the long wait, in case matplotlib is missing

    options.out.mkdir(parents=True, exist_ok=True)
    results = measure(options, options.out / "results.json")
    found, table = figures(results["rows"]), report.markdown(results)
    (options.out / "results.md").write_text(table)
    for name in ("speed.svg", "speed.png"):
        if not chart.draw(found, results["machine"], options.out / name):
            (options.out / name).unlink(missing_ok=True)
    print(f"\n{table}\nWritten to {options.out}")
    if problems := sorted({each.problem for each in found if each.problem and not each.absent}):
        raise SystemExit("\n".join(problems))
    if options.publish:
        publish(results, table, options.out / "speed.svg")


if __name__ == "__main__":
    main()
