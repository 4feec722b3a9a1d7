"""`paddle.fluid`: static graphs, their executor and their readers."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "executor.compiled": "BuildStrategy CompiledProgram ExecutionStrategy",
        "executor.parallel_executor": "ParallelExecutor",
        "executor.executor": "Executor",
        "executor.places": "CPUPlace CUDAPlace cpu_places cuda_places",
        "executor.scope": "Scope global_scope scope_guard",
        "executor.tensor": "LoDTensor LoDTensorArray Tensor=LoDTensor create_lod_tensor",
        "paddle.fluid.core": "is_compiled_with_cuda",
        "paddle.fluid.data_feeder": "DataFeeder",
        "paddle.fluid.dataset": "DatasetFactory InMemoryDataset QueueDataset",
        "paddle.fluid.framework": "in_dygraph_mode require_version",
        "paddle.fluid.input": "embedding one_hot",
        "paddle.fluid.io": "load load_program_state save set_program_state",
        "paddle.fluid.lod_tensor": "create_random_int_lodtensor",
        "paddle.fluid.transpiler": "memory_optimize release_memory",
        "program.backward": "append_backward gradients",
        "program.graph": """
            Program Variable default_main_program default_startup_program name_scope program_guard
        """,
        "program.layers.io": "data",
        "program.param_attr": "ParamAttr WeightNormParamAttr",
    },
)
__all__ += ["backward", "clip", "contrib", "initializer", "io", "layers", "nets", "optimizer"]
__all__ += ["profiler", "regularizer", "transpiler", "unique_name"]
