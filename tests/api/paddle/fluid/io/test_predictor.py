"""The predictor gives what `Executor.run` gives."""

import numpy as np
import pytest

from feedline import fluid

core = fluid.core
X = np.arange(6, dtype="float32").reshape(3, 2)
SHIFT = np.ones((2, 4), "float32")
LOD = [[0, 1, 3]]


@pytest.fixture
def expected(tmp_path):
    x, shift = fluid.data("x", [None, 2], lod_level=1), fluid.data("shift", [None, 4])
    out = fluid.layers.sequence_pool(fluid.layers.fc(x, 4), "sum") + shift
    exe = fluid.Executor(fluid.CPUPlace())
    with fluid.scope_guard(fluid.Scope()):
        exe.run(fluid.default_startup_program())
        fluid.io.save_inference_model(tmp_path / "many", ["x", "shift"], [out], exe)
        fluid.io.save_inference_model(tmp_path, ["x", "shift"], [out], exe, None, "model", "params")
        return exe.run(feed={"x": fluid.LoDTensor(X, LOD), "shift": SHIFT}, fetch_list=[out])[0]


def test_tensors_go_in_order_or_by_name(tmp_path, expected):
    config = core.AnalysisConfig(str(tmp_path / "many"))
    config.disable_gpu()
    shift = core.PaddleTensor()
    shift.name, shift.shape, shift.data = "shift", [2, 4], core.PaddleBuf([1.0] * 8)
    inputs = [core.PaddleTensor(X, "x", LOD), shift]
    (result,) = core.create_paddle_predictor(config).run(inputs)
    np.testing.assert_allclose(result.as_ndarray(), expected)
    config.switch_specify_input_names(True)
    predictor = core.create_paddle_predictor(config)
    assert predictor.run(inputs[::-1])[0].data.float_data() == result.data.float_data()
    assert fluid.global_scope().find_var("fc_0.w_0") is None
    with pytest.raises(ValueError, match=r"takes \['x', 'shift'\]"):
        predictor.run(inputs[:1])


def test_zero_copy_tensors_belong_to_one_clone(tmp_path, expected):
    config = core.AnalysisConfig(str(tmp_path / "model"), str(tmp_path / "params"))
    config.switch_use_feed_fetch_ops(False)
    first = core.create_paddle_predictor(config)
    predictor = first.clone()
    output = predictor.get_output_tensor(*predictor.get_output_names())
    x, shift = map(predictor.get_input_tensor, predictor.get_input_names())
    x.copy_from_cpu(X)
    x.set_lod(LOD)
    shift.copy_from_cpu(SHIFT)
    predictor.zero_copy_run()
    np.testing.assert_allclose(output.copy_to_cpu(), expected)
    with pytest.raises(RuntimeError, match="copy_from_cpu first"):
        first.zero_copy_run()
