"""The pieces of PTX's text."""

import re
from typing import NamedTuple

TYPES = {f"{kind}{width}" for kind in "bus" for width in (8, 16, 32, 64)}
TYPES |= {"f16", "f32", "f64", "pred"}


def bits(kind):
    return 8 if kind == "pred" else int(kind[1:])


def unsigned(kind):
    return f"u{bits(kind)}"


def c_name(name):
    return "ptx_" + re.sub(r"\W", "_", name)


def listed(text):
    """The parts between commas that are in no bracket."""
    return [
        part.strip()
        for part in re.findall(r"(?:[^,{(\[]|[{(\[][^})\]]*[})\]])+", text)
        if part.strip()
    ]


class Variable(NamedTuple):
    name: str
    kind: str
    count: int

    @classmethod
    def parse(cls, declaration):
        qualifiers = r"(?:\.ptr\s+)?(?:\.global\s+)?(?:\.align\s+\d+\s+)?"
        found = re.search(rf"\.([busf]\d+)\s+{qualifiers}([\w$]+)\s*(?:\[(\d*)\])?", declaration)
        return cls(found[2], found[1], int(found[3] or 1))

    @property
    def words(self):
        """How many u64 hold it, rounded up to keep 16-byte alignment."""
        return -(-self.count * bits(self.kind) // 128) * 2


class Instruction(NamedTuple):
    """`add.rn.f32 a, b, c` has the name "add", the modifiers rn and f32, and the kinds [f32]."""

    name: str
    modifiers: list
    kinds: list
    operands: list

    @classmethod
    def parse(cls, text):
        head, *rest = text.split(None, 1)
        name, *modifiers = head.split(".")
        return cls(name, modifiers, [m for m in modifiers if m in TYPES], listed("".join(rest)))

    @property
    def kind(self):
        return self.kinds[-1]

    def choice(self, options):
        """The value in `options` of the modifier that it has."""
        return next((options[m] for m in self.modifiers if m in options), None)
