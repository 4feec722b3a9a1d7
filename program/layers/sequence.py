"""Layers over batches of sequences, which a LoD divides."""

from collections.abc import Sequence

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.ops import lod, sequence
from feedline.program.param_attr import AttrLike


@export("layers.sequence_lod")
def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """The average, sum, sqrt (sum over root of length), max, first or last of each sequence."""
    op = sequence.SequencePool(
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
    op = sequence.SequenceConv(
        contextLength=filter_size,
        contextStart=-(filter_size // 2) if padding_start is None else padding_start,
        contextStride=filter_stride,
    )
    return layer.activate(layer.add_bias(layer.result(op, input, weight), bias_attr, 1), act)


@export("layers.sequence_lod")
def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    return apply(sequence.SequenceSoftmax(), input, name=name)


@export("layers.sequence_lod")
def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    return apply(sequence.SequenceReverse(), x, name=name)


@export("layers.sequence_lod")
def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return apply(sequence.SequenceExpandAs(), x, y, name=name)


@export("layers.sequence_lod")
def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """The sequences as [N, maxlen, ...], and their lengths."""
    op = sequence.SequencePad(padded_length=-1 if maxlen is None else maxlen)
    padded, lengths = Layer(op.type, name).apply(op, x, pad_value)
    return padded, detached(lengths)


@export("layers.sequence_lod")
def sequence_unpad(x: Variable, length: Variable, name: str | None = None) -> Variable:
    return apply(sequence.SequenceUnpad(), x, length, name=name)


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
