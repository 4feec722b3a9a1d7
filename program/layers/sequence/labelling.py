"""Losses, decoders and measures for models that label sequences."""

from collections.abc import Sequence
from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.indexing import topk
from feedline.program.layers.layer import Layer, apply
from feedline.program.layers.sequence.lod import sequence_unpad
from feedline.program.layers.shapes import squeeze
from feedline.program.ops.sequence import crf, ctc, measures
from feedline.program.param_attr import AttrLike, to_param_attr


@export("layers.nn")
def linear_chain_crf(
    input: Variable, label: Variable, param_attr: AttrLike = None, length: Variable | None = None
) -> Variable:
    """The negative log-likelihood of each sequence's labels."""
    layer, size = Layer("linear_chain_crf"), input.shape[-1]
    weight = layer.parameter(param_attr, [size + 2, size], input.dtype)
    names = [layer.temporary_name() for _ in range(4)][-1:]  # as Paddle numbers it
    return layer.result(crf.LinearChainCRF(), input, weight, label, length, names=names)


@export("layers.nn")
def crf_decoding(
    input: Variable,
    param_attr: AttrLike,
    label: Variable | None = None,
    length: Variable | None = None,
) -> Variable:
    """The likeliest tags, by the transitions that `param_attr` names; or whether each is right."""
    if (name := to_param_attr(param_attr).name) is None:
        raise ValueError("crf_decoding needs a ParamAttr with the name of the CRF's parameter.")
    weight = input.block.program.global_block().var(name)
    return apply(crf.CRFDecoding(), input, weight, label, length)


@export("layers.nn")
def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Precision, recall and F1, then the numbers of predicted, labelled and correct chunks."""
    op = measures.ChunkEval(
        chunk_scheme=chunk_scheme,
        num_chunk_types=int(num_chunk_types),
        excluded_chunk_types=list(excluded_chunk_types or ()),
    )
    return tuple(Layer(op.type).apply(op, input, label, seq_length))


@export("layers.loss")
def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> Variable:
    """The CTC loss of each sequence, from logits. With lengths, they are [steps, N, classes]."""
    op = ctc.WarpCTC(blank=blank, norm_by_times=bool(norm_by_times))
    return apply(op, input, label, input_length, label_length)


@export("layers.nn")
def ctc_greedy_decoder(
    input: Variable,
    blank: int,
    input_length: Variable | None = None,
    padding_value: int = 0,
    name: str | None = None,
) -> Any:
    """Each step's likeliest class, without repeats and blanks. With lengths, also the new ones."""
    layer, ids = Layer("ctc_greedy_decoder", name), topk(input, 1)[1]
    op = ctc.CTCAlign(blank=blank, padding_value=padding_value)
    if input_length is None:
        return layer.result(op, ids, None)
    return layer.apply(op, squeeze(ids, [2]), input_length)


@export("layers.loss")
def edit_distance(
    input: Variable,
    label: Variable,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> tuple[Variable, Variable]:
    """The Levenshtein distance of each pair, and the number of pairs."""
    layer = Layer("edit_distance")
    if ignored_tokens is not None and len(ignored_tokens):
        erase = ctc.SequenceErase(tokens=list(ignored_tokens))
        if input_length is not None and label_length is not None:
            input, label = sequence_unpad(input, input_length), sequence_unpad(label, label_length)
            input_length = label_length = None
        input, label = layer.result(erase, input), layer.result(erase, label)
    op = measures.EditDistance(normalized=bool(normalized))
    distances, count = layer.apply(op, input, label, input_length, label_length)
    return distances, count
