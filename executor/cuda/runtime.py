"""Finding CuPy, a driver and a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Stream = Any  # CuPy has no type stubs
Event = Any

_USE_CPU = "To run without a GPU, use fluid.CPUPlace()."


def require_devices() -> int:
    """How many CUDA devices are visible. With none, raises an error that gives the fix."""
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"A CUDA place needs CuPy, which could not be imported: {error}\n"
            "  Fix: pip install 'feedline[cuda12]' or 'feedline[cuda13]', whichever matches the "
            f"CUDA version that nvidia-smi shows. {_USE_CPU}"
        ) from error
    try:
        count: int = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(_explain(str(error))) from error
    if count == 0:
        raise RuntimeError(_explain("cudaErrorNoDevice"))
    return count


def device_count() -> int:
    """How many CUDA devices can be used: 0 without CuPy or a driver."""
    try:
        return require_devices()
    except RuntimeError:
        return 0


def _explain(failure: str) -> str:
    if "NoDevice" in failure:
        fix = "check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it."
    elif "InitializationError" in failure:
        fix = "a process forked after CUDA was used cannot use it; start the process with 'spawn'."
    else:
        fix = "install an NVIDIA driver recent enough for this CuPy; nvidia-smi should list a GPU."
    return f"No CUDA device can be used: {failure}\n  Fix: {fix} {_USE_CPU}"


def new_event() -> Event:
    """An event of the current device. A thread that waits for it sleeps rather than spins."""
    import cupy

    return cupy.cuda.Event(block=True, disable_timing=True)


@contextmanager
def on_device(device_id: int) -> Iterator[None]:
    """Like `with cupy.cuda.Device(device_id)`, but a thread that had no device keeps this one.

    Going back to the default, device 0, would open a context there.
    """
    import cupy

    runtime = cupy.cuda.runtime
    before = runtime.getDevice() if cupy.cuda.driver.ctxGetCurrent() else None
    if before != device_id:
        runtime.setDevice(device_id)
    try:
        yield
    finally:
        if before not in (None, device_id):
            runtime.setDevice(before)
