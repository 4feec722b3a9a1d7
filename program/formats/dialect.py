"""What Paddle's saved ops have beyond ours. Types, slots and attributes are otherwise the same."""

import re
from typing import Any

# Types that older versions wrote, and those that compute the same.
SYNONYMS = {
    "flatten": "flatten2",
    "reshape": "reshape2",
    "squeeze": "squeeze2",
    "transpose": "transpose2",
    "unsqueeze": "unsqueeze2",
}

# Outputs that only Paddle's gradients read, but without which it will not run the op.
SCRATCH_OUTPUTS = {
    "batch_norm": ("SavedMean", "SavedVariance"),
    "cos_sim": ("XNorm", "YNorm"),
    "dropout": ("Mask",),
    "flatten2": ("XShape",),
    "norm": ("Norm",),
    "reshape2": ("XShape",),
    "sequence_pool": ("MaxIndex",),
    "softmax_with_cross_entropy": ("Softmax",),
    "squeeze2": ("XShape",),
    "transpose2": ("XShape",),
    "unsqueeze2": ("XShape",),
}

# Attributes whose stored type does not follow from their annotation, by the field that holds them.
WIDE_ATTRIBUTES = {
    ("arg_max", "axis"): "l",
    ("arg_min", "axis"): "l",
    ("assign_value", "bool_values"): "ints",
    ("assign_value", "fp32_values"): "floats",
    ("assign_value", "int32_values"): "ints",
    ("assign_value", "int64_values"): "longs",
    ("fill_constant", "shape"): "longs",
    ("gaussian_random", "shape"): "longs",
    ("lookup_table", "padding_idx"): "l",
    ("lookup_table_v2", "padding_idx"): "l",
    ("uniform_random", "shape"): "longs",
}

# These also store `value` as the text `str_value`, since a float32 may not hold it.
FILLS = ("fill_constant", "fill_constant_batch_size_like")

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
    ("name", "place_type", "skip_eager_deletion_vars", "struct_name"),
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
    "adaptive": (False,),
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
_NEUTRAL_BY_OP: dict[tuple[str, str], tuple[Any, ...]] = {
    ("arg_max", "dtype"): (-1, 3),
    ("arg_max", "flatten"): (False,),
    ("arg_min", "dtype"): (-1, 3),
    ("arg_min", "flatten"): (False,),
    ("fill_any_like", "dtype"): (-1,),
    ("gather", "axis"): (0,),
    ("one_hot", "dtype"): (5,),
    ("one_hot_v2", "dtype"): (5,),
    ("softplus", "beta"): (1.0,),
    ("softplus", "threshold"): (20.0,),  # from there on, log(1 + exp(x)) is x in float32
}


def has_no_effect(op_type: str, attribute: str, value: Any) -> bool:
    """Whether an attribute that our op lacks can be dropped without changing its results."""
    neutral = _NEUTRAL_BY_OP.get((op_type, attribute)) or _NEUTRAL.get(attribute, ())
    return attribute in _HINTS or value in neutral or bool(_SLOT_RANGE.fullmatch(attribute))
