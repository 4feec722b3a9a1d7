"""Which model a predictor runs, and where."""

import enum
import os
from collections.abc import Callable
from typing import Any

from feedline.program.unsupported import NamesWhatItLacks, unsupported


def _hint(name: str) -> Callable[..., None]:
    """A method that tunes Paddle's engines. It changes no result, so it is only remembered."""

    def remember(self: "AnalysisConfig", value: Any = True, *args: Any, **kwargs: Any) -> None:
        self._hints[name] = kwargs.get("x", value)

    return remember


def _hinted(name: str, default: Any) -> Callable[["AnalysisConfig"], Any]:
    return lambda self: self._hints.get(name, default)


class AnalysisConfig(NamesWhatItLacks):
    """Takes a model's folder, or its two files, or another config to copy."""

    class Precision(enum.Enum):
        Float32 = 0
        Int8 = 1
        Half = 2

    def __init__(
        self, model: "str | AnalysisConfig" = "", params_file: str | None = None, /
    ) -> None:
        self._model_dir = self._prog_file = self._params_file = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._gpu: int | None = None
        self._hints: dict[str, Any] = {}
        if isinstance(model, AnalysisConfig):
            vars(self).update(vars(model), _hints=dict(model._hints))
        else:
            self.set_model(model, params_file)

    def set_model(self, model: str, params_file: str | None = None, /) -> None:
        if params_file is None:
            self._model_dir = os.fspath(model)
        else:
            self._prog_file, self._params_file = os.fspath(model), os.fspath(params_file)

    def set_prog_file(self, path: str) -> None:
        self._prog_file = os.fspath(path)

    def set_params_file(self, path: str) -> None:
        self._params_file = os.fspath(path)

    def set_model_buffer(
        self, prog: bytes, prog_size: int, params: bytes, params_size: int
    ) -> None:
        self._buffers = prog[:prog_size], params[:params_size]

    def model_dir(self) -> str:
        return self._model_dir

    def prog_file(self) -> str:
        return self._prog_file

    def params_file(self) -> str:
        return self._params_file

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def enable_use_gpu(self, memory_pool_init_size_mb: int, device_id: int = 0) -> None:
        self._gpu = device_id

    def disable_gpu(self) -> None:
        self._gpu = None

    def use_gpu(self) -> bool:
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        return self._gpu or 0

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 20,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: Precision = Precision.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
    ) -> None:
        """The model runs on feedline's own kernels all the same."""
        if precision_mode is not self.Precision.Float32:
            raise unsupported(f"AnalysisConfig.{precision_mode}", "models run in float32")

    delete_pass = set_mkldnn_cache_capacity = set_mkldnn_op = set_optim_cache_dir = _hint("")
    enable_memory_optim = enable_profile = switch_ir_debug = _hint("")
    disable_glog_info, glog_info_disabled = _hint("quiet"), _hinted("quiet", False)
    enable_mkldnn, mkldnn_enabled = _hint("mkldnn"), _hinted("mkldnn", False)
    switch_ir_optim, ir_optim = _hint("passes"), _hinted("passes", True)
    switch_specify_input_names, specify_input_name = _hint("named"), _hinted("named", False)
    switch_use_feed_fetch_ops, use_feed_fetch_ops_enabled = _hint("feed"), _hinted("feed", True)
    set_cpu_math_library_num_threads = _hint("threads")
    cpu_math_library_num_threads = _hinted("threads", 1)
