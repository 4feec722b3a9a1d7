"""Learning rates as functions of a step counter, which all schedules of a program share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import ParamSpec

from feedline.program.exports import export
from feedline.program.graph import Role, Variable, default_main_program
from feedline.program.layers import activations as fn
from feedline.program.layers.layer import apply, state
from feedline.program.layers.math import cast, elementwise_max, elementwise_min
from feedline.program.layers.tensor import assign, autoincreased_step_counter, fill_constant
from feedline.program.ops.compare import Where

P = ParamSpec("P")


def _schedule(build: Callable[P, Variable]) -> Callable[P, Variable]:
    """Marks the ops that `build` adds, so that a test clone leaves them out."""

    @functools.wraps(build)
    def marked(*args: P.args, **kwargs: P.kwargs) -> Variable:
        with default_main_program().in_role(Role.SCHEDULE):
            return build(*args, **kwargs)

    return marked


@export("layers.learning_rate_scheduler", "_decay_step_counter")
def decay_step_counter(begin: int = 0) -> Variable:
    """The step as a float32, which is `begin` on the first run."""
    return cast(autoincreased_step_counter("@LR_DECAY_COUNTER@", begin), "float32")


def _constant(value: float) -> Variable:
    return fill_constant([1], "float32", value)


def _periods(decay_steps: float, staircase: bool) -> Variable:
    periods = decay_step_counter() / decay_steps
    return fn.floor(periods) if staircase else periods


@export("layers.learning_rate_scheduler")
@_schedule
def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate * decay_rate ** (step / decay_steps)"""
    return learning_rate * decay_rate ** _periods(decay_steps, staircase)


@export("layers.learning_rate_scheduler")
@_schedule
def natural_exp_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate * exp(-decay_rate * step / decay_steps)"""
    return learning_rate * fn.exp(-decay_rate * _periods(decay_steps, staircase))


@export("layers.learning_rate_scheduler")
@_schedule
def inverse_time_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate / (1 + decay_rate * step / decay_steps)"""
    return learning_rate / (1 + decay_rate * _periods(decay_steps, staircase))


@export("layers.learning_rate_scheduler")
@_schedule
def polynomial_decay(
    learning_rate: float,
    decay_steps: int,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> Variable:
    """Reaches `end_learning_rate` at `decay_steps` or, with `cycle`, at each multiple of it."""
    step = decay_step_counter()
    if cycle:
        done = step / (decay_steps * elementwise_max(fn.ceil(step / decay_steps), _constant(1)))
    else:
        done = elementwise_min(step, _constant(decay_steps)) / decay_steps
    return (learning_rate - end_learning_rate) * (1 - done) ** power + end_learning_rate


@export("layers.learning_rate_scheduler")
@_schedule
def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Variable:
    """learning_rate * (cos(epoch * pi / epochs) + 1) / 2"""
    epoch = _periods(step_each_epoch, staircase=True)
    return learning_rate * 0.5 * (fn.cos(epoch * math.pi / epochs) + 1)


@export("layers.learning_rate_scheduler")
@_schedule
def noam_decay(d_model: float, warmup_steps: int, learning_rate: float = 1.0) -> Variable:
    """Rises for `warmup_steps`, then falls with the root of the step."""
    step = decay_step_counter(1)
    peak = learning_rate / math.sqrt(d_model)
    return peak * elementwise_min(step**-0.5, step * warmup_steps**-1.5)


@export("layers.learning_rate_scheduler")
@_schedule
def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Variable:
    """`values[i]` for the first boundary that the step is under, and the last value after all."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(
            f"piecewise_decay needs one value more than boundaries, but got {len(values)} values "
            f"and {len(boundaries)} boundaries."
        )
    step, rate = decay_step_counter(), _constant(values[-1])
    for boundary, value in reversed(list(zip(boundaries, values, strict=False))):
        rate = apply(Where(), step < boundary, _constant(value), rate)
    return assign(rate, state("learning_rate", [1], "float32", 0))


@export("layers.learning_rate_scheduler")
@_schedule
def linear_lr_warmup(
    learning_rate: float | Variable, warmup_steps: int, start_lr: float, end_lr: float
) -> Variable:
    """From `start_lr` towards `end_lr` for `warmup_steps`, and `learning_rate` from then on."""
    later = learning_rate if isinstance(learning_rate, Variable) else _constant(learning_rate)
    step = decay_step_counter()
    warming = start_lr + (float(end_lr) - float(start_lr)) * (step / (warmup_steps or 1))
    rate = apply(Where(), step < warmup_steps, warming.astype(later.dtype), later)
    return assign(rate, state("learning_rate_warmup", [1], later.dtype, 0))
