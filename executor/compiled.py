"""Fluid's ways to ask for a program to run on several places."""

import enum
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from feedline.executor.distributed import job
from feedline.executor.places import CPUPlace, CUDAPlace, Place, cpu_places, cuda_places
from feedline.executor.scope import Scope
from feedline.program.graph import Program


class _Options:
    """Takes the hints that change no result, and refuses any other setting by name."""

    _hints: ClassVar[dict[str, Any]]
    _fixed: ClassVar[dict[str, Any]] = {}

    def __init__(self) -> None:
        vars(self).update(self._hints | self._fixed)

    def __setattr__(self, name: str, value: Any) -> None:
        setting = f"{type(self).__name__}.{name}"
        if name in self._fixed and value != self._fixed[name]:
            raise NotImplementedError(f"{setting} = {value!r} is not supported.")
        if name not in vars(self):
            raise AttributeError(f"There is no setting {setting}.")
        vars(self)[name] = value


class BuildStrategy(_Options):
    class ReduceStrategy(enum.Enum):
        AllReduce = 0
        Reduce = 1

    class GradientScaleStrategy(enum.Enum):
        CoeffNumDevice = 0
        One = 1
        Customized = 2

    _hints: ClassVar[dict[str, Any]] = {
        "cache_runtime_context": False,
        "debug_graphviz_path": "",
        "enable_auto_fusion": False,
        "enable_backward_optimizer_op_deps": True,
        "enable_inplace": True,
        "enable_sequential_execution": False,
        "fuse_all_optimizer_ops": False,
        "fuse_all_reduce_ops": True,
        "fuse_bn_act_ops": False,
        "fuse_broadcast_ops": False,
        "fuse_elewise_add_act_ops": False,
        "fuse_relu_depthwise_conv": False,
        "hierarchical_allreduce_inter_nranks": 0,
        "memory_optimize": None,
        "mkldnn_enabled_op_types": frozenset(),
        "nccl_comm_num": 1,
        "reduce_strategy": ReduceStrategy.AllReduce,
        "remove_unnecessary_lock": True,
        "trainer_id": 0,
        "use_hierarchical_allreduce": False,
    }
    _fixed: ClassVar[dict[str, Any]] = {
        "async_mode": False,
        "gradient_scale_strategy": GradientScaleStrategy.CoeffNumDevice,
        "is_distribution": False,
        "num_trainers": 1,
        "sync_batch_norm": False,
        "trainers_endpoints": [],
    }


class ExecutionStrategy(_Options):
    _hints: ClassVar[dict[str, Any]] = {
        "allow_op_delay": False,
        "num_iteration_per_drop_scope": 100,
        "num_threads": 0,
        "use_cuda": True,
        "use_experimental_executor": True,
        "use_thread_barrier": False,
    }
    _fixed: ClassVar[dict[str, Any]] = {"num_iteration_per_run": 1}


class CompiledProgram:
    """Every program is compiled on its first run, so all that this adds is a list of places."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        if not isinstance(program_or_graph, Program):
            raise TypeError(f"CompiledProgram takes a fluid.Program, not {program_or_graph!r}.")
        self._program = program_or_graph
        self.is_data_parallel = False
        self._places: tuple[Place, ...] | None = None
        self._shares_with: CompiledProgram | None = None
        self._scope: Scope | None = None

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: "CompiledProgram | None" = None,
        places: Sequence[Place] | Place | None = None,
    ) -> Self:
        """Run on `places`: by default `cpu_places()` or `cuda_places()`, after the executor's."""
        if self.is_data_parallel:
            raise RuntimeError("with_data_parallel was already called on this CompiledProgram.")
        if loss_name is not None:
            self._program.global_block().var(getattr(loss_name, "name", loss_name))
        if places is not None:
            self._places = (places,) if isinstance(places, Place) else tuple(places)
            if len({type(place) for place in self._places}) != 1:
                raise ValueError(f"places must be all CPU places or all CUDA places, not {places}.")
        self.is_data_parallel, self._shares_with = True, share_vars_from
        return self

    def bind(self, place: Place, scope: Scope) -> tuple[tuple[Place, ...], Scope]:
        """The places and scope to run in, given the executor's. The places are settled once."""
        if self._places is None:
            self._places = tuple(cpu_places() if isinstance(place, CPUPlace) else gpus(place))
        self._scope = (self._shares_with and self._shares_with._scope) or scope
        return self._places, self._scope


def gpus(chosen: CUDAPlace | None = None) -> list[CUDAPlace]:
    """All visible devices, but only one for a rank, since its neighbours see them too."""
    visible = cuda_places()
    if job.current is None or "FLAGS_selected_gpus" in os.environ:
        return visible
    return [chosen or visible[job.current.ranks.local_rank % len(visible)]]
