"""`fluid.contrib.mixed_precision`: scripts that ask for it train in float32, and are told so."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from feedline.program import unique_name
from feedline.program.graph import Operator, Variable
from feedline.program.layers.layer import state
from feedline.program.training.clipping import Gradients
from feedline.program.training.optimizers import Optimizer
from feedline.unsupported import unsupported_names

__all__ = ["AutoMixedPrecisionLists", "decorate"]


@dataclass
class AutoMixedPrecisionLists:
    """Paddle's choice of the ops to run in float16."""

    custom_white_list: Collection[str] | None = None
    custom_black_list: Collection[str] | None = None
    custom_black_varnames: Collection[str] | None = None


class OptimizerWithMixedPrecision:
    """The optimizer itself, with a scale that scripts can fetch and that stays as it was given."""

    def __init__(self, optimizer: Optimizer, scale: float) -> None:
        self._optimizer = optimizer
        self._scale = state(unique_name.generate("loss_scaling"), [1], "float32", scale)
        self._scaled_loss: Variable | None = None

    def get_loss_scaling(self) -> Variable:
        return self._scale

    def get_scaled_loss(self) -> Variable | None:
        return self._scaled_loss

    def backward(self, loss: Variable, *args: Any, **kwargs: Any) -> Gradients:
        self._scaled_loss = loss * self._scale
        return self._optimizer.backward(loss, *args, **kwargs)

    def apply_gradients(self, scaled_params_grads: Gradients) -> list[Operator]:
        return self._optimizer.apply_gradients(scaled_params_grads)

    def minimize(
        self, loss: Variable, *args: Any, **kwargs: Any
    ) -> tuple[list[Operator], Gradients]:
        self._scaled_loss = loss * self._scale
        return self._optimizer.minimize(loss, *args, **kwargs)


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
) -> OptimizerWithMixedPrecision:
    """Nothing is cast to float16, so no gradient needs scaling, and the options change nothing."""
    warnings.warn(
        "feedline has no mixed precision: this trains in float32, and skips no step for overflow.",
        stacklevel=2,
    )
    return OptimizerWithMixedPrecision(optimizer, init_loss_scaling)


__getattr__ = unsupported_names(__name__)
