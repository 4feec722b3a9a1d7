"""Fluid's older way to run a program on several places."""

from collections.abc import Sequence
from typing import Any

from feedline.executor.compiled import BuildStrategy, CompiledProgram, ExecutionStrategy, gpus
from feedline.executor.executor import Executor
from feedline.executor.places import CPUPlace, CUDAPlace, cpu_places
from feedline.executor.scope import Scope, global_scope
from feedline.program.graph import Program, default_main_program


class ParallelExecutor:
    """The older spelling of `Executor.run` on `CompiledProgram.with_data_parallel`."""

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:
        if num_trainers != 1:
            raise NotImplementedError(
                "ParallelExecutor(num_trainers=...) is not supported. Call "
                "feedline.distributed.init() and launch with mpiexec instead."
            )
        places: Sequence[CPUPlace | CUDAPlace] = gpus() if use_cuda else cpu_places()
        self.device_count = len(places)
        self._scope: Scope = share_vars_from._scope if share_vars_from else scope or global_scope()
        self._executor = Executor(places[0])
        compiled = CompiledProgram(main_program or default_main_program())
        self._compiled = compiled.with_data_parallel(loss_name, places=places)

    def run(
        self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True
    ) -> list[Any]:
        feed = feed_dict if feed is None else feed
        return self._executor.run(
            self._compiled, feed, fetch_list, scope=self._scope, return_numpy=return_numpy
        )

    def drop_local_exe_scopes(self) -> None:
        """Temporaries do not pile up here, so there is nothing to drop."""
