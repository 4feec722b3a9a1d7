"""Optimizers: each extends a program with gradients, state and an update for every parameter."""

import numbers
from collections.abc import Iterable

from feedline.program import unique_name
from feedline.program.backward import Named, append_backward
from feedline.program.exports import export
from feedline.program.graph import (
    Operator,
    Parameter,
    Program,
    Role,
    Variable,
    default_main_program,
    program_guard,
)
from feedline.program.layers.layer import Layer, state
from feedline.program.ops import updates
from feedline.program.ops.math import Scale
from feedline.program.training.clipping import (
    GradientClipBase,
    Gradients,
    append_gradient_clip_ops,
)
from feedline.program.training.regularizers import Regularizer

Rate = float | Variable


@export("optimizer")
class Optimizer:
    """Subclasses give `_rule` and `_state`, which has Paddle's names for checkpoints' sake."""

    def __init__(
        self,
        learning_rate: Rate,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, numbers.Real | Variable):
            raise TypeError(f"learning_rate must be a number or a Variable, not {learning_rate!r}.")
        if not isinstance(regularization, Regularizer | None):
            raise TypeError(f"regularization must be from fluid.regularizer: {regularization!r}.")
        if not isinstance(grad_clip, GradientClipBase | None):
            raise TypeError(f"grad_clip must be from fluid.clip, not {grad_clip!r}.")
        self._learning_rate = learning_rate
        self._parameter_list = parameter_list
        self.regularization = regularization
        self._grad_clip = grad_clip
        self._name = name
        self._learning_rate_map: dict[Program, Variable] = {}
        if isinstance(learning_rate, Variable):
            self._learning_rate_map[default_main_program()] = learning_rate
        self._state_names: list[str] = []

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Named | None = None,
        no_grad_set: Named | None = None,
    ) -> tuple[list[Operator], Gradients]:
        """Have every run of the loss's program take one step. Returns the ops and the gradients."""
        params_grads = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, params_grads), params_grads

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Named | None = None,
        no_grad_set: Named | None = None,
        callbacks: None = None,
    ) -> Gradients:
        chosen = parameter_list or self._parameter_list or None
        return append_backward(loss, chosen, no_grad_set, callbacks)

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Gradients
    ) -> list[Operator]:
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Iterable[tuple[Parameter, Variable]]) -> list[Operator]:
        """Clip, add weight decay and update, in the default main program."""
        program = default_main_program()
        pairs = sorted(((p, g) for p, g in params_grads if g is not None), key=lambda x: x[0].name)
        with program.in_role(Role.OPTIMIZE):
            pairs = (self._grad_clip or append_gradient_clip_ops)(pairs)
            pairs = [(param, self._decayed(param, grad)) for param, grad in pairs]
            rate = self._rate_in(program, pairs)
            start = len(program.current_block().ops)
            for param, grad in pairs:
                if param.trainable:
                    self._update(param, grad, rate)
        return program.current_block().ops[start:]

    def get_opti_var_name_list(self) -> list[str]:
        return self._state_names

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        """The rate as a variable to fetch. Private in Paddle, yet scripts call it."""
        return self._learning_rate_map.get(program or default_main_program())

    def _rate_in(self, program: Program, pairs: Gradients) -> Variable:
        if program not in self._learning_rate_map:
            if isinstance(self._learning_rate, Variable):
                raise ValueError(
                    f"The learning rate {self._learning_rate.name!r} is of another program. Make "
                    "the schedule and the optimizer under the same program_guard as the loss."
                )
            dtype = pairs[0][0].dtype if pairs else "float32"
            name = unique_name.generate("learning_rate")
            self._learning_rate_map[program] = state(name, [1], dtype, self._learning_rate)
        return self._learning_rate_map[program]

    def _decayed(self, param: Parameter, grad: Variable) -> Variable:
        regularizer: Regularizer | None = param.regularizer or self.regularization
        return grad if regularizer is None else regularizer.decay(param, grad)

    def _update(self, param: Parameter, grad: Variable, rate: Variable) -> None:
        layer = Layer("optimizer")
        factor = param.optimize_attr["learning_rate"]
        if isinstance(factor, Variable):
            rate = factor
        elif factor != 1:
            rate = layer.result(Scale(scale=float(factor)), rate)
        kept = self._state(param)
        layer.apply(self._rule(param), param, grad, rate, *kept, out=(param, *kept))

    def _accumulator(
        self, param: Parameter, kind: str, value: float = 0.0, scalar: bool = False
    ) -> Variable:
        name = unique_name.generate("_".join(filter(None, [param.name, self._name, kind])))
        self._state_names.append(name)
        shape = [1] if scalar else param.shape
        return state(name, shape, param.dtype, value, belong_to_optimizer=True)

    def _rule(self, param: Parameter) -> updates.Update:
        raise NotImplementedError

    def _state(self, param: Parameter) -> list[Variable]:
        return []


@export("optimizer", "SGD", "SGDOptimizer")
class SGD(Optimizer):
    def _rule(self, param: Parameter) -> updates.Update:
        return updates.SGD()


@export("optimizer", "Momentum", "MomentumOptimizer")
class Momentum(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        parameter_list: Named | None = None,
        use_nesterov: bool = False,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = float(momentum), bool(use_nesterov)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.Momentum(mu=self._momentum, use_nesterov=self._use_nesterov)

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, "velocity")]


@export("optimizer", "Adagrad", "AdagradOptimizer")
class Adagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon = float(epsilon)
        self.initial_accumulator_value = initial_accumulator_value

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.Adagrad(epsilon=self._epsilon)

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, "moment", self.initial_accumulator_value)]


@export("optimizer", "RMSProp", "RMSPropOptimizer")
class RMSProp(Optimizer):
    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Named | None = None,
        regularization: Regularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._rho, self._epsilon, self._momentum = float(rho), float(epsilon), float(momentum)
        self._centered = bool(centered)

    def _rule(self, param: Parameter) -> updates.Update:
        return updates.RMSProp(
            decay=self._rho, epsilon=self._epsilon, momentum=self._momentum, centered=self._centered
        )

    def _state(self, param: Parameter) -> list[Variable]:
        return [self._accumulator(param, k) for k in ("momentum", "mean_square", "mean_grad")]


@export("optimizer", "Adam", "AdamOptimizer")
class Adam(Optimizer):
    """With `lazy_mode`, rows of an `is_sparse` embedding move only on steps that use them."""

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
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        if isinstance(beta1, Variable) or isinstance(beta2, Variable):
            raise NotImplementedError("Adam(beta1=, beta2=) are not supported as Variables.")
        self._beta1, self._beta2, self._epsilon = float(beta1), float(beta2), float(epsilon)
        self._lazy_mode = lazy_mode

    def _rule(self, param: Parameter) -> updates.Update:
        decayed = param.regularizer or self.regularization
        return updates.Adam(
            beta1=self._beta1,
            beta2=self._beta2,
            epsilon=self._epsilon,
            lazy_mode=bool(self._lazy_mode),
            is_sparse=_declared_sparse(param) and not decayed,
        )

    def _state(self, param: Parameter) -> list[Variable]:
        return [
            self._accumulator(param, "moment1"),
            self._accumulator(param, "moment2"),
            self._accumulator(param, "beta1_pow_acc", self._beta1, scalar=True),
            self._accumulator(param, "beta2_pow_acc", self._beta2, scalar=True),
        ]


def _declared_sparse(param: Parameter) -> bool:
    """Whether only `is_sparse` embeddings use it, which makes Paddle's gradient sparse."""
    return all(
        operator.all_attrs().get("is_sparse", False)
        for block in param.block.program.blocks
        for operator in block.ops
        if operator.role is Role.FORWARD and param.name in operator.input_arg_names
        if not operator.has_attr("sub_block")
    )
