import os

import numpy as np
import pytest

from feedline import fluid
from feedline.program.formats import operators, schema
from feedline.program.formats.errors import CheckpointError
from tests.mutations import allocating_under, mutations

io = fluid.io


@pytest.fixture
def folder(net, tmp_path):
    io.save_inference_model(tmp_path / "model", ["x"], [net.chances], net.exe, net.main)
    return tmp_path / "model"


def predict(net, *arguments, **options):
    with fluid.scope_guard(fluid.Scope()):
        program, feeds, targets = io.load_inference_model(*arguments, net.exe, **options)
        return net.exe.run(program, dict.fromkeys(feeds, net.feed["x"]), targets)


def edit_model(folder, edit):
    desc = schema.parse("ProgramDesc", (folder / "__model__").read_bytes())
    edit(desc.blocks[0])
    (folder / "__model__").write_bytes(desc.SerializeToString())


def test_a_training_program_is_exported_as_its_test_clone_and_left_unchanged(net, tmp_path):
    before = str(net.main)
    io.save_inference_model(tmp_path, "x", net.chances, net.exe, net.main, "graph", "weights")
    assert str(net.main) == before
    assert sorted(os.listdir(tmp_path)) == ["graph", "weights"]
    expected = net.exe.run(net.main.clone(for_test=True), net.feed, [net.chances])
    names = {"model_filename": "graph", "params_filename": "weights"}
    np.testing.assert_allclose(predict(net, tmp_path, **names), expected, rtol=1e-6)
    contents = {key: (tmp_path / name).read_bytes() for key, name in names.items()}
    np.testing.assert_allclose(predict(net, None, **contents), expected, rtol=1e-6)


def test_a_loaded_model_can_be_exported_again(net, folder, tmp_path):
    with fluid.unique_name.guard():
        program, feeds, targets = io.load_inference_model(folder, net.exe)
        io.save_inference_model(tmp_path / "again", feeds, targets, net.exe, program)
    np.testing.assert_array_equal(predict(net, tmp_path / "again"), predict(net, folder))


def test_a_readers_outputs_can_be_the_feeds(net, tmp_path):
    with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()):
        reader = fluid.layers.py_reader(2, [[-1, 3], [-1, 1]], ["float32", "int64"])
        x, _ = fluid.layers.read_file(reader)
        doubled = fluid.layers.scale(x, 2)
    net.exe.run(startup)
    io.save_inference_model(tmp_path, [x.name], [doubled], net.exe, main)
    np.testing.assert_array_equal(predict(net, tmp_path), [2 * net.feed["x"]])


def test_a_forgotten_feed_is_named(net, tmp_path):
    with pytest.warns(UserWarning, match="also needs label"):
        io.save_inference_model(tmp_path, ["x"], [net.loss], net.exe, net.main)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda block: setattr(block.ops[1], "type", "psroi_pool"), "op psroi_pool"),
        (
            lambda block: block.ops[1].attrs.append(
                operators.encode_attribute("fuse_relu", "b", 1)
            ),
            "fuse_relu=True of op mul",
        ),
        (
            lambda block: block.ops[1].attrs.append(operators.encode_attribute("novel", "i", 0)),
            "novel=0 of op mul",
        ),
        (
            lambda block: block.ops[1].inputs.add(parameter="Bias", arguments=["x"]),
            "input Bias of op mul",
        ),
    ],
)
def test_whatever_could_change_results_is_refused_by_name(net, folder, edit, named):
    edit_model(folder, edit)
    with pytest.raises(NotImplementedError, match=rf"__model__ .*{named}"):
        predict(net, folder)


def test_a_name_in_a_model_cannot_lead_outside_its_folder(net, folder):
    def add_variable(block):
        block.vars.append(next(var for var in block.vars if var.name == "fc_0.b_0"))
        block.vars[-1].name = "../outside"

    (folder.parent / "outside").write_bytes((folder / "fc_0.b_0").read_bytes())
    edit_model(folder, add_variable)
    with pytest.raises(CheckpointError, match=r"'\.\./outside' does not lead to a file inside"):
        predict(net, folder)


def test_a_mutated_model_loads_whole_or_gives_an_error_and_changes_nothing(net, folder):
    content, refused = (folder / "__model__").read_bytes(), 0
    with allocating_under(16 << 20):
        for mutated in mutations(content, 400):
            (folder / "__model__").write_bytes(mutated)
            with fluid.scope_guard(scope := fluid.Scope()):
                try:
                    io.load_inference_model(folder, net.exe)
                except (CheckpointError, NotImplementedError) as error:
                    refused += 1
                    assert str(folder) in str(error)
                    assert scope.find_var("net/in.w_0") is None
                else:
                    assert scope.find_var("net/in.w_0") is not None
    assert refused > 200


def test_a_boolean_target_is_exported(net, tmp_path):
    with fluid.program_guard(main := fluid.Program()):
        positive = fluid.data("x", [None, 3]) > 0
    io.save_inference_model(tmp_path, ["x"], [positive], net.exe, main)
    assert b"assign" in (tmp_path / "__model__").read_bytes()  # Paddle's scale takes no booleans
    np.testing.assert_array_equal(predict(net, tmp_path), [net.feed["x"] > 0], strict=True)


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("mkldnn_data_type", "s", "float32"), ("use_addto", "b", 1), ("Out0_threshold", "f", 6)],
)
def test_an_attribute_that_changes_no_result_is_passed_over(net, folder, name, field, value):
    expected, attribute = predict(net, folder), operators.encode_attribute(name, field, value)
    edit_model(folder, lambda block: [op.attrs.append(attribute) for op in block.ops])
    np.testing.assert_array_equal(predict(net, folder), expected)
