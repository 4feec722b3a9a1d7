"""Averages of the parameters over training, to evaluate or to go on with."""

import contextlib
from collections.abc import Iterator
from typing import Any

from feedline.program import unique_name
from feedline.program.exports import export
from feedline.program.graph import (
    Operator,
    Parameter,
    Program,
    Role,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)
from feedline.program.layers.layer import Layer, state
from feedline.program.layers.math import cast, elementwise_min, sums
from feedline.program.layers.tensor import (
    assign,
    fill_constant,
    increment,
)
from feedline.program.ops.averages import AverageAccumulates
from feedline.program.training.clipping import Gradients
from feedline.program.training.optimizers import Optimizer


def _here(var: Variable) -> Variable:
    """The same persistable variable, in the program that is being built."""
    return default_main_program().global_block().adopt(var)


def _averaged_parameters() -> list[Parameter]:
    parameters = default_main_program().all_parameters()
    return [param for param in parameters if param.do_model_average is not False]


class Average:
    """Puts averages in the parameters' place for a while. Subclasses give `_average`."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self.apply_program, self.restore_program = Program(), Program()
        for param in parameters:
            name = unique_name.generate(f"{param.name}.trained")
            with program_guard(self.apply_program):
                block = self.apply_program.global_block()
                trained = block.create_var(name, param.shape, param.dtype, persistable=True)
                assign(_here(param), trained)
                assign(self._average(param), _here(param))
            with program_guard(self.restore_program):
                assign(_here(trained), _here(param))

    def _average(self, param: Parameter) -> Variable:
        raise NotImplementedError

    @contextlib.contextmanager
    def apply(self, executor: Any, need_restore: bool = True) -> Iterator[None]:
        """Inside this block the parameters are their averages."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any) -> None:
        """Give the parameters the values that they had at the last `apply`."""
        executor.run(self.restore_program)


@export("optimizer")
class ModelAverage(Average):
    """The mean over a window that grows with training, by `average_window_rate` for each step.

    Make it after `minimize`.
    """

    def __init__(
        self,
        average_window_rate: float,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        regularization: Any = None,  # unused, in Paddle too
        name: str | None = None,
    ) -> None:
        op = AverageAccumulates(
            average_window=float(average_window_rate),
            min_average_window=min_average_window,
            max_average_window=max_average_window,
        )
        self._state: dict[str, list[Variable]] = {}
        for param in (parameters := _averaged_parameters()):
            kept = self._state[param.name] = []
            for kind in (slot.name.removeprefix("in_") for slot in op.inputs[1:]):
                key = unique_name.generate("_".join(filter(None, [param.name, name, kind])))
                is_sum = kind.startswith("sum")
                shape, dtype = param.shape if is_sum else [1], param.dtype if is_sum else "int64"
                kept.append(state(key, shape, dtype, 0, belong_to_optimizer=True))
            with default_main_program().in_role(Role.OPTIMIZE):
                Layer("average_accumulate").apply(op, param, *kept, out=tuple(kept))
        super().__init__(parameters)

    def _average(self, param: Parameter) -> Variable:
        kept = [_here(var) for var in self._state[param.name]]
        return sums(kept[:3]) / cast(sums(kept[3:5]), param.dtype)


@export("optimizer")
class ExponentialMovingAverage(Average):
    """With `thres_steps`, a step count, the decay is at most (1 + steps) / (10 + steps).

    Call `update` after `minimize`. As in Paddle, `apply` stores its correction of the bias.
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None
    ) -> None:
        self._decay = state("scheduled_ema_decay_rate", [1], "float32", decay)
        if thres_steps is not None:
            with default_main_program().in_role(Role.SCHEDULE):
                steps, most = cast(thres_steps, "float32"), fill_constant([1], "float32", decay)
                assign(elementwise_min((steps + 1) / (steps + 10), most), self._decay)
        self._parameters = _averaged_parameters()
        self._averages = {
            p.name: state(unique_name.generate(f"{name or ''}{p.name}_ema"), p.shape, p.dtype, 0)
            for p in self._parameters
        }
        with program_guard(Program()):
            self._steps = state("@EMA_STEP_COUNTER@", [1], "int64", 0)
        super().__init__(self._parameters)

    def _average(self, param: Parameter) -> Variable:
        average, steps = _here(self._averages[param.name]), cast(_here(self._steps), "float32")
        weight = 1 - _here(self._decay) ** steps + cast(steps == 0, "float32")
        return assign(average / weight, average)

    def update(self) -> None:
        """Have every run of the main program move the averages."""
        with default_main_program().in_role(Role.OPTIMIZE):
            increment(_here(self._steps))
            for param in self._parameters:
                average = self._averages[param.name]
                assign(average * self._decay + param * (1 - self._decay), average)


@export("optimizer")
class LookaheadOptimizer:
    """Every `k` steps, goes back to `alpha` of the way that the inner optimizer has come."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        if not 0 <= alpha <= 1 or k < 1:
            raise ValueError(f"Lookahead needs alpha from 0 to 1 and k above 0, not {alpha}, {k}.")
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def minimize(
        self, loss: Variable, startup_program: Program | None = None
    ) -> tuple[list[Operator], Gradients]:
        result = self.inner_optimizer.minimize(loss, startup_program)
        main, startup = loss.block.program, startup_program or default_startup_program()
        with program_guard(main, startup), main.in_role(Role.OPTIMIZE):
            period = state("lookahead_k", [1], "int32", self.k)
            share = state("lookahead_alpha", [1], "float32", self.alpha)
            due = increment(state("lookahead_step", [1], "int32", 0)) % period == 0
            for fast in main.all_parameters():
                slow = state(f"{fast.name}@SLOW", fast.shape, fast.dtype, 0)
                with program_guard(startup):
                    assign(_here(fast), _here(slow))
                assign(slow + (fast - slow) * share * due, slow)
                assign(fast + (slow - fast) * due, fast)
        return result
