"""Checks Python source, in whatever state it is in."""

import ast
import json
import keyword
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from feedline.check.finding import Finding
from feedline.check.support import problems
from feedline.check.uses import find_uses

_STRING_OR_COMMENT = re.compile(
    r"""#.*|('''|\"\"\")(?:\\[\s\S]|[^\\])*?\1|(['"])(?:\\[\s\S]|[^\\\n])*?\2"""
)
_CONTINUED_IMPORT = re.compile(r"\bimport\b(?:[ \t]*\([^)]*\)|(?:.*\\\n)+.*)")
_DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+", re.ASCII)
_FOREIGN_CELL = re.compile(r"\s*%%(?!time|capture|prun|(write)?file .*\.py\b)")
# A command or magic, perhaps assigned or continued, or a request for help.
_IPYTHON = re.compile(
    r"^([ \t]*)(?:(?:\w+ *= *)?(?:!(?!=)|%%?\w|\?)(?:.*\\\n)*.*|[\w.]+\?+)$", re.M
)


def check_script(path: Path, content: bytes) -> list[Finding]:
    return _check(content, lambda line: f"{path}:{line}")


def check_notebook(path: Path, content: bytes) -> list[Finding]:
    try:
        lines = [
            (f"{path}: cell {index}, line {number}", line)
            for index, cell in enumerate(json.loads(content)["cells"], 1)
            if cell["cell_type"] == "code"
            for number, line in enumerate(_python_lines("".join(cell["source"])), 1)
        ]
    except (ValueError, LookupError, TypeError):
        return [Finding(str(path), "damaged notebook", "not a valid Jupyter notebook")]
    source = "\n".join(text for _, text in lines)
    return _check(source, lambda line: lines[min(line, len(lines)) - 1][0])


def _python_lines(cell: str) -> list[str]:
    """A cell's lines, with `pass` for those that are IPython's and not Python's."""
    text = re.sub(r"\r\n?", "\n", cell)
    if _FOREIGN_CELL.match(text):
        return []
    text = _IPYTHON.sub(lambda match: f"{match[1]}pass" + "\n" * match[0].count("\n"), text)
    return text.split("\n")


def _check(source: str | bytes, place: Callable[[int], str]) -> list[Finding]:
    findings = []
    try:
        uses = find_uses(_parse(source))
    except (SyntaxError, ValueError, RecursionError) as error:
        line = max(getattr(error, "lineno", None) or 1, 1)
        findings.append(Finding(place(line), "not valid Python 3", _explain(error)))
        uses = find_uses(_parse(_salvage(source)))
    for line, subject, message in sorted({found for use in uses for found in problems(use)}):
        findings.append(Finding(place(line), subject, message))
    return findings


def _parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # old code is full of escapes such as "\d"
        return ast.parse(source)


def _explain(error: Exception) -> str:
    cause = str(getattr(error, "msg", error))
    if re.search("decode|encoding|null bytes", cause):
        fix = "Save it as UTF-8, or name its encoding in a first line such as `# coding: gbk`"
    else:
        fix = "If this is Python 2, convert it first"
    return f"not valid Python 3: {cause.rstrip('.')}. {fix}"


def _salvage(source: str | bytes) -> str:
    """Reduce source that does not parse to its imports and dotted names, each on its own line."""
    if isinstance(source, bytes):
        wide = source.startswith((b"\xff\xfe", b"\xfe\xff"))
        source = source.decode("utf-16" if wide else "utf-8-sig", "replace")
    text = re.sub(r"\r\n?", "\n", source)
    text = _STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    text = _CONTINUED_IMPORT.sub(
        lambda match: re.sub(r"[\\\n]", " ", match[0]) + "\n" * match[0].count("\n"), text
    )
    return "\n".join(_salvage_line(line.strip()) for line in text.split("\n"))


def _salvage_line(line: str) -> str:
    if re.match(r"(import|from)\s|\w+\s*=", line):
        try:
            _parse(line)
            return line
        except (SyntaxError, ValueError, RecursionError):
            pass
    names = _DOTTED_NAME.findall(line)
    return "; ".join(name for name in names if not any(map(keyword.iskeyword, name.split("."))))
