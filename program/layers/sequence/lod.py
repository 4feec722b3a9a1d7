"""Layers over batches of sequences, which a LoD divides."""

from collections.abc import Sequence

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.layers.structures import convert_to_list
from feedline.program.ops import lod
from feedline.program.ops.sequence import arranging, padding, pooling, windows
from feedline.program.param_attr import AttrLike


@export("layers.sequence_lod")
def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """The average, sum, sqrt (sum over root of length), max, first or last of each sequence."""
    op = pooling.SequencePool(
        pooltype=pool_type.upper(), is_test=bool(is_test), pad_value=float(pad_value)
    )
    return apply(op, input)


@export("layers.sequence_lod")
def sequence_first_step(input: Variable) -> Variable:
    return sequence_pool(input, "first")


@export("layers.sequence_lod")
def sequence_last_step(input: Variable) -> Variable:
    return sequence_pool(input, "last")


@export("layers.sequence_lod")
def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,  # unused, in Paddle too
    padding_start: int | None = None,
    bias_attr: AttrLike = None,
    param_attr: AttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """A window starts `padding_start` steps from its row; by default it is centred on it."""
    layer = Layer("sequence_conv", name)
    weight = layer.parameter(param_attr, [filter_size * input.shape[-1], num_filters], input.dtype)
    op = windows.SequenceConv(
        contextLength=filter_size,
        contextStart=-(filter_size // 2) if padding_start is None else padding_start,
        contextStride=filter_stride,
    )
    return layer.activate(layer.add_bias(layer.result(op, input, weight), bias_attr, 1), act)


@export("layers.sequence_lod")
def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    return apply(pooling.SequenceSoftmax(), input, name=name)


@export("layers.sequence_lod")
def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    return apply(arranging.SequenceReverse(), x, name=name)


@export("layers.sequence_lod")
def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return apply(arranging.SequenceExpandAs(), x, y, name=name)


@export("layers.sequence_lod")
def sequence_expand(
    x: Variable, y: Variable, ref_level: int = -1, name: str | None = None
) -> Variable:
    """Each sequence or row of x, once for each element of its sequence in a level of y's LoD."""
    return apply(arranging.SequenceExpand(ref_level=ref_level), x, y, name=name)


@export("layers.sequence_lod")
def sequence_concat(input: Sequence[Variable], name: str | None = None) -> Variable:
    return apply(arranging.SequenceConcat(), listed(input), name=name)


@export("layers.sequence_lod")
def sequence_slice(
    input: Variable, offset: Variable, length: Variable, name: str | None = None
) -> Variable:
    return apply(arranging.SequenceSlice(), input, offset, length, name=name)


@export("layers.sequence_lod")
def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    return apply(arranging.SequenceReshape(new_dim=new_dim), input)


@export("layers.sequence_lod")
def sequence_scatter(
    input: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    """Add sequence i of `updates` to row i of `input`, in the columns that `index` names."""
    return apply(arranging.SequenceScatter(), input, index, updates, name=name)


@export("layers.sequence_lod")
def sequence_enumerate(
    input: Variable, win_size: int, pad_value: int = 0, name: str | None = None
) -> Variable:
    """For each id, the n-gram that starts at it."""
    op = windows.SequenceEnumerate(win_size=win_size, pad_value=pad_value)
    return detached(apply(op, input, name=name))


@export("layers.sequence_lod")
def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """The sequences as [N, maxlen, ...], and their lengths."""
    op = padding.SequencePad(padded_length=-1 if maxlen is None else maxlen)
    padded, lengths = Layer(op.type, name).apply(op, x, pad_value)
    return padded, detached(lengths)


@export("layers.sequence_lod")
def sequence_unpad(x: Variable, length: Variable, name: str | None = None) -> Variable:
    return apply(padding.SequenceUnpad(), x, length, name=name)


@export("layers.sequence_lod")
def sequence_mask(
    x: Variable,
    maxlen: int | Variable | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Variable:
    width, tensor = (None, maxlen) if isinstance(maxlen, Variable) else (maxlen, None)
    op = lod.SequenceMask(maxlen=width or -1, out_dtype=var_type(dtype))
    return detached(apply(op, x, tensor, name=name))


@export("layers.nn")
def lod_reset(
    x: Variable, y: Variable | None = None, target_lod: Sequence[int] | None = None
) -> Variable:
    return apply(lod.LoDReset(target_lod=list(target_lod or ())), x, y)


@export("layers.nn")
def lod_append(x: Variable, level: Sequence[int] | Variable) -> Variable:
    """x with one more LoD level, whose offsets are `level`."""
    y, offsets = (level, []) if isinstance(level, Variable) else (None, list(level))
    return Layer("lod_append").result(lod.LoDReset(target_lod=offsets, append=True), x, y)


@export("layers.nn")
def row_conv(
    input: Variable, future_context_size: int, param_attr: AttrLike = None, act: str | None = None
) -> Variable:
    layer = Layer("row_conv")
    weight = layer.parameter(param_attr, [future_context_size + 1, input.shape[-1]], input.dtype)
    return layer.activate(layer.result(windows.RowConv(), input, weight), act)


@export("layers.nn")
def im2sequence(
    input: Variable,
    filter_size: int | Sequence[int] = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    input_image_size: Variable | None = None,
    out_stride: int | Sequence[int] = 1,
    name: str | None = None,
) -> Variable:
    """Each image as a sequence of its patches. Four paddings are top, left, bottom and right."""
    sides = listed(padding)
    op = windows.ImageToSequence(
        kernels=convert_to_list(filter_size, 2, "filter_size"),
        strides=convert_to_list(stride, 2, "stride"),
        paddings=sides * {1: 4, 2: 2}.get(len(sides), 1),
        out_stride=convert_to_list(out_stride, 2, "out_stride"),
    )
    return apply(op, input, input_image_size, name=name)
