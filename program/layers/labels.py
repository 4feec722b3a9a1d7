"""Labels and indices whose input was declared as a float, which is the default."""

from feedline.program.dtypes import VarType
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, detached
from feedline.program.ops.math import Cast


def as_indices(var: Variable) -> Variable:
    """Fluid goes by the dtype that is fed, so scripts feed int64 to labels declared as float32."""
    if not isinstance(var, Variable) or var.numpy_dtype.kind != "f" or not _holds_input(var):
        return var
    # A name of its own leaves the script's later casts with the numbers that Fluid gives them.
    cast = Cast(in_dtype=var.dtype, out_dtype=VarType.INT64)
    return detached(Layer("as_indices").result(cast, var))


def _holds_input(var: Variable) -> bool:
    """Whether `var` is fed or read, or has such a variable's values in another shape."""
    name = var.name
    for operator in reversed(var.block.ops):
        if name in operator.output_arg_names and operator.type != "read":
            if not operator.op.keeps_values or isinstance(operator.op, Cast):
                return False
            name = operator.input_arg_names[0]
    return not var.persistable
