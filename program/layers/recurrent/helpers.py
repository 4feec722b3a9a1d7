"""A decoder that follows one sequence for each sample, and its ways to choose the next input."""

from collections.abc import Callable
from typing import Any, NamedTuple

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.activations import softmax
from feedline.program.layers.indexing import argmax, pad
from feedline.program.layers.layer import detached
from feedline.program.layers.recurrent.cells import Nest, RNNCell
from feedline.program.layers.recurrent.decoding import Decoder
from feedline.program.layers.sampled import sampling_id
from feedline.program.layers.structures import map_structure
from feedline.program.layers.tensor import fill_constant, fill_constant_batch_size_like


@export("layers.rnn")
class DecodeHelper:
    """Tells a `BasicDecoder` what to feed its cell."""

    def initialize(self) -> tuple[Nest, Variable]:
        """The first inputs, and which sequences have ended."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize().")

    def sample(self, time: Variable, outputs: Variable, states: Nest) -> Variable:
        """The ids for a step's outputs: by default, the likeliest."""
        return argmax(outputs, axis=-1)

    def next_inputs(
        self, time: Variable, outputs: Variable, states: Nest, sample_ids: Variable
    ) -> tuple[Variable, Nest, Nest]:
        """Which sequences have ended, and the next inputs and states."""
        raise NotImplementedError(f"{type(self).__name__} must define next_inputs().")


@export("layers.rnn")
class TrainingHelper(DecodeHelper):
    """Feeds the steps of given inputs."""

    def __init__(self, inputs: Nest, sequence_length: Variable, time_major: bool = False) -> None:
        self.inputs, self.sequence_length, self.time_major = inputs, sequence_length, time_major
        self.inputs_ = map_structure(self._lengthened, inputs)

    def _lengthened(self, x: Variable) -> Variable:
        """The last step still asks for a next input."""
        paddings = [0, 0] * len(x.shape)
        paddings[1 if self.time_major else 3] = 1
        return pad(x, paddings)

    def _at(self, step: int | Variable) -> Nest:
        return map_structure(lambda x: x[step] if self.time_major else x[:, step], self.inputs_)

    def initialize(self) -> tuple[Nest, Variable]:
        return self._at(0), self.sequence_length <= 0

    def next_inputs(
        self, time: Variable, outputs: Variable, states: Nest, sample_ids: Variable
    ) -> tuple[Variable, Nest, Nest]:
        step = time.astype("int32") + 1
        return self.sequence_length <= step, self._at(step), states


@export("layers.rnn")
class GreedyEmbeddingHelper(DecodeHelper):
    """Feeds the embedding of the likeliest id."""

    def __init__(
        self, embedding_fn: Callable[[Variable], Nest], start_tokens: Variable, end_token: int
    ) -> None:
        self.embedding_fn, self.start_tokens = embedding_fn, start_tokens
        self.end_token = fill_constant([1], "int64", end_token)

    def initialize(self) -> tuple[Nest, Variable]:
        ended = fill_constant_batch_size_like(self.start_tokens, [-1], "bool", False)
        return self.embedding_fn(self.start_tokens), ended

    def next_inputs(
        self, time: Variable, outputs: Variable, states: Nest, sample_ids: Variable
    ) -> tuple[Variable, Nest, Nest]:
        return sample_ids == self.end_token, self.embedding_fn(sample_ids), states


@export("layers.rnn")
class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the embedding of an id that is drawn from the softmax of the outputs."""

    def __init__(
        self,
        embedding_fn: Callable[[Variable], Nest],
        start_tokens: Variable,
        end_token: int,
        softmax_temperature: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding_fn, start_tokens, end_token)
        self.softmax_temperature, self.seed = softmax_temperature, seed

    def sample(self, time: Variable, outputs: Variable, states: Nest) -> Variable:
        logits = outputs if self.softmax_temperature is None else outputs / self.softmax_temperature
        return sampling_id(softmax(logits), seed=self.seed)


@export("layers.rnn")
class BasicDecoder(Decoder):
    class OutputWrapper(NamedTuple):
        cell_outputs: Nest
        sample_ids: Variable

    def __init__(
        self, cell: RNNCell, helper: DecodeHelper, output_fn: Callable[[Nest], Nest] | None = None
    ) -> None:
        self.cell, self.helper, self.output_fn = cell, helper, output_fn

    def initialize(self, initial_cell_states: Nest) -> tuple[Nest, Nest, Variable]:
        inputs, ended = self.helper.initialize()
        return inputs, initial_cell_states, ended

    def step(
        self, time: Variable, inputs: Nest, states: Nest, **kwargs: Any
    ) -> tuple[Nest, Nest, Nest, Variable]:
        outputs, states = self.cell(inputs, states, **kwargs)
        outputs = self.output_fn(outputs) if self.output_fn else outputs
        ids = detached(self.helper.sample(time=time, outputs=outputs, states=states))
        ended, inputs, states = self.helper.next_inputs(
            time=time, outputs=outputs, states=states, sample_ids=ids
        )
        return self.OutputWrapper(outputs, ids), states, inputs, ended
