"""DynamicRNN as Paddle builds it: a `while` over tensor arrays.

Model files need this form, and so do steps that are sequences themselves.
"""

import itertools
from typing import Any

from feedline.program.dtypes import VarType
from feedline.program.graph.block import Block
from feedline.program.graph.operator import Operator
from feedline.program.graph.variable import Variable
from feedline.program.ops.base import Op
from feedline.program.ops.compare import LessThan
from feedline.program.ops.control import ranks
from feedline.program.ops.control.arrays import ReadFromArray, WriteToArray, as_array
from feedline.program.ops.control.blocks import While
from feedline.program.ops.fill import FillConstant
from feedline.program.ops.math import Increment


def rewrite_as_while(outer: Block, operator: Operator, level: int = 0) -> None:
    """Replace a `dynamic_recurrent` operator, which steps through LoD level `level`."""
    rnn: Any = operator.op
    inner: Block = outer.program.blocks[rnn.sub_block]
    numbers = itertools.count()

    def name() -> str:
        return f"dynamic_rnn@{inner.idx}.tmp_{next(numbers)}"

    def add(block: Block, op: Op, *inputs: Any, out: Variable | None = None) -> Any:
        return block.apply(op, inputs, name, out, origin=operator.origin)

    at = outer.ops.index(operator)
    later, outer.ops = outer.ops[at + 1 :], outer.ops[:at]
    step, inner.ops = inner.ops, []
    sequences, boots = ([outer.var(n) for n in names] for names in operator.inputs[:2])

    table = add(outer, ranks.MakeRankTable(level=level), sequences[0])
    length = add(outer, ranks.MaxSequenceLength(), table)
    i = add(outer, FillConstant.of([1], VarType.INT64, 0))
    goes_on = add(outer, LessThan(), i, length)
    for x, own in zip(sequences, rnn.step_inputs, strict=True):
        steps = add(outer, ranks.SplitIntoSteps(), x, table)
        add(inner, ReadFromArray(), steps, i, out=inner.var(own))
    memories = []
    for boot, old, new, reorder in zip(
        boots, rnn.ex_states, rnn.states, rnn.reordered, strict=True
    ):
        state = add(outer, ranks.ReorderByRank(), boot, table) if reorder else boot
        if old != new:
            history = outer.create_var(name(), *as_array(state.spec))
            add(outer, WriteToArray(), state, i, history, out=history)
            memories.append((history, inner.var(new)))
            state = add(inner, ReadFromArray(), history, i)
        add(inner, ranks.ShrinkMemory(), state, i, table, out=inner.var(old))

    inner.ops += step
    results = [inner.var(own) for own in rnn.step_outputs]
    arrays = [outer.create_var(name(), *as_array(result.spec)) for result in results]
    for result, array in zip(results, arrays, strict=True):
        add(inner, WriteToArray(), result, i, array, out=array)
    add(inner, Increment(), i, out=i)
    for history, value in memories:
        add(inner, WriteToArray(), value, i, history, out=history)
    add(inner, LessThan(), i, length, out=goes_on)

    outer.append(While(sub_block=inner.idx), (goes_on,), (), origin=operator.origin)
    for array, whole in zip(arrays, operator.outputs[0], strict=True):
        add(outer, ranks.JoinSteps(), array, table, out=outer.var(whole))
    outer.ops += later
