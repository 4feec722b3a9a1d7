"""Gradient clipping, which comes before weight decay."""

import warnings
from collections.abc import Callable, Iterable, Sequence

from feedline.program.graph import Parameter, Program, Role, Variable, default_main_program
from feedline.program.layers import math
from feedline.program.layers.layer import Layer
from feedline.program.ops import activations, clipping, elementwise
from feedline.program.ops.fill import FillConstant
from feedline.program.ops.math import Scale, Sum

Gradients = list[tuple[Parameter, Variable]]
Filter = Callable[[Parameter], bool] | None


class GradientClipBase:
    def __init__(self, need_clip: Filter = None) -> None:
        if need_clip is not None and not callable(need_clip):
            raise TypeError(f"need_clip must be a function of a parameter, not {need_clip!r}.")
        self._need_clip = need_clip or (lambda param: True)

    def __call__(self, params_grads: Gradients) -> Gradients:
        """Return the pairs, with clipped gradients for the parameters that `need_clip` picks."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        chosen = {param.name: grad for param, grad in pairs if self._need_clip(param)}
        if not chosen:
            return pairs
        with default_main_program().in_role(Role.OPTIMIZE):
            clipped = dict(zip(chosen, self._clip(list(chosen.values())), strict=True))
        return [(param, clipped.get(param.name, grad)) for param, grad in pairs]

    def _clip(self, grads: list[Variable]) -> list[Variable]:
        raise NotImplementedError


class GradientClipByValue(GradientClipBase):
    """Cuts each element to [min, max]. By default `min` is `-max`."""

    def __init__(self, max: float, min: float | None = None, need_clip: Filter = None) -> None:
        super().__init__(need_clip)
        self.max, self.min = float(max), -float(max) if min is None else float(min)

    def _clip(self, grads: list[Variable]) -> list[Variable]:
        return [math.clip(grad, self.min, self.max) for grad in grads]


class GradientClipByNorm(GradientClipBase):
    """Scales each gradient whose L2 norm is over `clip_norm` down to it."""

    def __init__(self, clip_norm: float, need_clip: Filter = None) -> None:
        super().__init__(need_clip)
        self.clip_norm = float(clip_norm)

    def _clip(self, grads: list[Variable]) -> list[Variable]:
        return [math.clip_by_norm(grad, self.clip_norm) for grad in grads]


class GradientClipByGlobalNorm(GradientClipBase):
    """Scales all gradients by one factor, so that their joint L2 norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", need_clip: Filter = None
    ) -> None:
        super().__init__(need_clip)
        self.clip_norm, self.group_name = float(clip_norm), group_name

    def _clip(self, grads: list[Variable]) -> list[Variable]:
        add = Layer("global_norm").result
        squares = [add(clipping.SquaredNorm(), grad) for grad in grads]
        norm = add(activations.Sqrt(), add(Sum(), squares))
        limit = add(FillConstant.of([1], norm.dtype, self.clip_norm))
        factor = add(elementwise.Divide(), limit, add(elementwise.Maximum(), limit, norm))
        return [add(Scale(), grad, factor) for grad in grads]


def set_gradient_clip(
    clip: GradientClipBase,
    param_list: Iterable[Parameter | str] | None = None,
    program: Program | None = None,
) -> None:
    """Have a later `minimize` clip. An optimizer's own `grad_clip` takes precedence."""
    if not isinstance(clip, GradientClipBase):
        raise TypeError(f"Expected a clip such as fluid.clip.GradientClipByNorm, not {clip!r}.")
    block = (program or default_main_program()).global_block()
    if any(operator.role is Role.OPTIMIZE for operator in block.ops):
        warnings.warn("set_gradient_clip does not affect an earlier minimize().", stacklevel=2)
    for entry in block.all_parameters() if param_list is None else param_list:
        param = block.var(entry) if isinstance(entry, str) else entry
        if not isinstance(param, Parameter):
            raise TypeError(f"param_list takes parameters or their names, not {entry!r}.")
        param.gradient_clip_attr = clip


def append_gradient_clip_ops(param_grads: Sequence[tuple[Parameter, Variable]]) -> Gradients:
    """Apply what `set_gradient_clip` asked for, by Paddle 1.8's rule: to all, or to none."""
    pairs = list(param_grads)
    unset = [param.name for param, _ in pairs if param.gradient_clip_attr is None]
    if 0 < len(unset) < len(pairs):
        warnings.warn(
            f"No gradient is clipped, as in Paddle 1.8: set_gradient_clip left out {unset[0]!r}. "
            "To clip only some, give the optimizer a grad_clip that has need_clip.",
            stacklevel=2,
        )
    if unset or not pairs:
        return pairs
    clip: GradientClipBase = pairs[-1][0].gradient_clip_attr
    return clip(pairs)
