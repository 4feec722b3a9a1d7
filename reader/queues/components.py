"""The declared types, shapes and names of a queue's elements."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.loader.collate import stack

Element = tuple[NDArray[Any], ...]


class Components:
    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue: str) -> None:
        self._queue = queue
        self.dtypes = [_as_dtype(dtype) for dtype in _as_list(dtypes)]
        self.shapes = None if shapes is None else _as_shapes(shapes)
        self.names = None if names is None else _as_list(names)
        for what, given in (("shapes", self.shapes), ("names", self.names)):
            if given is not None and len(given) != len(self.dtypes):
                raise ValueError(
                    f"{queue} has {len(self.dtypes)} dtypes but {len(given)} {what}. "
                    "Give one of each for every component."
                )

    def element(self, values: Any) -> Element:
        """Checked copies of one element's components."""
        return tuple(self._convert(at, value, 0) for at, value in enumerate(self._split(values)))

    def elements(self, values: Any) -> list[Element]:
        """The same, for components whose first axis runs over elements."""
        columns = [self._convert(at, value, 1) for at, value in enumerate(self._split(values))]
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1:
            raise ValueError(f"{self._queue} got components of unequal lengths {lengths}.")
        return [tuple(column[row, ...] for column in columns) for row in range(lengths[0])]

    def single(self, element: Element) -> Any:
        return self._join([array if array.ndim else array[()] for array in element])

    def batch(self, elements: list[Element]) -> Any:
        if not elements:
            shapes = self.shapes or [()] * len(self.dtypes)
            pairs = zip(shapes, self.dtypes, strict=True)
            return self._join([np.empty((0, *(n or 0 for n in s)), dtype) for s, dtype in pairs])
        return self._join([_stack(column) for column in zip(*elements, strict=True)])

    def _split(self, values: Any) -> Sequence[Any]:
        if self.names is not None:
            if not isinstance(values, Mapping) or set(values) != set(self.names):
                raise ValueError(f"{self._queue} takes a dict with the keys {self.names}.")
            return [values[name] for name in self.names]
        if isinstance(values, Mapping):
            raise ValueError(f"{self._queue} takes a dict only if it is built with `names`.")
        parts = _as_list(values)
        if len(parts) != len(self.dtypes):
            raise ValueError(
                f"{self._queue} has {len(self.dtypes)} component(s), but got a list of "
                f"{len(parts)}. A list holds one entry per component: pass a vector as an array."
            )
        return parts

    def _join(self, parts: list[Any]) -> Any:
        if self.names is not None:
            return dict(zip(self.names, parts, strict=True))
        return parts[0] if len(parts) == 1 else parts

    def _convert(self, at: int, value: Any, leading_axes: int) -> NDArray[Any]:
        where = f"Component {self.names[at] if self.names else at!r} of {self._queue}"
        array = _cast(value, self.dtypes[at], where)
        if array.ndim < leading_axes:
            raise ValueError(f"{where} needs a first axis for enqueue_many, but got a scalar.")
        if self.shapes is not None:
            found, wanted = array.shape[leading_axes:], self.shapes[at]
            sizes = zip(wanted, found, strict=False)
            if len(found) != len(wanted) or any(size not in (None, n) for size, n in sizes):
                raise ValueError(f"{where} has the shape {wanted}, but got {found}.")
        return array


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _as_dtype(declared: Any) -> np.dtype[Any]:
    """Text is held as objects, because NumPy's fixed-width strings lose trailing NULs."""
    declared = getattr(declared, "as_numpy_dtype", declared)  # TensorFlow's own dtypes
    dtype = np.dtype(object if isinstance(declared, str) and declared == "string" else declared)
    return np.dtype(object) if dtype.kind in "SU" else dtype


def _as_shapes(shapes: Any) -> list[tuple[int | None, ...]]:
    if all(size is None or isinstance(size, int | np.integer) for size in shapes):
        shapes = [shapes]  # the shape of the only component
    return [tuple(shape) for shape in shapes]


def _cast(value: Any, dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    if dtype.hasobject:
        return np.array(value, dtype)
    array = np.asarray(value)
    integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if array.size and not integers and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"{where} is {dtype}, but got {array.dtype}. Convert the value first.")
    copy = array.astype(dtype)
    if integers and array.dtype != dtype and (copy != array).any():
        raise ValueError(f"{where} is {dtype}, which cannot hold {array[copy != array][0]}.")
    return copy


def _stack(column: Sequence[NDArray[Any]]) -> NDArray[Any]:
    # Left to infer a shape, NumPy would nest arrays of objects and not stack them.
    return np.stack(column) if column[0].dtype.hasobject else stack(column)
