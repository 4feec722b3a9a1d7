"""Reads Python source, in whatever state it is in."""

import ast
import json
import keyword
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from feedline.check.finding import Finding
from feedline.check.uses import outline

REFUSED = "not valid Python 3"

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


class Source(NamedTuple):
    tree: ast.Module  # if the file does not parse, only its imports and dotted names
    place: Callable[[int], str]  # of a line of the tree
    error: Finding | None = None


def read_source(path: Path) -> Source:
    """Read a script or a notebook."""
    try:
        content = path.read_bytes()
    except OSError as error:
        return _empty(Finding(str(path), "unreadable file", f"cannot be read: {error.strerror}"))
    if path.suffix.lower() == ".ipynb":
        return _notebook(path, content)
    return _source(content, lambda line: f"{path}:{line}")


def _empty(error: Finding) -> Source:
    return Source(ast.Module([], []), str, error)


def _notebook(path: Path, content: bytes) -> Source:
    try:
        lines = [
            (f"{path}: cell {index}, line {number}", line)
            for index, cell in enumerate(json.loads(content)["cells"], 1)
            if cell["cell_type"] == "code"
            for number, line in enumerate(_python_lines("".join(cell["source"])), 1)
        ]
    except (ValueError, LookupError, TypeError):
        return _empty(Finding(str(path), "damaged notebook", "not a valid Jupyter notebook"))
    source = "\n".join(text for _, text in lines)
    return _source(source, lambda line: lines[min(line, len(lines)) - 1][0])


def _python_lines(cell: str) -> list[str]:
    """A cell's lines, with `pass` for those that are IPython's and not Python's."""
    text = re.sub(r"\r\n?", "\n", cell)
    if _FOREIGN_CELL.match(text):
        return []
    text = _IPYTHON.sub(lambda match: f"{match[1]}pass" + "\n" * match[0].count("\n"), text)
    return text.split("\n")


def _source(text: str | bytes, place: Callable[[int], str]) -> Source:
    try:
        tree = _parse(text)
        outline(tree, is_main=True)  # some code parses, and is yet too deep to follow
        return Source(tree, place)
    except (SyntaxError, ValueError, RecursionError) as error:
        line = max(getattr(error, "lineno", None) or 1, 1)
        finding = Finding(place(line), REFUSED, _explain(error))
        return Source(_parse(_salvage(text)), place, finding)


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
