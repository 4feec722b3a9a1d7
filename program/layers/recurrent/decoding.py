"""Runs a decoder until all its sequences have ended."""

from functools import partial
from typing import Any

from feedline.program import unique_name
from feedline.program.dtypes import VarType
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.layers.compare import logical_and, logical_not, logical_or
from feedline.program.layers.control.arrays import array_write, tensor_array_to_tensor
from feedline.program.layers.control.loops import while_loop
from feedline.program.layers.math import reduce_all
from feedline.program.layers.recurrent.cells import Nest, choose, swap_batch_and_time
from feedline.program.layers.structures import map_structure
from feedline.program.layers.tensor import assign, fill_constant, zeros_like


@export("layers.rnn")
class Decoder:
    """What `dynamic_decode` runs."""

    def initialize(self, inits: Nest) -> tuple[Nest, Nest, Variable]:
        """The first inputs and states, and which sequences have ended."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize().")

    def step(
        self, time: Variable, inputs: Nest, states: Nest, **kwargs: Any
    ) -> tuple[Nest, Nest, Nest, Variable]:
        """The outputs, the next states and inputs, and which sequences have ended."""
        raise NotImplementedError(f"{type(self).__name__} must define step().")

    def finalize(
        self, outputs: Nest, final_states: Nest, sequence_lengths: Variable
    ) -> tuple[Nest, Nest]:
        """The results, given the outputs of all steps as [steps, N, ...]."""
        return outputs, final_states


@export("layers.rnn")
def dynamic_decode(
    decoder: Decoder,
    inits: Nest = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Nest, ...]:
    """The outputs and the final states, and the lengths if asked for.

    As in Paddle, this takes up to `max_step_num + 1` steps. With `impute_finished`, the states of a
    sequence that has ended stand still.
    """
    outer, arrays = default_main_program().current_block(), []

    def goes_on(time: Variable, ended: Variable, *_: Nest) -> Variable:
        running = logical_not(reduce_all(ended))
        return running if max_step_num is None else logical_and(running, time <= max_step_num)

    def keep(time: Variable, output: Variable) -> Variable:
        name = unique_name.generate("dynamic_decode.steps")
        return array_write(
            output, time, outer.create_var(name, (), output.dtype, 0, VarType.LOD_TENSOR_ARRAY)
        )

    def step(
        time: Variable, ended: Variable, lengths: Variable, inputs: Nest, states: Nest
    ) -> Nest:
        own = map_structure(lambda state: state, states)  # the decoder may change a list or a dict
        outputs, new, inputs, ending = decoder.step(time, inputs, own, **kwargs)
        if impute_finished:
            new = map_structure(partial(choose, ended), states, new)
        arrays.append(map_structure(partial(keep, time), outputs))
        return time + 1, logical_or(ending, ended), lengths + logical_not(ended), inputs, new

    inputs, states, ended = map_structure(assign, decoder.initialize(inits))
    start = fill_constant([1], "int64", 0), ended, zeros_like(ended.astype("int64")), inputs, states
    _, _, lengths, _, states = while_loop(goes_on, step, start, is_test)
    outputs = map_structure(lambda a: tensor_array_to_tensor(a, 0, use_stack=True)[0], arrays[0])
    try:
        outputs, states = decoder.finalize(outputs, states, lengths)
    except NotImplementedError as error:
        if error.args:  # a bare one is how Paddle's decoders say that they have nothing to do
            raise
    if not output_time_major:
        outputs = map_structure(swap_batch_and_time, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
