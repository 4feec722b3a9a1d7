"""Beam search: as a decoder over padded beams, and as layers for a loop of one's own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers import ranges
from feedline.program.layers.activations import log, softmax
from feedline.program.layers.compare import logical_not, logical_or
from feedline.program.layers.indexing import topk
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.math import elementwise_add
from feedline.program.layers.recurrent.cells import Nest, RNNCell, choose
from feedline.program.layers.recurrent.decoding import Decoder
from feedline.program.layers.scatter import gather_nd
from feedline.program.layers.shapes import expand, reshape, shape, stack, transpose, unsqueeze
from feedline.program.layers.structures import flatten, map_structure
from feedline.program.layers.tensor import assign, fill_constant_batch_size_like, zeros_like
from feedline.program.ops.sequence import beams

_NEVER = -1e9  # the log-probability of what cannot be chosen


@export("layers.rnn")
def beam_search(
    pre_ids: Variable,
    pre_scores: Variable,
    ids: Variable | None,
    scores: Variable,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Variable, ...]:
    """One step: the best ids of each source, their scores, and if asked for, their parent rows."""
    op = beams.BeamSearch(
        level=level, beam_size=beam_size, end_id=end_id, is_accumulated=bool(is_accumulated)
    )
    layer = Layer(op.type, name)
    names = [layer.temporary_name() for _ in range(2)][::-1]  # as Paddle numbers them
    results = layer.apply(op, pre_ids, pre_scores, ids, scores, names=names)
    return tuple(results if return_parent_idx else results[:2])


@export("layers.rnn")
def beam_search_decode(
    ids: Variable, scores: Variable, beam_size: int, end_id: int, name: str | None = None
) -> tuple[Variable, ...]:
    """The ids and scores of whole sentences, from tensor arrays of what each step selected."""
    op = beams.BeamSearchDecode(beam_size=beam_size, end_id=end_id)
    return tuple(Layer(op.type, name).apply(op, ids, scores))


@export("layers.nn")
def gather_tree(ids: Variable, parents: Variable) -> Variable:
    return apply(beams.GatherTree(), ids, parents)


def _repeated(x: Variable, count: int) -> Variable:
    """[N, ...] as [N, count, ...]."""
    return expand(unsqueeze(x, [1]), [1, count, *[1] * (len(x.shape) - 1)])


@export("layers.rnn")
class BeamSearchDecoder(Decoder):
    """Its cell sees [N * beam_size, ...]. Users override its private methods too."""

    class OutputWrapper(NamedTuple):
        scores: Variable
        predicted_ids: Variable
        parent_ids: Variable

    class StateWrapper(NamedTuple):
        cell_states: Nest
        log_probs: Variable
        finished: Variable
        lengths: Variable

    def __init__(
        self,
        cell: RNNCell,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Variable], Nest] | None = None,
        output_fn: Callable[[Nest], Variable] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Variable, beam_size: int) -> Variable:
        """Each row, `beam_size` times over: for what the cell reads beside inputs and states."""
        rest = list(range(2, len(x.shape) + 1))  # first, so that reshape can copy unknown sizes
        merged = reshape(transpose(_repeated(x, beam_size), [*rest, 0, 1]), [0] * len(rest) + [-1])
        return transpose(merged, [len(rest), *range(len(rest))])

    def _expand_to_beam_size(self, x: Variable) -> Variable:
        return _repeated(x, self.beam_size)

    def _split_batch_beams(self, x: Variable) -> Variable:
        return reshape(x, [-1, self.beam_size, *x.shape[1:]])

    def _merge_batch_beams(self, x: Variable) -> Variable:
        return reshape(x, [-1, *x.shape[2:]])

    def _gather(self, x: Variable, indices: Variable, batch_size: Variable) -> Variable:
        return gather_nd(x, detached(stack([self._samples, indices], 2)))

    def _embedded(self, ids: Variable) -> Nest:
        return self.embedding_fn(ids) if self.embedding_fn else ids

    def initialize(self, initial_cell_states: Nest) -> tuple[Nest, Nest, Variable]:
        first, width = flatten(initial_cell_states)[0], self.beam_size
        self.batch_size = detached(shape(first)[0])
        self._samples = _repeated(
            ranges.range(0, self.batch_size.astype("int64"), 1, "int64"), width
        )
        filled = partial(fill_constant_batch_size_like, first, [-1, width])
        # The beams start out alike, so only the first may be continued.
        kind = first.dtype if first.numpy_dtype.kind == "f" else "float32"
        scores = filled(kind, 0) + assign(np.array([0] + [_NEVER] * (width - 1), "float32"))
        cell_states = map_structure(self._expand_to_beam_size, initial_cell_states)
        states = self.StateWrapper(cell_states, scores, filled("bool", False), filled("int64", 0))
        return self._embedded(filled("int64", self.start_token)), states, states.finished

    def _mask_probs(self, probs: Variable, finished: Variable) -> Variable:
        """A beam that has ended goes on with the end token alone, at no cost."""
        ending = np.where(np.arange(probs.shape[-1]) == self.end_token, 0, _NEVER)
        return choose(finished, zeros_like(probs) + assign(ending.astype("float32")), probs)

    def _beam_search_step(
        self, time: Variable, logits: Variable, next_cell_states: Nest, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        self.vocab_size = words = logits.shape[-1]
        if not 0 <= self.end_token < words:
            raise ValueError(f"end_token is {self.end_token}, which {logits!r} has no score for.")
        chances = self._mask_probs(log(softmax(logits)), beam_state.finished)
        totals = elementwise_add(chances, beam_state.log_probs, axis=0)
        totals = reshape(totals, [-1, self.beam_size * words])
        scores, chosen = topk(totals, self.beam_size)
        totals = self._gather(totals, chosen, self.batch_size)  # the scores, but with a gradient
        parents, ids = chosen // words, chosen % words
        cell_states, ended, lengths = map_structure(
            lambda x: self._gather(x, parents, self.batch_size),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        lengths, ended = lengths + logical_not(ended), logical_or(ended, ids == self.end_token)
        return self.OutputWrapper(scores, ids, parents), self.StateWrapper(
            cell_states, totals, ended, lengths
        )

    def step(
        self, time: Variable, inputs: Nest, states: StateWrapper, **kwargs: Any
    ) -> tuple[Nest, Nest, Nest, Variable]:
        merged = map_structure(self._merge_batch_beams, (inputs, states.cell_states))
        logits, cell_states = map_structure(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = self.output_fn(logits) if self.output_fn else logits
        outputs, states = self._beam_search_step(time, logits, cell_states, states)
        return outputs, states, self._embedded(detached(outputs.predicted_ids)), states.finished

    def finalize(
        self, outputs: Nest, final_states: Nest, sequence_lengths: Variable
    ) -> tuple[Nest, Nest]:
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states
