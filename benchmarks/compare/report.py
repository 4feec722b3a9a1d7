"""The results as Markdown, and their place in the performance page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.compare.figures import Figure, figures
from benchmarks.compare.plan import ROWS
from benchmarks.compare.runner import Record

START, END = "<!-- bench:start -->", "<!-- bench:end -->"

_MEASURES = {
    "rate": ("speed", "{:,.0f}"),
    "peak_mb": ("peak memory", "{:,.0f} MB"),
    "seconds": ("time", "{:.2f} s"),
    "milliseconds": ("time", "{:.1f} ms"),
}
_FOLDERS = re.compile(r"(?<![\w.])(?:/[\w.@+-]+)+/")


def markdown(results: Record) -> str:
    found = figures(results["rows"])
    speed = [each for each in found if each.comparison.metric == "rate"]
    costs = [each for each in found if each.comparison.metric != "rate"]
    parts = [
        _conditions(results),
        _table(
            ["Work", "Against", "feedline, samples/s", "Other, samples/s", "Median (range)"],
            ([each.work, *_cells(each)] for each in speed),
        ),
        _table(
            ["Work", "Measure", "Against", "feedline", "Other", "Median (range)"],
            ([each.work, _measure(each), *_cells(each)] for each in costs),
        ),
        *(f"Not run: {peer} ({why})." for peer, why in results["unavailable"].items()),
        _settings(results["rows"]),
    ]
    return _FOLDERS.sub("", "\n\n".join(filter(None, parts))) + "\n"


def with_block(page: str, block: str) -> str:
    """`page` with `block` in place of what lies between its two markers."""
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ValueError(f"The page needs {START} and then {END}, to mark the table's place.")
    return f"{before}{START}\n{block}{END}{after}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x"


def _conditions(results: Record) -> str:
    versions = results["versions"]
    ours = ", ".join(f"{name} {number}" for name, number in versions["feedline"].items())
    peers = [" ".join(next(iter(each.items()))) for each in list(versions.values())[1:] if each]
    text = f"{results['machine']}. {ours}. Data: {results['data']}. "
    text += f"Peers: {', '.join(peers)}. " if peers else ""
    text += f"Rounds: {results['rounds']}."
    if results["scale"] != 1:
        text += f" **A trial run at {results['scale']:g} of the full size.**"
    return text


def _measure(figure: Figure) -> str:
    comparison = figure.comparison
    name = _MEASURES[comparison.metric][0]
    return name if comparison.ours.name == "feedline" else f"{name}, {comparison.ours.name}"


def _cells(figure: Figure) -> list[str]:
    comparison = figure.comparison
    amount = _MEASURES[comparison.metric][1].format
    show, values = times if comparison.theirs else amount, figure.values
    return [
        comparison.theirs.name if comparison.theirs else "",
        *("" if side is None else amount(side) for side in (figure.ours, figure.theirs)),
        f"**{show(figure.value)}** ({show(min(values))} to {show(max(values))})"
        if values
        else f"not measured: {figure.problem}",
    ]


def _settings(rows: Record) -> str:
    table = _table(["Work", "Peer", "Settings", "Samples/s in a short trial"], _trials(rows))
    summary = "<summary>The settings that each peer tried. Those in bold were kept.</summary>"
    return table and f"<details>\n{summary}\n\n{table}\n\n</details>"


def _trials(rows: Record) -> Iterator[list[str]]:
    for key in filter(rows.__contains__, ROWS):
        for name, record in rows[key].items():
            for trial in record.get("trials", ()):
                words = ", ".join(f"{each}={value}" for each, value in trial["settings"].items())
                words = f"**{words}**" if trial["settings"] == record["settings"] else words
                yield [ROWS[key].title, name, words, trial.get("error") or f"{trial['rate']:,.0f}"]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [[cell.replace("|", "/") for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
