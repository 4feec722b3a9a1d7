"""The less common optimizers."""

import warnings
from collections.abc import Callable, Sequence

from feedline.program.backward import Named
from feedline.program.exports import export
from feedline.program.graph import Parameter, Variable
from feedline.program.ops import updates
from feedline.program.training.clipping import GradientClipBase
from feedline.program.training.optimizers import Adam, Momentum, Optimizer, Rate
from feedline.program.training.regularizers import Regularizer


@export("optimizer", "Adadelta", "AdadeltaOptimizer")
class Adadelta(Optimizer):
    """As in Paddle, the learning rate has no effect."""

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = float(epsilon), float(rho)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.Adadelta(rho=self._rho, epsilon=self._epsilon)

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, f"_avg_squared_{kind}") for kind in ("grad", "update")]


@export("optimizer", "DecayedAdagrad", "DecayedAdagradOptimizer")
class DecayedAdagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        decay: float = 0.95,
        epsilon: float = 1e-6,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._decay, self._epsilon = float(decay), float(epsilon)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.DecayedAdagrad(decay=self._decay, epsilon=self._epsilon)

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, "moment")]


@export("optimizer", "Adamax", "AdamaxOptimizer")
class Adamax(Optimizer):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = float(beta1), float(beta2), float(epsilon)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.Adamax(beta1=self._beta1, beta2=self._beta2, epsilon=self._epsilon)

    def _state(self, param: Parameter) -> list[Variable]:
        return [
            self._accumulator(param, "moment"),
            self._accumulator(param, "inf_norm"),
            self._accumulator(param, "beta1_pow_acc", self._beta1, scalar=True),
        ]


@export("optimizer", "Ftrl", "FtrlOptimizer")
class Ftrl(Optimizer):
    """As in Paddle 1.8, `l1` sets both penalties and `l2` has no effect."""

    def __init__(
        self,
        learning_rate: Rate,
        l1: float = 0.0,
        l2: float = 0.0,
        lr_power: float = -0.5,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._l1, self._lr_power = float(l1), float(lr_power)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.Ftrl(l1=self._l1, l2=self._l1, lr_power=self._lr_power)

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, kind) for kind in ("squared", "linear")]


@export("optimizer", "LarsMomentum", "LarsMomentumOptimizer")
class LarsMomentum(Momentum):
    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        common = regularization, grad_clip, name
        super().__init__(learning_rate, momentum, parameter_list, False, *common)
        self._coefficient, self._decay = float(lars_coeff), float(lars_weight_decay)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.LarsMomentum(
            mu=self._momentum, lars_coeff=self._coefficient, lars_weight_decay=self._decay
        )


@export("optimizer", "Lamb", "LambOptimizer")
class Lamb(Adam):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Parameter], bool] | None = None,
        name: str | None = None,
    ) -> None:
        common = parameter_list, regularization, grad_clip, name
        super().__init__(learning_rate, beta1, beta2, epsilon, *common)
        self._decay, self._is_excluded = float(lamb_weight_decay), exclude_from_weight_decay_fn

    def _rule(self, param: Parameter) -> updates.Update:
        decay = 0.0 if self._is_excluded and self._is_excluded(param) else self._decay
        return updates.Lamb(
            beta1=self._beta1, beta2=self._beta2, epsilon=self._epsilon, weight_decay=decay
        )


@export("optimizer")
class DGCMomentumOptimizer(Momentum):
    """Momentum. Paddle's sends only the largest gradients between hosts; feedline sends all."""

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        rampup_begin_step: int,
        rampup_step: int = 1,
        sparsity: Sequence[float] = (0.999,),
        parameter_list: Named | None = None,
        use_nesterov: bool = False,
        num_trainers: int | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        common = regularization, grad_clip, name
        super().__init__(learning_rate, momentum, parameter_list, use_nesterov, *common)
        warnings.warn(
            "DGCMomentumOptimizer does not compress gradients in feedline: it trains as Momentum.",
            stacklevel=2,
        )

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, "_dgc_u_")]
