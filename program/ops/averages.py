"""Running sums of a parameter, from which its average over recent steps follows."""

from typing import Any

from feedline.program.ops.base import Array, Context, Op, Spec

_STATE = "sum_1 sum_2 sum_3 num_accumulates old_num_accumulates num_updates"
_FLUSH_STEPS = 16384  # a sum of more would lose precision


class AverageAccumulates(
    Op,
    type="average_accumulates",
    inputs=" ".join(["param", *(f"in_{name}" for name in _STATE.split())]),
    outputs=" ".join(f"out_{name}" for name in _STATE.split()),
):
    """The first two sums hold the window that is filling, and the third the last full one."""

    average_window: float = 0.0
    min_average_window: int = 10000
    max_average_window: int = 10000

    def infer(self, param: Spec, *state: Spec) -> tuple[Spec, ...]:
        if self.min_average_window > self.max_average_window:
            raise ValueError("min_average_window must not be above max_average_window")
        return state

    def compute(self, ctx: Context, param: Array, *state: Array) -> Any:
        xp, (recent, earlier, last, count, last_count, steps) = ctx.xp, state
        steps += 1
        count += 1
        recent += param
        window = xp.minimum(
            xp.floor(steps.astype("float32") * self.average_window), self.max_average_window
        )
        full = (count >= self.min_average_window) & (count >= window)
        flushed = full | (steps % _FLUSH_STEPS == 0)
        earlier += xp.where(flushed, recent, 0)
        recent[...] = xp.where(flushed, 0, recent)
        for previous, current in ((last, earlier), (last_count, count)):
            previous[...] = xp.where(full, current, previous)
            current[...] = xp.where(full, 0, current)
        return state
