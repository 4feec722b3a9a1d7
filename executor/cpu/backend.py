"""Chooses what runs a tape on the host: native code, or else NumPy."""

import os
import warnings
from functools import cache
from importlib.util import find_spec

_VARIABLE = "FEEDLINE_CPU_BACKEND"


def is_native() -> bool:
    chosen = os.environ.get(_VARIABLE, "")
    if chosen not in ("", "native", "numpy"):
        raise ValueError(f"{_VARIABLE} is {chosen!r}. Set it to native or numpy, or unset it.")
    if chosen == "numpy" or not (chosen or _is_installed()):
        return False
    if (obstacle := _obstacle()) is None:
        return True
    problem = f"Steps cannot be compiled to native code here: {obstacle}."
    if chosen:
        raise RuntimeError(f"{problem} Mend that, or unset {_VARIABLE} to run on NumPy.")
    warnings.warn(
        f"{problem} They run on NumPy. Set {_VARIABLE}=numpy to silence this.", stacklevel=1
    )
    return False


@cache
def _is_installed() -> bool:
    return find_spec("llvmlite") is not None


def _obstacle() -> str | None:
    try:
        from feedline.executor.native.llvm.compiler import check_system

        check_system()
    except (ImportError, OSError) as error:
        return str(error).rstrip(".")
    return None
