"""The state that users save: a pass's seeds and position, as plain JSON data."""

import json
import reprlib
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.run import PassCounts, Position, Seed, Seeds
from feedline.reader.pipeline.snapshots import Snapshot
from feedline.reader.pipeline.stage import Stage

VERSION = 1
MAX_DEPTH = 256
MAX_VALUES = 1 << 18
MAX_CHARACTERS = 1 << 26

_KEYS = {"version", "pipeline", "seeds", "position"}  # early states have no "checksum"


def next_seeds(root: Stage, nested: bool = True) -> Seeds:
    owners, taken = filter(None, (each.randomness for each in root.walk(nested))), root.all_passes()
    return {owner: owner.next_pass(taken[owner]) for owner in owners}


def save(signature: str, seeds: list[Any], position: Position) -> dict[str, Any]:
    numbers, position = _Copier(_too_large).copy([seeds, position])
    state = {"version": VERSION, "pipeline": signature, "seeds": numbers, "position": position}
    return {**state, "checksum": _checksum(numbers, position)}


def load(state: Any, root: Stage, current: Seeds) -> tuple[Seeds, PassCounts, Position]:
    """A state of `root`, with the nested passes that it has read. Else raises ValueError."""
    _check_origin(state, root.signature())
    numbers, position = _Copier(positions.damaged).copy([state["seeds"], state["position"]])
    seeds, read = _seeds(numbers, root, current)
    root.validate(position)
    if "checksum" in state and not _equal(state["checksum"], _checksum(numbers, position)):
        raise positions.damaged("its seeds and position do not match its checksum")
    return seeds, read, position


def _check_origin(state: Any, signature: str) -> None:
    if isinstance(state, Mapping) and not _equal(state.get("version", VERSION), VERSION):
        raise ValueError(
            f"This state has version {reprlib.repr(state['version'])}, and this release of "
            f"feedline reads version {VERSION}. Resume with the release that saved it."
        )
    complete = isinstance(state, Mapping) and state.keys() - {"checksum"} == _KEYS
    if not complete or not isinstance(state["pipeline"], str):
        raise ValueError(
            f"Expected what a pipeline's get_state() returns, not {reprlib.repr(state)}."
        )
    check_signature(state["pipeline"], signature)


def check_signature(saved: str, signature: str) -> None:
    if saved != signature:
        raise ValueError(
            "This state is from a different pipeline.\n"
            f"  Saved from: {saved:.2000}\n"
            f"  Loaded in:  {signature}\n"
            "  Fix: build it the same way. After shard(), sizes are totals over all shards."
        )


def _seeds(numbers: Any, root: Stage, current: Seeds) -> tuple[Seeds, PassCounts]:
    # Early states leave out the seeds of a pipeline inside from_generator().
    outer = next_seeds(root, nested=False)
    owners = outer if len(positions.fields(numbers)) == len(outer) else current
    seeds, read = dict(current), PassCounts()
    for owner, pair in zip(owners, positions.fields(numbers, len(owners)), strict=True):
        counts_passes = owner in root.nested_passes and len(positions.fields(pair)) == 3
        value, pass_number, *passes = positions.fields(pair, 2 + counts_passes)
        fits = type(value) is int and (
            value == owner.seed if owner.seeded else 0 <= value < 1 << 64
        )
        positions.expect(fits, f"the seed {owner.seed}" if owner.seeded else "a seed", value)
        seeds[owner] = Seed(value, positions.number(pass_number))
        read[owner] = sum(map(positions.number, passes))
    return seeds, read


def _too_large(reason: str) -> ValueError:
    return ValueError(
        f"This pipeline's state cannot be saved: {reason}.\n"
        "  Fix: hold fewer elements in groups, or less in a stage's own state."
    )


def _equal(value: Any, expected: int) -> bool:
    return isinstance(value, int | np.integer) and value == expected


def _checksum(*plain: Any) -> int:
    return zlib.crc32(json.dumps(plain).encode())


class _Copier:
    """Copies to lists, integers and strings, and stops at the limits however the input nests."""

    def __init__(self, error: Callable[[str], ValueError]) -> None:
        self._error = error
        self._values, self._characters = MAX_VALUES, MAX_CHARACTERS

    def copy(self, value: Any, depth: int = 0) -> Any:
        if value is None or type(value) is bool:
            return value
        if isinstance(value, int | np.integer):
            if int(value).bit_length() > 64:
                raise self._error("it has a number of over 64 bits")
            return int(value)
        if isinstance(value, tuple | list):
            self._values -= len(value)
            if self._values < 0 or depth > MAX_DEPTH:
                raise self._error(f"it has over {MAX_VALUES} values or {MAX_DEPTH} levels")
            return [self.copy(part, depth + 1) for part in value]
        text = value.as_text() if isinstance(value, Snapshot) else value
        positions.expect(isinstance(text, str), "lists, whole numbers and strings", value)
        self._characters -= len(text)
        if self._characters < 0:
            raise self._error(f"it has over {MAX_CHARACTERS} characters")
        return str(text)
