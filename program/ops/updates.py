"""Optimizers' rules. Each updates a parameter and its state in place."""

from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, agree
from feedline.program.ops.math import same_dtype
from feedline.program.ops.sparse import SparseRows, add_rows, row_blocks


class Update(Op):
    """Takes a parameter, its gradient, the rate and the state. Subclasses give `update`."""

    takes_sparse: ClassVar[bool] = True

    @property
    def skips_unused_rows(self) -> bool:
        """Whether a row without a gradient, and its state, stay as they are."""
        return False

    def infer(self, param: Spec, grad: Spec, rate: Spec, *state: Spec) -> Any:
        same_dtype(param, grad)
        if not agree(param.shape, grad.shape):
            raise ValueError(f"gradient {list(grad.shape)} does not fit {list(param.shape)}")
        if not agree(rate.shape, (1,)):
            raise ValueError(f"the learning rate must have shape [1], not {list(rate.shape)}")
        return (param, *state) if state else param

    def compute(self, ctx: Context, param: Array, grad: Any, rate: Array, *state: Array) -> Any:
        self.update_tables(ctx, grad, rate, param, *state)
        return (param, *state) if state else param

    def update_tables(self, ctx: Context, grad: Any, rate: Array, *tables: Array) -> None:
        xp, rate = ctx.xp, rate.astype(tables[0].dtype, copy=False)
        if isinstance(grad, SparseRows) and self.skips_unused_rows:
            rows, totals = grad.totals(xp)
            used = [table.take(rows, 0) for table in tables]
            self.update(xp, totals, rate, *used)
            for table, updated in zip(tables, used, strict=True):
                table[rows] = updated  # a repeated row is written with the same values
            return
        grad = grad.dense(xp) if isinstance(grad, SparseRows) else grad
        for part in row_blocks(xp, grad):
            self.update(xp, grad[part], rate, *(table[part] for table in tables))

    def update(self, xp: Any, grad: Array, rate: Array, *tables: Any, **_: Any) -> None:
        raise NotImplementedError


def _blend(average: Array, value: Array, decay: float) -> None:
    decay = float(np.float32(decay))  # Paddle's attributes are float32, which shows in 1 - decay
    average *= decay
    average += value * (1 - decay)


class SGD(Update, type="sgd", inputs="Param Grad LearningRate", outputs="ParamOut"):
    @property
    def skips_unused_rows(self) -> bool:
        return True

    def update_tables(self, ctx: Context, grad: Any, rate: Array, *tables: Array) -> None:
        if isinstance(grad, SparseRows):  # the rule is linear, so repeated rows need no merging
            steps = grad.values * -rate.astype(tables[0].dtype, copy=False)
            add_rows(ctx.xp, tables[0], grad.rows, steps)
        else:
            super().update_tables(ctx, grad, rate, *tables)

    def update(self, xp: Any, grad: Array, rate: Array, param: Array) -> None:
        param -= grad * rate


class Momentum(
    Update,
    type="momentum",
    inputs="Param Grad LearningRate Velocity",
    outputs="ParamOut VelocityOut",
):
    mu: float = 0.9
    use_nesterov: bool = False

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, velocity: Array) -> None:
        velocity *= self.mu
        velocity += grad
        param -= (velocity * self.mu + grad if self.use_nesterov else velocity) * rate


class Adagrad(
    Update, type="adagrad", inputs="Param Grad LearningRate Moment", outputs="ParamOut MomentOut"
):
    epsilon: float = 1e-6

    @property
    def skips_unused_rows(self) -> bool:
        return True

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, moment: Array) -> None:
        moment += grad * grad
        param -= grad / (xp.sqrt(moment) + self.epsilon) * rate


class RMSProp(
    Update,
    type="rmsprop",
    inputs="Param Grad LearningRate Moment MeanSquare MeanGrad",
    outputs="ParamOut MomentOut MeanSquareOut MeanGradOut",
):
    epsilon: float = 1e-6
    decay: float = 0.95
    momentum: float = 0.0
    centered: bool = False

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        moment, variance, mean = state
        _blend(variance, grad * grad, self.decay)
        if self.centered:
            _blend(mean, grad, self.decay)
            variance = variance - mean * mean
        moment *= self.momentum
        moment += grad / xp.sqrt(variance + self.epsilon) * rate
        param -= moment


class Adam(
    Update,
    type="adam",
    inputs="Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow",
    outputs="ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut",
):
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    lazy_mode: bool = False
    is_sparse: bool = False  # whether Paddle would run its kernel for sparse gradients

    @property
    def skips_unused_rows(self) -> bool:
        return self.lazy_mode and self.is_sparse

    def compute(self, ctx: Context, param: Array, grad: Any, rate: Array, *state: Array) -> Any:
        mean, square, power1, power2 = state
        # That kernel corrects the bias as for the next step.
        first, second = (power1 * self.beta1, power2 * self.beta2) if self.is_sparse else state[2:]
        corrected = rate * ctx.xp.sqrt(1 - second) / (1 - first)
        self.update_tables(ctx, grad, corrected, param, mean, square)
        power1 *= self.beta1
        power2 *= self.beta2
        return (param, *state)

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        mean, square = state
        _blend(mean, grad, self.beta1)
        _blend(square, grad * grad, self.beta2)
        param -= mean / (xp.sqrt(square) + self.epsilon) * rate


class Adadelta(
    Update,
    type="adadelta",
    inputs="Param Grad LearningRate AvgSquaredGrad AvgSquaredUpdate",
    outputs="ParamOut AvgSquaredGradOut AvgSquaredUpdateOut",
):
    rho: float = 0.95
    epsilon: float = 1e-6

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        gradients, steps = state
        _blend(gradients, grad * grad, self.rho)
        scaled = grad / xp.sqrt(gradients + self.epsilon)
        _blend(steps, scaled * scaled * (steps + self.epsilon), self.rho)
        param -= scaled * xp.sqrt(steps + self.epsilon)  # with the new average, as in Paddle


class DecayedAdagrad(
    Update,
    type="decayed_adagrad",
    inputs="Param Grad LearningRate Moment",
    outputs="ParamOut MomentOut",
):
    decay: float = 0.95
    epsilon: float = 1e-6

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, moment: Array) -> None:
        _blend(moment, grad * grad, self.decay)
        param -= grad / (xp.sqrt(moment) + self.epsilon) * rate


class Adamax(
    Update,
    type="adamax",
    inputs="Param Grad LearningRate Moment InfNorm Beta1Pow",
    outputs="ParamOut MomentOut InfNormOut Beta1PowOut",
):
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def compute(self, ctx: Context, param: Array, grad: Any, rate: Array, *state: Array) -> Any:
        mean, peak, power = state
        self.update_tables(ctx, grad, rate / (1 - power), param, mean, peak)
        power *= self.beta1
        return (param, *state)

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        mean, peak = state
        _blend(mean, grad, self.beta1)
        peak[...] = xp.maximum(xp.abs(grad), peak * self.beta2 + self.epsilon)
        param -= mean / peak * rate


class Ftrl(
    Update,
    type="ftrl",
    inputs="Param Grad LearningRate SquaredAccumulator LinearAccumulator",
    outputs="ParamOut SquaredAccumOut LinearAccumOut",
):
    l1: float = 0.0
    l2: float = 0.0
    lr_power: float = -0.5

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        squares, linear = state
        before = squares**-self.lr_power
        squares += grad * grad
        after = squares**-self.lr_power
        linear += grad - (after - before) / rate * param
        shrunk = (xp.sign(linear) * self.l1 - linear) / (after / rate + 2 * self.l2)
        param[...] = xp.where(xp.abs(linear) > self.l1, shrunk, 0)


class Layerwise(Update):
    """Scales its step by norms of the whole parameter, so it cannot go by rows."""

    takes_sparse: ClassVar[bool] = False

    def update_tables(self, ctx: Context, grad: Any, rate: Array, *tables: Array) -> None:
        self.update(ctx.xp, grad, rate.astype(grad.dtype, copy=False), *tables)


def _norm(xp: Any, array: Array) -> Array:
    return xp.sqrt((array * array).sum(keepdims=True))


class LarsMomentum(
    Layerwise,
    type="lars_momentum",
    inputs="Param Grad LearningRate Velocity",
    outputs="ParamOut VelocityOut",
):
    mu: float = 0.9
    lars_coeff: float = 0.001
    lars_weight_decay: float = 0.0005

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, velocity: Array) -> None:
        size, slope = _norm(xp, param), _norm(xp, grad)
        trust = size * self.lars_coeff / (slope + size * self.lars_weight_decay)
        rate = rate * xp.where((size > 0) & (slope > 0), trust, 1)
        velocity *= self.mu
        velocity += (grad + param * self.lars_weight_decay) * rate
        param -= velocity


class Lamb(
    Layerwise,
    type="lamb",
    inputs="Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow",
    outputs="ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut",
):
    """Paddle 1.8 keeps Adam's powers for it, but corrects no bias."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    weight_decay: float = 0.01

    def update(self, xp: Any, grad: Array, rate: Array, param: Array, *state: Array) -> None:
        mean, square = state[:2]
        _blend(mean, grad, self.beta1)
        _blend(square, grad * grad, self.beta2)
        step = mean / (xp.sqrt(square) + self.epsilon) + param * self.weight_decay
        size, length = _norm(xp, param), _norm(xp, step)
        param -= step * (rate * xp.where((size > 0) & (length > 0), size / length, 1))
