"""Runs the model that an `AnalysisConfig` names."""

import copy
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from feedline.executor.executor import Executor
from feedline.executor.places import CPUPlace, CUDAPlace
from feedline.executor.scope import Scope
from feedline.executor.tensor import LoDTensor
from feedline.paddle.fluid._predictor.config import AnalysisConfig
from feedline.paddle.fluid._predictor.tensors import PaddleTensor, ZeroCopyTensor
from feedline.paddle.fluid.io._inference import load_model
from feedline.program.unsupported import NamesWhatItLacks


class AnalysisPredictor(NamesWhatItLacks):
    def __init__(self, config: AnalysisConfig) -> None:
        if not isinstance(config, AnalysisConfig):
            raise TypeError(f"A predictor is made from an AnalysisConfig, not {config!r}.")
        place = CUDAPlace(config.gpu_device_id()) if config.use_gpu() else CPUPlace()
        self._executor, self._scope = Executor(place), Scope()
        self._model = load_model(*_files(config), place, self._scope)
        self._by_name: bool = config.specify_input_name()
        self._make_tensors()

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        """The inputs go in the model's order, or by name after `switch_specify_input_names`."""
        names = [each.name for each in inputs] if self._by_name else self._model.feeds
        if len(inputs) != len(names) or sorted(names) != sorted(self._model.feeds):
            raise ValueError(
                f"The model takes {self.get_input_names()}, but run() got {len(inputs)} tensors, "
                f"named {[each.name for each in inputs]}."
            )
        tensors = (LoDTensor(each.as_ndarray(), each.lod) for each in inputs)
        results = self._run(dict(zip(names, tensors, strict=True)))
        return [PaddleTensor(np.array(value), name, value.lod()) for name, value in results.items()]

    def zero_copy_run(self) -> bool:
        """Run on what the input tensors hold, and leave the results in the output tensors."""
        feed = {name: each.tensor for name, each in self._inputs.items()}
        if unset := [name for name, tensor in feed.items() if not tensor._is_initialized()]:
            raise RuntimeError(f"Call get_input_tensor(name).copy_from_cpu first, for {unset}.")
        for name, value in self._run(feed).items():
            self._outputs[name].tensor = value
        return True

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_tensor(self, name: str) -> ZeroCopyTensor:
        return _named(self._inputs, name)

    def get_output_tensor(self, name: str) -> ZeroCopyTensor:
        return _named(self._outputs, name)

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        block = self._model.program.global_block()
        return {name: list(block.var(name).shape) for name in self._inputs}

    def clone(self) -> Self:
        """A predictor for another thread, which shares this one's parameters."""
        other = copy.copy(self)
        other._scope = self._scope.new_scope()
        other._model = self._model._replace(program=self._model.program.clone())  # own plans
        other._make_tensors()
        return other

    def _make_tensors(self) -> None:
        self._inputs = {name: ZeroCopyTensor(name) for name in self._model.feeds}
        self._outputs = {name: ZeroCopyTensor(name) for name in self._model.fetches}

    def _run(self, feed: Mapping[str, LoDTensor]) -> dict[str, LoDTensor]:
        program, _, fetches = self._model
        values = self._executor.run(program, feed, fetches, scope=self._scope, return_numpy=False)
        return dict(zip(fetches, values, strict=True))


def create_paddle_predictor(config: AnalysisConfig) -> AnalysisPredictor:
    return AnalysisPredictor(config)


def _files(config: AnalysisConfig) -> tuple[Any, Any, Any]:
    """The folder and the two files, as `load_inference_model` takes them."""
    if config._buffers:
        return None, *config._buffers
    if config.model_dir():
        return config.model_dir(), None, None
    model, params = config.prog_file(), config.params_file()
    if not model:
        raise ValueError("The AnalysisConfig names no model. Give it a folder, or two files.")
    if params and os.path.dirname(params) != os.path.dirname(model):
        return None, Path(model).read_bytes(), Path(params).read_bytes()
    return os.path.dirname(model) or ".", model, params or None


def _named(tensors: Mapping[str, ZeroCopyTensor], name: str) -> ZeroCopyTensor:
    if name not in tensors:
        raise ValueError(f"There is no tensor {name!r} here. The names are {list(tensors)}.")
    return tensors[name]
