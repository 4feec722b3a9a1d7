"""`fluid.average`."""

from typing import Any

from feedline.unsupported import unsupported_names

__all__ = ["WeightedAverage"]


class WeightedAverage:
    """Of numbers or fetched arrays, on the host."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.numerator: Any = None
        self.denominator: Any = None

    def add(self, value: Any, weight: Any) -> None:
        first = self.numerator is None
        self.numerator = value * weight if first else self.numerator + value * weight
        self.denominator = weight if first else self.denominator + weight

    def eval(self) -> Any:
        if self.numerator is None:
            raise ValueError("There is nothing to average yet. Call add() first.")
        return self.numerator / self.denominator


__getattr__ = unsupported_names(__name__)
