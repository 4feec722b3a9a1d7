"""Measures of sequences whose totals over many batches the program itself keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Program, Variable, default_main_program, program_guard
from feedline.program.layers.compare import equal
from feedline.program.layers.layer import state
from feedline.program.layers.math import reduce_sum, sums
from feedline.program.layers.sequence.labelling import chunk_eval, edit_distance
from feedline.program.layers.tensor import fill_constant
from feedline.program.metrics import chunk_scores


@export("evaluator")
class Evaluator:
    """Each run of the program adds to `states`. `metrics` are variables for that run alone."""

    def __init__(self, name: str, **_: Any) -> None:
        if default_main_program().current_block().idx:
            raise ValueError("Make an evaluator outside any loop or branch.")
        self._name = unique_name.generate(name)
        self.states: list[Variable] = []
        self.metrics: list[Variable] = []

    def _create_state(self, suffix: str, dtype: DTypeLike, shape: Sequence[int]) -> Variable:
        self.states.append(state(f"{unique_name.generate(self._name)}_{suffix}", shape, dtype, 0))
        return self.states[-1]

    def _total(self, suffix: str, value: Variable) -> Variable:
        total = self._create_state(suffix, value.dtype, [1])
        return sums([total, value], out=total)

    def _fetch(self, executor: Any, program: Program | None) -> Any:
        program = program or Program()
        return executor.run(
            program, fetch_list=list(map(program.global_block().adopt, self.states))
        )

    def reset(self, executor: Any, reset_program: Program | None = None) -> None:
        with program_guard(program := reset_program or Program()):
            for var in map(program.global_block().adopt, self.states):
                fill_constant(var.shape, var.dtype, 0, out=var)
        executor.run(program)

    def eval(self, executor: Any, eval_program: Program | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define eval().")


@export("evaluator")
class ChunkEvaluator(Evaluator):
    """Precision, recall and F1."""

    def __init__(
        self,
        input: Variable,
        label: Variable,
        chunk_scheme: str,
        num_chunk_types: int,
        excluded_chunk_types: Sequence[int] | None = None,
    ) -> None:
        super().__init__("chunk_eval")
        results = chunk_eval(input, label, chunk_scheme, num_chunk_types, excluded_chunk_types)
        self.metrics += results[:3]
        self.num_infer_chunks = self._total("num_infer_chunks", results[3])
        self.num_label_chunks = self._total("num_label_chunks", results[4])
        self.num_correct_chunks = self._total("num_correct_chunks", results[5])

    def eval(self, executor: Any, eval_program: Program | None = None) -> Any:
        scores = chunk_scores(*self._fetch(executor, eval_program))
        return tuple(np.full(1, score, "float32") for score in scores)


@export("evaluator")
class EditDistance(Evaluator):
    """The mean normalized distance, and the share of sequences with any error."""

    def __init__(
        self,
        input: Variable,
        label: Variable,
        ignored_tokens: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__("edit_distance", **kwargs)
        distances, count = edit_distance(input, label, ignored_tokens=ignored_tokens)
        right = equal(distances, fill_constant([1], "float32", 0)).astype("int64")
        self.metrics += [reduce_sum(distances), count - reduce_sum(right)]
        self.total_distance = self._total("total_distance", self.metrics[0])
        self.seq_num = self._total("seq_num", count)
        self.instance_error = self._total("instance_error", self.metrics[1])

    def eval(self, executor: Any, eval_program: Program | None = None) -> Any:
        distance, count, wrong = (x.astype("float32") for x in self._fetch(executor, eval_program))
        with np.errstate(invalid="ignore"):  # no data gives nan, as in Paddle
            return distance / count, wrong / count
