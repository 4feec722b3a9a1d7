"""What Paddle implements in C++: places, tensors, scopes and exceptions."""

from feedline.paddle._namespace import namespace
from feedline.program import dtypes


class VarDesc:
    VarType = dtypes.VarType


def get_cuda_device_count() -> int:
    from feedline.executor.cuda.runtime import device_count

    return device_count()


def is_compiled_with_cuda() -> bool:
    """Whether a CUDA place would work. Scripts choose their place by it."""
    return get_cuda_device_count() > 0


__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "executor.places": "CPUPlace CUDAPlace",
        "executor.scope": "Scope _Scope=Scope",
        "executor.tensor": "LoDTensor LoDTensorArray Tensor=LoDTensor",
        "paddle.fluid._predictor.config": "AnalysisConfig",
        "paddle.fluid._predictor.predictor": "AnalysisPredictor create_paddle_predictor",
        "paddle.fluid._predictor.tensors": "PaddleBuf PaddleDType PaddleTensor ZeroCopyTensor",
        "program.errors": "EnforceNotMet",
        "reader.engine.errors": "EOFException",
    },
)
__all__ += ["VarDesc", "get_cuda_device_count", "is_compiled_with_cuda"]
