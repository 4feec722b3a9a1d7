"""The arrays that `Executor.run` returns."""

from typing import Any, SupportsIndex

import numpy as np


class Fetched(np.ndarray[Any, Any]):
    """An ndarray on which `float(loss)` and `"%f" % loss` still work for the shape [1].

    Fluid scripts rely on that, and NumPy 2.4 refuses it. In all else it passes for a plain array.
    """

    def __float__(self) -> float:
        return float(self._only_item())

    def __int__(self) -> int:
        return int(self._only_item())

    def __format__(self, spec: str) -> str:
        return format(self._only_item(), spec) if spec else str(self)

    def _only_item(self) -> Any:
        if self.size != 1:
            raise TypeError(f"An array of shape {list(self.shape)} is not a single number.")
        return self.item()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(Fetched)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)  # so that it loads without feedline
