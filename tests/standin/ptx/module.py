"""A module's variables and functions as C."""

import re
from pathlib import Path

from tests.standin.ptx.function import Function
from tests.standin.ptx.syntax import Variable, c_name, listed, unsigned

RUNTIME = Path(__file__).with_name("runtime.h").read_text()

_NOISE = re.compile(
    r"//[^\n]*|/\*.*?\*/|^\s*\.(version|target|address_size|loc|file)\b[^\n]*", re.M | re.S
)
_HEADING = re.compile(r"\.(entry|func)\s*(\([^)]*\))?\s*([\w$]+)\s*(\([^)]*\))?[^{;]*([{;])")
_BRACE = re.compile(r"[{}]")


class Module:
    def __init__(self, functions):
        self.functions = functions  # the names of those that it defines
        self.addresses = {}  # of variables, as C
        self.writes = []  # for each load and store, whether it writes
        self._shared_bytes = 0

    def share(self, declaration):
        variable = Variable.parse(declaration)
        self.addresses[variable.name] = f"{self._shared_bytes}ULL"
        self._shared_bytes += -(-variable.words // 8) * 64

    def declare(self, declaration):
        if ".shared" in declaration:
            self.share(declaration)
        elif ".global" in declaration or ".const" in declaration:
            name, kind, count = Variable.parse(declaration)
            values = declaration.partition("=")[2].strip(" \n{}")
            values = values if re.fullmatch(r"[-\d\s,]+", values) else "0"
            self.addresses[name] = f"(u64){c_name(name)}"
            yield f"static _Alignas(16) {unsigned(kind)} {c_name(name)}[{count}] = {{{values}}};"


def translate(ptx):
    """C source, and for each load and store in it whether it writes."""
    outside, definitions = _split(_NOISE.sub("", ptx))
    module = Module({heading[3] for heading, _ in definitions})
    lines = [line for declaration in outside.split(";") for line in module.declare(declaration)]
    lines += [f"static int {c_name(name)}(u64*, void**);" for name in sorted(module.functions)]
    for heading, body in definitions:
        kind, result, name, parameters, _ = heading.groups()
        names = [Variable.parse(each).name for each in listed((parameters or "()")[1:-1])]
        if kind == "func":
            names.insert(0, Variable.parse(result).name if result else "")
        lines += Function(module, names).translate(name, body, is_kernel=kind == "entry")
    return "\n".join([f"#define SITES {len(module.writes)}", RUNTIME, *lines]), module.writes


def _split(ptx):
    """The text outside of functions, and each function's heading and body."""
    outside, definitions, at = [], [], 0
    while heading := _HEADING.search(ptx, at):
        outside.append(ptx[at : heading.start()])
        at, depth = heading.end(), heading[5] == "{"
        while depth:
            brace = _BRACE.search(ptx, at)
            at, depth = brace.end(), depth + (1 if brace[0] == "{" else -1)
        if heading[5] == "{":
            definitions.append((heading, ptx[heading.end() : at - 1]))
    return ";".join([*outside, ptx[at:]]), definitions
