"""The parts of Paddle 1.8.5 that feedline lacks. Importing one succeeds, and using it raises.

Projects import `fleet` or `dygraph` at the top of a file, and then use it only behind a flag.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from feedline.program.unsupported import UnsupportedName, unsupported

__all__ = ["Absent", "UnsupportedName", "reason_for", "unsupported", "unsupported_names"]

# Under `paddle`, with all that lies below them. What feedline does have there comes first.
_LACKING = {
    "Paddle's distributed training is out of scope, but feedline.distributed does data "
    "parallelism": """
        distributed fluid.DistributeTranspiler fluid.DistributeTranspilerConfig fluid.HashName
        fluid.RoundRobin fluid.communicator fluid.contrib.utils fluid.distribute_lookup_table
        fluid.distributed fluid.incubate.fleet fluid.layers.collective
        fluid.transpiler.DistributeTranspiler fluid.transpiler.DistributeTranspilerConfig
        fluid.transpiler.HashName fluid.transpiler.RoundRobin fluid.transpiler.collective
        fluid.transpiler.details fluid.transpiler.distribute_transpiler
        fluid.transpiler.geo_sgd_transpiler fluid.transpiler.ps_dispatcher
    """,
    "dygraph is out of scope": """
        complex fluid.Layer fluid.VarBase fluid.disable_dygraph fluid.dygraph fluid.dygraph_utils
        fluid.enable_dygraph fluid.enable_imperative fluid.framework.dygraph_only
        fluid.load_dygraph fluid.save_dygraph hapi incubate
    """,
    "quantisation and compression are out of scope": """
        fluid.contrib.Compressor fluid.contrib.QuantizeTranspiler fluid.contrib.quantize
        fluid.contrib.slim fluid.core.Graph fluid.framework.IrGraph
    """,
    "two-stage detection is out of scope": """
        fluid.layers.box_decoder_and_assign fluid.layers.collect_fpn_proposals
        fluid.layers.distribute_fpn_proposals fluid.layers.generate_mask_labels
        fluid.layers.generate_proposal_labels fluid.layers.generate_proposals
        fluid.layers.prroi_pool fluid.layers.psroi_pool fluid.layers.roi_perspective_transform
        fluid.layers.rpn_target_assign
    """,
    "SSD and YOLOv3 are the detectors that run": """
        fluid.layers.retinanet_detection_output fluid.layers.retinanet_target_assign
    """,
    "custom C++ ops are out of scope": "fluid.load_op_library sysconfig",
    "": """
        common_ops_import dataset.mq2007 dataset.sentiment dataset.voc2012 dataset.wmt14
        fluid.DataFeedDesc fluid.annotations fluid.contrib.decoder fluid.contrib.extend_optimizer
        fluid.contrib.model_stat fluid.contrib.op_frequence fluid.data_feed_desc fluid.debugger
        fluid.default_scope_funcs fluid.device_worker fluid.graphviz fluid.install_check
        fluid.layer_helper_base fluid.layers.device fluid.layers.distributions
        fluid.layers.layer_function_generator fluid.layers.math_op_patch fluid.log_helper
        fluid.multiprocess_utils fluid.net_drawer fluid.op fluid.proto fluid.trainer_desc
        fluid.trainer_factory utils
    """,
}
_REASONS = {f"paddle.{name}": why for why, names in _LACKING.items() for name in names.split()}


def reason_for(name: str) -> str | None:
    """Why feedline lacks this part of Paddle, perhaps ""; None if it is not one of those parts."""
    while name and name not in _REASONS:
        name = name.rpartition(".")[0]
    return _REASONS.get(name)


class Absent(ModuleType):
    """Stands for a module, or for anything in one: an import cannot tell which it is."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__path__ = []

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(self.__name__, reason_for(self.__name__) or "")

    __getitem__ = __index__ = __iter__ = __call__

    def __mro_entries__(self, bases: object) -> tuple[type]:
        """A class may derive from it, and fails when it is instantiated."""
        return (type(self.__name__, (), {"__new__": staticmethod(self.__call__)}),)

    def __reduce__(self) -> tuple[Any, ...]:
        return Absent, (self.__name__,)

    def __repr__(self) -> str:
        return f"<{self.__name__}, which feedline does not support>"


def unsupported_names(module: str) -> Callable[[str], Any]:
    """A module-level `__getattr__`, for the names that the module does not have."""

    def __getattr__(name: str) -> Absent:
        full_name = f"{module.removeprefix('feedline.')}.{name}"
        if full_name in _REASONS:
            return Absent(full_name)
        raise unsupported(full_name)

    return __getattr__


def __getattr__(name: str) -> Absent:
    """Like a function, an Absent is found again under its `__name__` in its `__module__`."""
    if reason_for(name) is None:
        raise AttributeError(name)
    return Absent(name)
