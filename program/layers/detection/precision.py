"""Mean average precision."""

from collections.abc import Sequence
from typing import Any

from feedline.program import unique_name
from feedline.program.exports import export
from feedline.program.graph import Program, Variable, program_guard
from feedline.program.layers.layer import Layer, state
from feedline.program.layers.math import cast
from feedline.program.layers.shapes import concat
from feedline.program.layers.tensor import fill_constant
from feedline.program.ops.detection.precision import DetectionMap


@export("layers.detection")
def detection_map(
    detect_res: Variable,
    label: Variable,
    class_num: int,
    background_label: int = 0,
    overlap_threshold: float = 0.3,
    evaluate_difficult: bool = True,
    has_state: Variable | None = None,
    input_states: Sequence[Variable] | None = None,
    out_states: Sequence[Variable] | None = None,
    ap_version: str = "integral",
) -> Variable:
    """`label` has rows of (class, box) or (class, is difficult, box), in a sequence by image."""
    op = DetectionMap(
        class_num=class_num,
        overlap_threshold=float(overlap_threshold),
        evaluate_difficult=bool(evaluate_difficult),
        ap_type=ap_version,
    )
    inputs = detect_res, label, has_state, *(input_states or ())
    return Layer(op.type).result(op, *inputs, out=(None, *(out_states or ())))


@export("metrics")
@export("evaluator")
class DetectionMAP:
    """Adds to the program the mAP of each batch, and that of all batches since `reset`."""

    def __init__(
        self,
        input: Variable,
        gt_label: Variable,
        gt_box: Variable,
        gt_difficult: Variable | None = None,
        class_num: int | None = None,
        background_label: int = 0,
        overlap_threshold: float = 0.5,
        evaluate_difficult: bool = True,
        ap_version: str = "integral",
    ) -> None:
        if class_num is None:
            raise ValueError("DetectionMAP needs class_num, which includes the background.")
        prefix = unique_name.generate("map_eval")
        columns = [cast(c, gt_box.dtype) for c in (gt_label, gt_difficult) if c is not None]
        given = input, concat([*columns, gt_box], 1), class_num, background_label
        options = float(overlap_threshold), evaluate_difficult
        self._state = [
            state(f"{unique_name.generate(prefix)}_{suffix}", shape, dtype, 0)
            for suffix, shape, dtype in (
                ("accum_pos_count", [class_num, 1], "int32"),
                ("accum_true_pos", [1, 2], input.dtype),
                ("accum_false_pos", [1, 2], input.dtype),
                ("has_state", [1], "int32"),
            )
        ]
        *sums, self.has_state = self._state
        for scored in sums[1:]:
            scored.shape, scored.lod_level = (-1, 2), 1
        self.cur_map = detection_map(*given, *options, ap_version=ap_version)
        self.accum_map = detection_map(*given, *options, self.has_state, sums, sums, ap_version)
        fill_constant([1], "int32", 1, out=self.has_state)

    def get_map_var(self) -> tuple[Variable, Variable]:
        return self.cur_map, self.accum_map

    def reset(self, executor: Any, reset_program: Program | None = None) -> None:
        """Forget all batches. This also makes the state, if the startup program has not."""
        program = reset_program or Program()
        with program_guard(program):
            for var in map(program.global_block().adopt, self._state):
                fill_constant([abs(size) for size in var.shape], var.dtype, 0, out=var)
        executor.run(program)
