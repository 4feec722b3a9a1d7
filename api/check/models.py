"""Checks a saved model's ops."""

import re
from pathlib import Path
from typing import Any

from feedline.check.finding import Finding
from feedline.program.formats import operators
from feedline.program.formats.decoding import parse_program, unsupported_parts

_FORWARD_ROLES = (0, 256)  # 256 marks the loss
_READER_OPS = re.compile(r"read|create_\w+_reader")


def is_named_as_one(path: Path) -> bool:
    return path.name == "model" or path.name.startswith("__model__") or path.suffix == ".pdmodel"


def is_one(content: bytes) -> bool:
    try:
        return bool(parse_program(content).blocks[0].ops)
    except ValueError:
        return False


def check_model(path: Path, content: bytes) -> list[Finding]:
    try:
        return [
            Finding(f"{path}: op {number}", part, f"{part} is not supported{_made_at(op)}")
            for number, op, part in unsupported_parts(parse_program(content))
            if _is_part_of_the_network(op)
        ]
    except ValueError as error:
        return [Finding(str(path), "damaged model", f"not a valid Paddle model: {error}")]


def _is_part_of_the_network(op: Any) -> bool:
    """A training program's file also has gradients and readers, which its script builds anew."""
    role = operators.attributes(op).get("op_role", 0)
    return role in _FORWARD_ROLES and not _READER_OPS.fullmatch(op.type)


def _made_at(op: Any) -> str:
    """The innermost line outside Paddle in the stack that it stored with the op."""
    stack = str(operators.attributes(op).get("op_callstack", ""))
    frames = re.findall(r'File "([^"]+)", line (\d+)', stack)
    own = [f"{file}:{line}" for file, line in frames if not re.search(r"paddle\W+fluid\W", file)]
    return f" (made at {own[0]})" if own else ""
