"""From the text of a function to its address in this process."""

import hashlib
import os
from functools import cache
from typing import Any

from feedline.executor.forks import no_fork
from feedline.executor.native.llvm.builder import ENTRY
from feedline.executor.native.llvm.cache import Cache, default_folder
from feedline.executor.native.llvm.target import Target, host

_OLDEST_LLVM = (20,)
# Each takes three memory mappings for good. Linux allows 65,530, and LLVM aborts without one.
_MAX_KERNELS = 15_000
_FORMAT = 2  # changes with the way in which a given text is compiled
# The loader needs writable memory for the addresses of C functions, but llvmlite reserves some
# only for an object that has data.
_ROOM_FOR_IMPORTS = "\n@room = internal global i64 1"

_addresses: dict[str, int] = {}


def load(text: str, target: Target) -> int:
    """The address of a Builder's function, which stays valid as long as the process lives."""
    with no_fork:
        llvm = _llvm()
        identity = repr((_FORMAT, llvm.llvm_version_info, target)) + text
        name = "f" + hashlib.sha256(identity.encode()).hexdigest()[:40]
        if name not in _addresses:
            code = _cache().get(name)
            if code is None:
                code = compile_object(text.replace(ENTRY, f"@{name}") + _ROOM_FOR_IMPORTS, target)
                _cache().put(name, code)
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[name] = engine.get_function_address(name)
        return _addresses[name]


def check_system() -> None:
    """Raises ImportError or OSError if this process cannot run new code from LLVM."""
    with no_fork:
        if _llvm().llvm_version_info < _OLDEST_LLVM:
            raise ImportError("llvmlite is older than 0.45")
        if not host().triple.startswith(("x86_64", "aarch64", "arm64")):
            raise OSError(f"there is no native back end for {host().triple}")
        if len(_addresses) > _MAX_KERNELS:
            raise OSError(f"this process has already loaded {_MAX_KERNELS:,} kernels")
        _engine()


def has_symbol(name: str) -> bool:
    """Whether code may call this C function. LLVM would end the process over one that it lacks."""
    with no_fork:
        _engine()  # which makes the process's own symbols known
        return bool(_llvm().address_of_symbol(name))


def compile_object(text: str, target: Target) -> bytes:
    with no_fork:
        return bytes(_shared_machine(target).emit_object(_optimized(text, target)))


def assembly(text: str, target: Target) -> str:
    with no_fork:
        return str(_shared_machine(target).emit_assembly(_optimized(text, target)))


def _optimized(text: str, target: Target) -> Any:
    """Kernels come vectorised and unrolled, so LLVM has only to put variables in registers."""
    llvm, machine = _llvm(), _shared_machine(target)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    return module


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


def _machine(target: Target) -> Any:
    # The small code model reads constants relative to the code. Windows has only the large one.
    model = {} if os.name == "nt" else {"reloc": "pic", "codemodel": "small"}
    family = _llvm().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=2, jit=True, **model)


_shared_machine = cache(_machine)


@cache
def _cache() -> Cache:
    return Cache(default_folder())


@cache
def _engine() -> Any:
    """llvmlite's memory manager keeps an object's code and constants together."""
    llvm = _llvm()
    llvm.check_jit_execution()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()), use_lmm=True)
    engine.close = lambda: None  # helper threads may still be in its code when Python exits
    return engine
