"""A `__model__` with a changed field gives a model that works, or the documented error."""

import random

import numpy as np
import pytest

from feedline import fluid
from feedline.program.formats import schema
from feedline.program.formats.errors import CheckpointError

L = fluid.layers
NUMBERS = [-(2**31), -3, -1, 0, 1, 2, 3, 7, 2**31 - 1]
FEED = {"image": np.ones((2, 1, 6, 6), "float32"), "ids": np.array([[0], [2]])}


@pytest.fixture
def saved(tmp_path):
    image, ids = fluid.data("image", [None, 1, 6, 6]), fluid.data("ids", [None, 1], "int64")
    maps = L.pool2d(L.batch_norm(L.conv2d(image, 2, 3), act="relu"), 2, pool_stride=2)
    flat = L.reshape(L.transpose(maps, [0, 2, 3, 1]), [-1, 8])
    joined = L.concat([L.slice(flat, [1], [0], [4]), L.embedding(ids, [3, 2])], 1)
    result = L.reduce_sum(L.fc(L.dropout(joined, 0.5), 3, act="softmax"), 1)
    result = L.cond(L.mean(result) > 0, lambda: L.tanh(result), lambda: result * 2)
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    fluid.io.save_inference_model(tmp_path, list(FEED), [result], exe, params_filename="params")
    return (tmp_path / "__model__").read_bytes(), (tmp_path / "params").read_bytes()


def fields(message):
    for field, value in message.ListFields():
        yield message, field.name, value
        if field.type == field.TYPE_MESSAGE:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from fields(part)


def mutated(content, rng):
    """The model with one field cleared, repeated, shortened or given another's value."""
    desc = schema.parse("ProgramDesc", content)
    everything = list(fields(desc))
    message, name, value = rng.choice(everything)
    at = rng.randrange(len(value)) if hasattr(value, "append") else None

    def another(like):
        if isinstance(like, str):
            return rng.choice([v for _, _, v in everything if isinstance(v, str)])
        return type(like)(rng.choice(NUMBERS))

    if rng.random() < 0.15 or hasattr(value, "ListFields"):
        message.ClearField(name)
    elif isinstance(value, int | float | str):
        setattr(message, name, another(value))
    elif rng.random() < 0.25:
        del value[at]
    elif hasattr(value[at], "ListFields") or rng.random() < 0.25:
        value.append(value[at])
    else:
        value[at] = another(value[at])
    return desc.SerializeToString()


def outcome(content, params):
    exe = fluid.Executor(fluid.CPUPlace())
    try:
        program, feeds, targets = fluid.io.load_inference_model(None, exe, content, params)
    except (CheckpointError, NotImplementedError):
        assert fluid.global_scope().find_var("fc_0.w_0") is None
        return "refused"
    try:
        results = exe.run(program, {name: FEED[name] for name in feeds if name in FEED}, targets)
    except (ValueError, fluid.core.EnforceNotMet) as error:
        assert "Declared at" in str(error) or isinstance(error, fluid.core.EnforceNotMet)
        return "does not fit the feed"
    for target, result in zip(targets, results, strict=True):
        assert (result.dtype, result.ndim) == (target.numpy_dtype, len(target.shape))
        assert all(size in (-1, got) for size, got in zip(target.shape, result.shape, strict=True))
    return "ran"


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_a_changed_field_gives_a_working_model_or_a_documented_error(saved):
    content, params = saved
    outcomes = []
    for seed in range(300):
        with fluid.scope_guard(fluid.Scope()):
            outcomes.append(outcome(mutated(content, random.Random(seed)), params))
    assert outcomes.count("refused") > 80 and outcomes.count("ran") > 80


@pytest.mark.parametrize("name", ["strides", "dilations"])
def test_a_window_that_moves_backwards_is_refused(saved, name):
    desc = schema.parse("ProgramDesc", saved[0])
    next(a for op in desc.blocks[0].ops for a in op.attrs if a.name == name).ints[1] = -5
    with pytest.raises(CheckpointError, match="conv2d: stride and dilation must be 1 or more"):
        fluid.io.load_inference_model(None, fluid.Executor(), desc.SerializeToString(), saved[1])
