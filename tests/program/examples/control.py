"""Branches, loops and tensor arrays."""

import numpy as np

from feedline import fluid

L = fluid.layers


def _count(value):
    return L.fill_constant([1], "int64", value)


def _cond(x, flag):
    a, b = x(2, 3), x(2, 3)
    return L.cond(x.given([flag]), lambda: (L.tanh(a * b), b), lambda: (L.square(a), a + 1))


def _sometimes_written(x):
    a = x(3)
    kept, changed = a * 2, a * 3
    for flag, target in (False, kept), (True, changed):
        with L.Switch() as switch, switch.case(x.given([flag])):
            L.assign(L.sin(target) * a, target)
    return kept, changed


def _while(x):
    a, w = x(2, 3), x(3)
    return L.while_loop(
        lambda i, *_: i < 3,
        lambda i, p, q: (i + 1, q, L.tanh(p * w) + q),
        [_count(0), a * 1.5, L.cos(a)],
    )


def _arrays(x):
    a, i = x(2, 3), _count(0)
    items = L.array_write(a, i)
    with L.While(goes_on := i < 2).block():
        item = L.sin(L.array_read(items, i)) * a
        L.array_write(item, L.increment(i), items)
        L.less_than(i, _count(2), cond=goes_on)
    L.array_write(a * a, _count(1), items)
    return (
        *L.tensor_array_to_tensor(items, axis=0),
        L.tensor_array_to_tensor(items, axis=1, use_stack=True)[0],
        L.array_length(items),
        L.is_empty(a),
    )


def _if_else(x, make):
    a, choice = make(x), L.IfElse(x.given([[True], [False], [False], [True], [False]]))
    with choice.true_block():
        choice.output(L.tanh(choice.input(a)))
    with choice.false_block():
        choice.output(L.square(choice.input(a)))
    return choice()


def _static_rnn(x):
    a, boot, w, rnn = x(4, 2, 3), x(2, 3), x(3, 3), L.StaticRNN()
    with rnn.step():
        step, state = rnn.step_input(a), rnn.memory(boot)
        new = L.tanh(L.matmul(state, w) + step)
        rnn.update_memory(state, new)
        rnn.output(new, state * step)
    return rnn()


def _dynamic_rnn(x, static):
    a, boot, w, extra, rnn = x.sequences(3), x(5, 3), x(3, 3), static(x), L.DynamicRNN()
    with rnn.block():
        step, state = rnn.step_input(a), rnn.memory(boot, need_reorder=True)
        fixed = rnn.static_input(extra)
        fixed = L.sequence_pool(fixed, "sum") if fixed.lod_level else fixed
        new = L.tanh(L.matmul(state, w) + step) * fixed
        rnn.update_memory(state, new)
        rnn.output(new, state)
    return rnn()


def _py_func(x):
    a = x(2, 3)
    out = a.block.create_var("out", a.shape, a.dtype)
    L.py_func(np.sin, a, out, lambda a, _, dy: np.cos(a) * np.array(dy))
    return L.Print(out, first_n=1)


EXAMPLES = {
    "cond_true": lambda x: _cond(x, True),
    "cond_false": lambda x: _cond(x, False),
    "sometimes_written": _sometimes_written,
    "while": _while,
    "arrays": _arrays,
    "increment": lambda x: L.square(L.increment(x(1), in_place=False)),
    "if_else": lambda x: _if_else(x, lambda x: x(5, 2)),
    "if_else_on_sequences": lambda x: _if_else(x, lambda x: x.sequences(2)),
    "static_rnn": _static_rnn,
    "dynamic_rnn": lambda x: _dynamic_rnn(x, lambda x: x(5, 3)),
    "dynamic_rnn_as_while": lambda x: _dynamic_rnn(
        x, lambda x: x.sequences(3, lengths=((1, 2, 1, 1, 1),))
    ),
    "py_func": _py_func,
}
