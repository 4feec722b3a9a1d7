"""Programs and what they are made of."""

import re

from feedline.paddle._namespace import namespace
from feedline.paddle.version import full_version
from feedline.program import graph


def in_dygraph_mode() -> bool:
    """Always False: feedline runs static graphs only."""
    return False


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless 1.8.5 lies between these versions."""
    ours = _numbers(full_version)
    if ours < _numbers(min_version) or (max_version is not None and ours > _numbers(max_version)):
        wanted = "or later" if max_version is None else f"to {max_version}"
        raise RuntimeError(
            f"This script requires PaddlePaddle {min_version} {wanted}, but feedline behaves as "
            f"{full_version}."
        )


def _numbers(version: str) -> list[int]:
    if not isinstance(version, str):
        raise TypeError(f"A version is a string such as '1.6.0', not {version!r}.")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"A version is up to four numbers, as in '1.6.0', not {version!r}.")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def _get_var(name: str, program: graph.Program | None = None) -> graph.Variable:
    return (program or graph.default_main_program()).global_block().var(name)


__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "executor.places": "cpu_places cuda_places",
        "paddle.fluid.core": "is_compiled_with_cuda",
        "program.dtypes": "convert_np_dtype_to_dtype_=var_type",
        "program.graph": """
            Block Operator Parameter Program Variable default_main_program default_startup_program
            grad_var_name=grad_name name_scope program_guard
        """,
    },
)
__all__ += ["in_dygraph_mode", "require_version"]
