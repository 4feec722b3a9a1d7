"""Fluid's aid for writing a layer by hand."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from feedline.program.dtypes import DTypeLike, VarType
from feedline.program.graph import (
    Operator,
    Parameter,
    Program,
    Variable,
    default_main_program,
    default_startup_program,
)
from feedline.program.initializers import Initializer
from feedline.program.layers.layer import Layer, initialize, listed
from feedline.program.param_attr import AttrLike, to_param_attr


class LayerHelper:
    """Takes the layer's arguments, as in `LayerHelper("my_layer", **locals())`."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs["name"] = Layer(layer_type, kwargs.get("name")).name

    @property
    def main_program(self) -> Program:
        return default_main_program()

    @property
    def startup_program(self) -> Program:
        return default_startup_program()

    @property
    def _layer(self) -> Layer:
        return Layer(self.layer_type, self.name)

    def append_op(self, *args: Any, **kwargs: Any) -> Operator:
        return self.main_program.current_block().append_op(*args, **kwargs)

    def multiple_input(self, input_param_name: str = "input") -> list[Variable]:
        return listed(self.kwargs.get(input_param_name, []))

    def input(self, input_param_name: str = "input") -> Variable:
        inputs = self.multiple_input(input_param_name)
        if len(inputs) != 1:
            raise ValueError(f"{self.layer_type} takes one {input_param_name}, not {len(inputs)}.")
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> VarType | None:
        dtypes = {var.dtype for var in self.multiple_input(input_param_name)}
        if len(dtypes) > 1:
            raise ValueError(f"The inputs of {self.layer_type} differ in dtype: {sorted(dtypes)}.")
        return dtypes.pop() if dtypes else None

    @property
    def param_attr(self) -> Any:
        return _attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return _attr(self.kwargs.get("bias_attr"))

    def multiple_param_attr(self, length: int) -> list[Any]:
        attrs = listed(self.param_attr)
        if len(attrs) not in (1, length):
            raise ValueError(f"{self.layer_type} got {len(attrs)} param_attr for {length} inputs.")
        return attrs if len(attrs) == length else [copy.copy(attrs[0]) for _ in range(length)]

    def iter_inputs_and_params(self, input_param_name: str = "input") -> Iterator[tuple[Any, Any]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)), strict=True)

    def create_parameter(
        self,
        attr: AttrLike,
        shape: Sequence[int],
        dtype: DTypeLike,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
    ) -> Variable | None:
        if attr is False:
            return None
        return self._layer.parameter(attr, shape, dtype, default_initializer, is_bias)

    def get_parameter(self, name: str) -> Parameter:
        parameter = self.main_program.global_block().var(name)
        if not isinstance(parameter, Parameter):
            raise ValueError(f"{parameter!r} is not a parameter.")
        return parameter

    def create_variable(self, *args: Any, **kwargs: Any) -> Variable:
        return self.main_program.current_block().create_var(*args, **kwargs)

    def create_variable_for_type_inference(
        self, dtype: DTypeLike, stop_gradient: bool = False
    ) -> Variable:
        name = self._layer.temporary_name()
        return self.create_variable(name, dtype=dtype, stop_gradient=stop_gradient)

    def create_global_variable(
        self, persistable: bool = False, *args: Any, **kwargs: Any
    ) -> Variable:
        return self.main_program.global_block().create_var(*args, persistable=persistable, **kwargs)

    def create_or_get_global_variable(
        self, name: str, *args: Any, **kwargs: Any
    ) -> tuple[Variable, bool]:
        """The variable, and whether it is new."""
        if (found := self.main_program.global_block().find(name)) is not None:
            return found, False
        return self.create_global_variable(*args, name=name, **kwargs), True

    def set_variable_initializer(self, var: Variable, initializer: Initializer) -> None:
        initialize(var, initializer)
        self.startup_program.global_block().var(var.name).persistable = True

    def append_bias_op(
        self, input_var: Variable, dim_start: int = 1, dim_end: int | None = None
    ) -> Variable:
        return self._layer.add_bias(input_var, self.bias_attr, dim_start, dim_end)

    def append_activation(self, input_var: Variable) -> Variable:
        return self._layer.activate(input_var, self.kwargs.get("act"))


def _attr(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return list(map(_attr, given))
    return given if given is False else to_param_attr(given)
