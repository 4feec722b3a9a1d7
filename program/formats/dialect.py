"""What Paddle's saved ops have beyond ours. Types, slots and attributes are otherwise the same."""

import re
import typing
from typing import Any

from feedline.program.dtypes import VarType
from feedline.program.ops import all_ops
from feedline.program.ops.base import Int64, Op

# The ops, and the variables of the same names, that mark a model's inputs and outputs.
HOLDERS = {"feed": VarType.FEED_MINIBATCH, "fetch": VarType.FETCH_LIST}
TENSOR_FIELDS: dict[int, str] = {
    VarType.LOD_TENSOR: "lod_tensor",
    VarType.LOD_TENSOR_ARRAY: "tensor_array",
}
_SCALAR_FIELDS: dict[Any, str] = {bool: "b", float: "f", int: "i", str: "s", Int64: "l"}
_LIST_FIELDS = {"b": "bools", "f": "floats", "i": "ints", "s": "strings", "l": "longs"}

# Attributes that cannot change a forward result, on an op of ours that does not declare them.
_HINTS = frozenset().union(
    ("op_callstack", "op_device", "op_namescope", "op_role", "op_role_var"),
    ("use_cudnn", "use_mkldnn", "exhaustive_search", "workspace_size_MB", "force_cpu", "inplace"),
    ("is_test", "numeric_stable_mode", "infer_flags", "@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@"),
    ("x_data_format", "y_data_format", "fix_seed", "seed", "str_value"),
    # These shape the gradient, or say which server holds a table.
    ("overwrite", "is_sparse", "grad_inplace", "trainer_id", "height_sections", "table_names"),
    # These tune a fusion or int8 kernel, which a switch in _NEUTRAL or a dtype would turn on.
    ("fuse_alpha", "fuse_beta", "fuse_brelu_threshold", "use_quantizer", "force_fp32_output"),
    ("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_weights", "Scale_x", "Scale_y"),
    ("scale_out", "scale_x", "scale_y", "Scale_data", "Shift_data", "scale_in", "scale_weights"),
    # Later versions' choices of kernel and of memory, and their marks for other passes.
    ("use_onednn", "use_gpudnn", "use_addto", "cudnn_exhaustive_search"),
    ("name", "place_type", "skip_eager_deletion_vars", "backward_skip_vars", "struct_name"),
    ("@ENABLE_CACHE_RUNTIME_CONTEXT@", "min_row_size_to_use_multithread"),
    # Ranges that quantization tools note down. Only quantize ops, which are refused, apply them.
    ("with_quant_attr", "skip_quant", "out_threshold", "quantization_type", "bit_length"),
    ("activation_bits", "weight_bits"),
    # These too are for a table's server.
    ("entry", "entry_config", "table_class", "slot"),
)
_SLOT_RANGE = re.compile(r"[A-Z]\w*\d_threshold")  # `out_threshold` for one slot: Out0_threshold

# Attributes that do change results, with the values at which they do not.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "allow_out_of_range": (False,),
    "append": (False,),
    "contextStride": (1,),
    "data_format": ("NCHW", "AnyLayout"),
    "data_layout": ("NCHW", "AnyLayout"),
    "diag_num": (0,),
    "diag_step": (0,),
    "diag_val": (1.0,),
    "epmap": ((),),
    "fuse_activation": ("",),
    "fuse_brelu": (False,),
    "fuse_relu": (False,),
    "fuse_relu_before_depthwise_conv": (False,),
    "fuse_residual_connection": (False,),
    "fuse_with_relu": (False,),
    "fused_output_scale": (1.0,),
    "fused_reshape_Out": ((),),
    "fused_reshape_X": ((),),
    "fused_reshape_Y": ((),),
    "fused_transpose_Out": ((),),
    "fused_transpose_X": ((),),
    "fused_transpose_Y": ((),),
    "head_number": (1,),
    "in_dtype": (-1,),
    "is_distributed": (False,),
    "keepdims": (False,),
    "mkldnn_data_type": ("float32",),
    "onednn_data_type": ("", "float32"),
    "out_dtype": (-1,),
    "output_padding": ((), (0, 0)),
    "paddingTrainable": (False,),
    "padding_algorithm": ("EXPLICIT",),
    "remote_prefetch": (False,),
    "trainable_statistics": (False,),
    "use_softmax": (True,),
}


def has_no_effect(kind: type[Op], attribute: str, value: Any) -> bool:
    """Whether an attribute that our op lacks can be dropped without changing its results."""
    neutral = kind.neutral_attrs.get(attribute) or _NEUTRAL.get(attribute, ())
    return attribute in _HINTS or value in neutral or bool(_SLOT_RANGE.fullmatch(attribute))


def stored_types() -> dict[str, type[Op]]:
    """The op for each type that a file may name. A reader belongs to the process that built it."""
    ops = {name: op for name, op in all_ops().items() if name != "read"}
    return {op.former_type: op for op in ops.values() if vars(op).get("former_type")} | ops


def required_outputs(op: Op) -> list[str]:
    """The slots without which Paddle will not run an op, though only its gradient may read them."""
    own = [slot.name for slot in op.outputs if not (slot.optional or slot.variadic)]
    return [*own, *op.scratch_outputs]


def field_for(kind: type[Op], name: str) -> str:
    """The field of an Attr message that holds an attribute. It follows from the annotation."""
    if name == "sub_block":
        return "block_idx"
    hint = next(c.__annotations__[name] for c in kind.__mro__ if name in c.__annotations__)
    if type(None) in typing.get_args(hint):
        hint = typing.get_args(hint)[0]
    return _SCALAR_FIELDS.get(hint) or _LIST_FIELDS[_SCALAR_FIELDS[typing.get_args(hint)[0]]]
