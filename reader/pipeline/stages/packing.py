"""pack: documents of any length, joined and cut into rows of one length."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline.reader.exact import check_arrays_kept
from feedline.reader.pipeline import elements, positions
from feedline.reader.pipeline.elements import Array
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stacking import padded, per_component
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.backlog import Backlog, Tag
from feedline.reader.pipeline.stages.mapping import traced

MARKS = ("segment_ids", "positions")


class _Document(NamedTuple):
    keys: Any  # of a dict; the length of a tuple; None for tokens alone
    columns: list[Array]


class Pack(Stage):
    """Its position is a Backlog's, and how many tokens of the oldest document in it are out."""

    follows_data = varies_length = True

    def __init__(
        self,
        parent: Stage,
        length: int,
        separator: Any,
        mark_boundaries: bool,
        padding_values: Any,
        drop_remainder: bool,
    ) -> None:
        label = f"pack({length}{'' if separator is None else ', separated'})"
        super().__init__(label, parent, size=ENDLESS if parent.size == ENDLESS else None)
        self._length, self._separator, self._marks = length, separator, mark_boundaries
        self._padding_values, self._whole_only = padding_values, drop_remainder

    def read(self, run: Run, start: Position) -> Items:
        held, done = start or (None, 0)
        backlog = Backlog(self.parent, run, held)
        pieces: list[list[Array]] = []
        tags: list[Tag] = []  # of the documents that end in this row
        first: _Document | None = None
        room, resumed_at = self._length, done
        for tag, element in backlog:
            if type(element) is not Failed:
                try:
                    document = self._document(element, first)
                except (ValueError, TypeError) as error:
                    backlog.release([tag])
                    element = Failed(elements.annotated(error, self.title, element))
            if type(element) is Failed:
                yield traced(element, self.parent, run, backlog.after), (backlog.position(), done)
                continue
            columns, size = document.columns, len(document.columns[0])
            at, resumed_at = resumed_at, 0
            positions.expect(not at or at < size, f"a place within {size} tokens", at)
            if not size:
                backlog.release([tag])
                continue
            first = first or document
            while size - at >= room:
                pieces.append([column[at : at + room] for column in columns])
                at += room
                backlog.release([*tags, tag] if at == size else tags)
                done = at % size
                yield self._row(first.keys, pieces), (backlog.position(), done)
                pieces, tags, room = [], [], self._length
            if at < size:
                pieces.append([column[at:] for column in columns] if at else columns)
                tags.append(tag)
                room -= size - at
        if first and pieces and not self._whole_only:
            backlog.release(tags)
            yield self._row(first.keys, pieces), (backlog.position(), 0)

    def check(self, position: Position) -> None:
        held, done = positions.fields(position, 2)
        Backlog.check(self.parent, held)
        positions.number(done, most=None if held[1] else 0)

    def _document(self, element: Any, first: _Document | None) -> _Document:
        keys: Any = None
        parts = [element]
        if isinstance(element, Mapping):
            keys = tuple(element)
            keys = first.keys if first and set(keys) == set(_names(first.keys)) else keys
            parts = [element[key] for key in keys]
        elif isinstance(element, tuple):
            keys, parts = len(element), list(element)
        if first and keys != first.keys:
            raise ValueError("pack() needs documents that all have the same components.")
        columns = list(map(_tokens, parts))
        if len(columns) != 1 and len(set(map(len, columns))) != 1:
            raise ValueError("pack() needs components of one length, such as tokens and a mask.")
        if self._marks and type(keys) is tuple and any(name in keys for name in MARKS):
            raise ValueError(f"pack() would overwrite {' and '.join(MARKS)}. Rename them.")
        if self._separator is not None and len(columns[0]):
            columns = list(map(_ended, columns, _each(self._separator, keys, "separator")))
        return _Document(keys, columns)

    def _row(self, keys: Any, pieces: list[list[Array]]) -> Any:
        columns = list(map(np.concatenate, zip(*pieces, strict=True)))
        for number, column in enumerate(columns):
            check_arrays_kept((piece[number] for piece in pieces), column.dtype)
        values = [0, 0] * self._marks
        if self._marks:
            lengths = np.array([len(piece[0]) for piece in pieces], np.int32)
            starts = (lengths.cumsum(dtype=np.int32) - lengths).repeat(lengths)
            segments = np.arange(1, len(pieces) + 1, dtype=np.int32).repeat(lengths)
            columns += [segments, np.arange(len(starts), dtype=np.int32) - starts]
        if len(columns[0]) < self._length and self._padding_values is not None:
            values = [*_each(self._padding_values, keys, "padding_values"), *values]
            columns = [
                padded([column], [self._length, *column.shape[1:]], value)[0]
                for column, value in zip(columns, values, strict=True)
            ]
        if type(keys) is int:
            return tuple(columns)
        if keys is None and not self._marks:
            return columns[0]
        return dict(zip((*(keys or ["tokens"]), *MARKS), columns, strict=False))


def _names(keys: Any) -> Any:
    return range(keys) if type(keys) is int else keys or ()


def _each(setting: Any, keys: Any, name: str) -> list[Any]:
    """One value for all components, or one each."""
    if keys is None:
        return [setting]
    values = per_component(setting, dict.fromkeys(_names(keys)), name)
    return [values[key] for key in _names(keys)]


def _tokens(values: Any) -> Array:
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.asarray(values)
    if not array.ndim or array.dtype.kind not in "biuf":
        raise TypeError(
            "pack() needs sequences of numbers. Tokenise text first, and keep only the components "
            "that have a value for each token."
        )
    return array


def _ended(tokens: Array, separator: Any) -> Array:
    ended = np.empty((len(tokens) + 1, *tokens.shape[1:]), tokens.dtype)
    ended[:-1] = tokens
    with np.errstate(all="ignore"):
        ended[-1] = cast = np.asarray(separator).astype(tokens.dtype)
    if tokens.dtype.kind != "f" and cast != separator:
        raise ValueError(f"The separator {separator!r} does not fit in {tokens.dtype}.")
    return ended
