"""Layers that run one block or another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Self

from feedline.program import unique_name
from feedline.program.dtypes import VarType
from feedline.program.errors import user_origin
from feedline.program.exports import export
from feedline.program.graph import Block, Variable, default_main_program
from feedline.program.layers.compare import equal, logical_and, logical_not
from feedline.program.layers.layer import Layer, apply
from feedline.program.layers.structures import assert_same_structure, map_structure
from feedline.program.layers.tensor import assign, fill_constant
from feedline.program.ops.control import blocks, masks

Branch = Callable[[], Any]


def require_condition(value: object, caller: str) -> Variable:
    if not isinstance(value, Variable) or value.dtype != VarType.BOOL:
        raise TypeError(f"{caller} takes a Variable of dtype bool as a condition, not {value!r}.")
    if any(size not in (1, -1) for size in value.shape):
        raise TypeError(f"The condition of {caller} must be one value, but it is {value!r}.")
    return value


@export("layers.control_flow")
class ConditionalBlock:
    def __init__(
        self, inputs: Sequence[Variable], is_scalar_condition: bool = False, name: str | None = None
    ) -> None:
        self.inputs, self.is_scalar_condition = list(inputs), is_scalar_condition

    @contextmanager
    def block(self) -> Iterator[None]:
        outer, origin = default_main_program().current_block(), user_origin()
        with outer.program.in_new_block() as body:
            yield
        op = blocks.ConditionalBlock(
            sub_block=body.idx, is_scalar_condition=self.is_scalar_condition
        )
        outer.append(op, (self.inputs,), (), origin=origin)


def _only_if(condition: Variable) -> AbstractContextManager[None]:
    return ConditionalBlock([condition], is_scalar_condition=True).block()


def _outer_block() -> Block:
    outer = default_main_program().current_block().parent
    assert outer is not None
    return outer


def _brought_out(var: object) -> Variable | None:
    """A variable of the enclosing block that takes the value."""
    if var is None:
        return None
    if not isinstance(var, Variable):
        raise TypeError(f"A branch returns Variables, not {var!r}. Use layers.fill_constant.")
    return assign(var, _outer_block().create_var(unique_name.generate("branch.out"), *var.spec))


@export("layers.control_flow")
def cond(
    pred: Variable,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
) -> Any:
    """What `true_fn` returns if `pred` holds, or else what `false_fn` does. Only that one runs."""
    require_condition(pred, "cond")
    results: list[Any] = []
    for branch, wanted in (true_fn, True), (false_fn, False):
        if branch is None:
            results.append(None)
            continue
        if not callable(branch):
            raise TypeError(f"The branches of cond are functions of no arguments, not {branch!r}.")
        with _only_if(pred if wanted else logical_not(pred)):
            results.append(map_structure(_brought_out, branch()))
    yes, no = results
    if yes is None and no is None:
        return None
    try:
        assert_same_structure(yes, no, check_types=False)
        return map_structure(partial(_selected, pred.astype("int32")), no, yes)
    except ValueError as error:
        raise ValueError(
            f"Incompatible return values of true_fn and false_fn in cond: {error}"
        ) from None


def _selected(mask: Variable, no: Variable | None, yes: Variable | None) -> Variable | None:
    if (no is None) != (yes is None):
        raise ValueError("only one of them returns None.")
    return None if no is None else apply(blocks.SelectInput(), [no, yes], mask)


@export("layers.control_flow")
def case(
    pred_fn_pairs: Sequence[tuple[Variable, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """The first branch whose condition holds; else `default`, or without one the last branch."""
    pairs = _pairs(pred_fn_pairs, Variable, "pred_fn_pairs")
    return _first_of(pairs[:-1] if default is None else pairs, default or pairs[-1][1])


@export("layers.control_flow")
def switch_case(
    branch_index: Variable, branch_fns: Any, default: Branch | None = None, name: str | None = None
) -> Any:
    """The branch of that number; else `default`, or without one the branch numbered highest."""
    if not isinstance(branch_index, Variable) or branch_index.numpy_dtype.kind not in "iu":
        raise TypeError(f"branch_index must be an integer Variable, not {branch_index!r}.")
    if isinstance(branch_fns, dict):
        branch_fns = list(branch_fns.items())
    elif isinstance(branch_fns, list | tuple) and all(map(callable, branch_fns)):
        branch_fns = list(enumerate(branch_fns))
    pairs = _pairs(branch_fns, int, "branch_fns")
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"A number appears twice in branch_fns: {[key for key, _ in pairs]}.")
    if default is None:
        *pairs, (_, default) = sorted(pairs)
    index = branch_index.astype("int64")
    tests = [(equal(index, fill_constant([1], "int64", key)), branch) for key, branch in pairs]
    return _first_of(tests[::-1], default)  # Paddle's order, which numbers the layers inside


def _pairs(given: object, kind: type, argument: str) -> list[tuple[Any, Branch]]:
    pairs = list(given) if isinstance(given, list | tuple) else []
    fits = (isinstance(p, tuple) and len(p) == 2 and isinstance(p[0], kind) for p in pairs)
    if not (pairs and all(fits) and all(callable(pair[1]) for pair in pairs)):
        raise TypeError(f"{argument} must list ({kind.__name__}, function) tuples, not {given!r}.")
    return pairs


def _first_of(pairs: Sequence[tuple[Variable, Branch]], default: Branch) -> Any:
    if not callable(default):
        raise TypeError(f"default must be a function of no arguments, not {default!r}.")
    if not pairs:
        return default()
    return cond(*pairs[0], partial(_first_of, pairs[1:], default))


@export("layers.control_flow")
class Switch:
    """Runs the first `case` whose condition holds. Cases give results by assigning to variables."""

    def __init__(self, name: str | None = None) -> None:
        self._is_open = False
        self._none_so_far: Variable | None = None

    def __enter__(self) -> Self:
        self._is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False

    def case(self, condition: Variable) -> AbstractContextManager[None]:
        if not self._is_open:
            raise ValueError("Call case() inside `with Switch() as switch:`.")
        earlier, fails = self._none_so_far, logical_not(require_condition(condition, "case"))
        self._none_so_far = fails if earlier is None else logical_and(earlier, fails)
        return _only_if(condition if earlier is None else logical_and(earlier, condition))

    def default(self) -> AbstractContextManager[None]:
        if self._none_so_far is None:
            raise ValueError("A Switch needs a case() before its default().")
        return _only_if(self._none_so_far)


@export("layers.control_flow")
def split_lod_tensor(input: Variable, mask: Variable, level: int = 0) -> tuple[Variable, Variable]:
    """The entries whose mask is true, and the others."""
    yes, no = Layer("split_lod_tensor").apply(masks.SplitByMask(level=level), input, mask)
    return yes, no


@export("layers.control_flow")
def merge_lod_tensor(
    in_true: Variable, in_false: Variable, x: Variable, mask: Variable, level: int = 0
) -> Variable:
    return apply(masks.MergeByMask(level=level), x, mask, in_true, in_false)


@export("layers.control_flow")
class IfElse:
    """Sends each row of a batch through one of two blocks, by a mask of shape [N, 1]."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        if not isinstance(cond, Variable):
            raise TypeError(f"IfElse takes a Variable of booleans, not {cond!r}.")
        self.cond = cond
        self._side: bool | None = None
        self._parts: dict[str, tuple[Variable, Variable]] = {}
        self._outputs: dict[bool, list[Any]] = {True: [], False: []}

    def true_block(self) -> AbstractContextManager[None]:
        return self._block(True)

    def false_block(self) -> AbstractContextManager[None]:
        return self._block(False)

    @contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        if self._side is not None:
            raise ValueError("The blocks of an IfElse cannot be inside each other.")
        self._side = side
        with ConditionalBlock([self.cond]).block():
            yield
        self._side = None
        if not self._outputs[side]:
            raise ValueError("Call output() inside each block of an IfElse.")

    def _current_side(self, method: str) -> bool:
        if self._side is None:
            raise ValueError(f"Call IfElse.{method}() inside true_block() or false_block().")
        return self._side

    def input(self, x: Variable) -> Variable:
        side = self._current_side("input")
        if x.name not in self._parts:
            layer = Layer("ifelse_input", block=_outer_block())
            self._parts[x.name] = layer.apply(masks.SplitByMask(), x, self.cond)
        return self._parts[x.name][0 if side else 1]

    def output(self, *outs: Variable) -> None:
        self._outputs[self._current_side("output")] += map(_brought_out, outs)

    def __call__(self) -> list[Variable]:
        yes, no = self._outputs.values()
        if self._side is not None or not (yes or no):
            raise ValueError("Call an IfElse after its true_block() or false_block().")
        if not (yes and no):
            return yes or no
        if len(yes) != len(no):
            raise ValueError(f"The blocks of an IfElse have {len(yes)} and {len(no)} outputs.")
        pairs = zip(yes, no, strict=True)
        return [merge_lod_tensor(a, b, x=self.cond, mask=self.cond) for a, b in pairs]
