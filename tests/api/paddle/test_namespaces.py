"""Paddle's modules: which names they have, and what they say about the rest."""

import importlib
import operator
import pkgutil

import pytest

from feedline import fluid, paddle
from feedline.program.exports import EXPORTS, export

# What real Fluid scripts use most.
COMMON = {
    "paddle.fluid": """
        BuildStrategy CPUPlace CUDAPlace CompiledProgram DataFeeder ExecutionStrategy Executor
        LoDTensor ParallelExecutor ParamAttr Program Scope Tensor Variable
        backward.append_backward compiler.BuildStrategy compiler.CompiledProgram cpu_places
        create_lod_tensor cuda_places data default_main_program default_startup_program embedding
        executor.Executor framework.Parameter global_scope is_compiled_with_cuda load
        load_program_state memory_optimize name_scope one_hot parallel_executor.ExecutionStrategy
        param_attr.ParamAttr program_guard require_version save scope_guard set_program_state
        transpiler.memory_optimize unique_name.generate unique_name.guard
        wrapped_decorator.signature_safe_contextmanager
    """,
    "paddle.fluid.core": """
        CPUPlace CUDAPlace EOFException LoDTensor Scope get_cuda_device_count
        is_compiled_with_cuda
    """,
    "paddle.fluid.initializer": """
        Constant ConstantInitializer MSRA MSRAInitializer Normal NormalInitializer
        NumpyArrayInitializer TruncatedNormal TruncatedNormalInitializer Uniform
        UniformInitializer Xavier XavierInitializer
    """,
    "paddle.fluid.io": """
        DataLoader.from_generator PyReader batch get_program_parameter is_parameter is_persistable
        load load_inference_model load_params load_persistables load_program_state load_vars save
        save_inference_model save_params save_persistables save_vars set_program_state shuffle
    """,
    "paddle.fluid.layers": """
        abs accuracy argmax assign auc batch_norm cast clip concat control_flow.less_than conv2d
        conv2d_transpose cos_sim cosine_decay create_global_var create_parameter
        create_py_reader_by_data cross_entropy data dropout elementwise_add elementwise_div
        elementwise_max elementwise_min elementwise_mul elementwise_sub embedding exp expand
        exponential_decay fc fill_constant fill_constant_batch_size_like flatten gather
        inverse_time_decay io.data io.py_reader l2_normalize label_smooth leaky_relu
        learning_rate_scheduler.noam_decay less_than linear_lr_warmup log log_loss matmul mean
        natural_exp_decay nn.fc noam_decay one_hot ops.sigmoid piecewise_decay polynomial_decay
        pool2d py_reader read_file reduce_max reduce_mean reduce_sum relu relu6 reshape scale
        sequence_conv sequence_first_step sequence_last_step sequence_pool sequence_unpad shape
        sigmoid sigmoid_cross_entropy_with_logits slice softmax softmax_with_cross_entropy split
        sqrt square square_error_cost squeeze stack sum sums tanh tensor.concat topk transpose
        unsqueeze
    """,
    "paddle.fluid.nets": "simple_img_conv_pool img_conv_group sequence_conv_pool",
    "paddle.fluid.optimizer": """
        Adagrad AdagradOptimizer Adam AdamOptimizer Momentum MomentumOptimizer RMSProp
        RMSPropOptimizer SGD SGDOptimizer
    """,
    "paddle.fluid.regularizer": "L2Decay L1Decay L2DecayRegularizer L1DecayRegularizer",
    "paddle": "batch reader.shuffle",
    "paddle.dataset": "mnist uci_housing cifar imikolov imdb movielens",
    "paddle.fluid.clip": """
        GradientClipByGlobalNorm GradientClipByNorm GradientClipByValue set_gradient_clip
    """,
    "paddle.fluid.metrics": "Accuracy Auc",
    "paddle.fluid.framework": """
        Program Variable cpu_places cuda_places default_main_program default_startup_program
        name_scope program_guard
    """,
}
FOUND = pkgutil.walk_packages(paddle.__path__, "feedline.paddle.")
PUBLIC = ["feedline.paddle", *(module.name for module in FOUND if "._" not in module.name)]


@pytest.mark.parametrize("name", COMMON)
def test_the_common_names_resolve(name):
    module = importlib.import_module(f"feedline.{name}")
    assert all(operator.attrgetter(path)(module) is not None for path in COMMON[name].split())


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_has_what_it_lists_and_names_what_it_lacks(name):
    module = importlib.import_module(name)
    assert [entry for entry in module.__all__ if not hasattr(module, entry)] == []
    with pytest.raises(AttributeError, match=r"\.no_such_name is not supported"):
        _ = module.no_such_name


def test_a_family_that_is_left_out_says_so_only_when_called():
    """PaddleDetection looks up every layer like this, whichever detector it trains."""
    named = fluid.layers.detection.generate_proposals
    layer = getattr(importlib.import_module(named.__module__), named.__name__)
    with pytest.raises(NotImplementedError, match="two-stage detection is out of scope"):
        layer()


def test_version_checks_see_the_last_release_of_fluid():
    assert paddle.__version__ == "1.8.5"
    fluid.require_version("1.6")
    fluid.require_version("1.8.5", "1.10.0")
    for bounds in [("2.0.0",), ("1.6", "1.8.4")]:
        with pytest.raises(RuntimeError, match=r"behaves as 1\.8\.5"):
            fluid.require_version(*bounds)


def test_a_star_import_brings_the_submodules():
    names = {}
    exec("from feedline.paddle.fluid import *", names)
    assert (names["layers"], names["io"], names["data"]) == (fluid.layers, fluid.io, fluid.data)


def test_a_layer_is_found_in_whichever_submodule_its_version_of_paddle_had_it():
    assert fluid.layers.nn.cross_entropy is fluid.layers.loss.cross_entropy
    assert fluid.layers.control_flow.assign is fluid.layers.tensor.assign


def test_an_exported_layer_is_in_its_submodule_and_in_layers(monkeypatch):
    assert fluid.layers.__all__  # loads the real ones, so that they outlast the patch
    monkeypatch.setitem(EXPORTS, "layers.loss", dict(EXPORTS["layers.loss"]))
    layer = export("layers.loss", "new_loss")(lambda x: x)
    assert "new_loss" in fluid.layers.__all__
    assert "new_loss" not in fluid.layers.nn.__all__
    assert fluid.layers.loss.new_loss is fluid.layers.new_loss is layer
    del fluid.layers.loss.new_loss, fluid.layers.new_loss


def test_nested_structures_are_flattened_and_rebuilt():
    utils, nest = fluid.layers.utils, [1, ({"b": 2, "a": 3},)]
    assert utils.flatten(nest) == [1, 3, 2]
    assert utils.map_structure(operator.add, nest, nest) == [2, ({"b": 4, "a": 6},)]
    with pytest.raises(ValueError, match="not nested alike"):
        utils.assert_same_structure(nest, [1, ({"b": 2},)])
