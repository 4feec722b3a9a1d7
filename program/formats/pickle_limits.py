"""Measures a pickle without building it.

The unpickler allocates whatever a length claims, and hashes a key by recursing in C, so a small
file can use up the memory or the stack, or take for ever, before any result could be checked.
"""

import pickletools
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 100
MAX_OPCODES = 1 << 23
_REPEATED_BYTES = 16 << 20
_REPEATED_PER_BYTE = 8

_FILLS = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS"}


@dataclass(slots=True)
class _Measure:
    """Stands for an object on the unpickler's stack."""

    size: int = 1
    depth: int = 0

    def hold(self, parts: list["_Measure"]) -> None:
        for part in parts:
            self.size += part.size
            self.depth = max(self.depth, part.depth + 1)
        check_depth(self.depth)


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests containers more than {MAX_DEPTH} deep")


def check_limits(content: bytes) -> None:
    """Raise ValueError for a pickle that is over a limit. A malformed one may raise anything."""
    stack, memo = _Stack(), dict[Any, _Measure]()
    allowed, repeated = _REPEATED_BYTES + _REPEATED_PER_BYTE * len(content), 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        name = opcode.name
        if count >= MAX_OPCODES:
            raise ValueError(f"it has more than {MAX_OPCODES:,} opcodes")
        if name.endswith("PUT") or name == "MEMOIZE":
            if isinstance(argument, int) and argument > count:
                raise ValueError(f"it numbers an object {argument:,} after only {count:,} steps")
            memo[len(memo) if argument is None else argument] = stack.top()
        elif name.endswith("GET") or name == "DUP":
            if name != "DUP" and argument not in memo:
                raise ValueError(f"it uses an object {argument} that it has not made")
            stack.items.append(stack.top() if name == "DUP" else memo[argument])
            if (repeated := repeated + stack.top().size) > allowed:
                raise ValueError(f"it repeats its parts to more than {allowed:,} bytes")
        else:
            stack.apply(opcode, argument)


class _Stack:
    def __init__(self) -> None:
        self.items: list[_Measure] = []
        self._marks: list[int] = []

    def top(self) -> _Measure:
        self._check_reaches(len(self.items) - 1)
        return self.items[-1]

    def apply(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        if opcode.name == "MARK":
            self._marks.append(len(self.items))
            check_depth(len(self._marks))
            return
        taken = self._pop(opcode.stack_before)
        if opcode.name in _FILLS:
            taken[0].hold(taken[1:])
            self.items.append(taken[0])
        elif opcode.name == "BUILD":  # an array is not copied when it is used again
            self.items.append(taken[0])
        elif opcode.stack_after:
            made = _Measure(
                1 + len(argument) if isinstance(argument, str | bytes | bytearray) else 1
            )
            made.hold(taken)
            self.items.append(made)

    def _pop(self, operands: list[pickletools.StackObject]) -> list[_Measure]:
        if pickletools.markobject not in operands:
            start = len(self.items) - len(operands)
        elif self._marks:
            start = self._marks.pop() - operands.index(pickletools.markobject)
        else:
            start = -1
        self._check_reaches(start)
        taken, self.items[start:] = self.items[start:], []
        return taken

    def _check_reaches(self, position: int) -> None:
        if position < (self._marks[-1] if self._marks else 0):
            raise ValueError("an opcode lacks its operands")
