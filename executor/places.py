"""Names for where a program runs. A place is only a name; `opening.open_device` opens it."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class CPUPlace:
    def __repr__(self) -> str:
        return "CPUPlace"


@dataclass(frozen=True)
class CUDAPlace:
    device_id: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.device_id, int) or self.device_id < 0:
            raise ValueError(f"CUDAPlace takes a device number from 0, not {self.device_id!r}.")

    def __repr__(self) -> str:
        return f"CUDAPlace({self.device_id})"


Place = CPUPlace | CUDAPlace


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """`device_count` CPU places; by default as many as the CPU_NUM variable says, or one."""
    count = os.environ.get("CPU_NUM", "1") if device_count is None else str(device_count)
    if not count.strip().isdigit() or int(count) < 1:
        name = "CPU_NUM" if device_count is None else "device_count"
        raise ValueError(f"{name} is {count!r}. Set it to a number of places, 1 or more.")
    return [CPUPlace()] * int(count)


def cuda_places(device_ids: list[int] | int | None = None) -> list[CUDAPlace]:
    """The given devices; by default those in FLAGS_selected_gpus, or all that are visible."""
    if device_ids is None:
        if selected := os.environ.get("FLAGS_selected_gpus"):  # noqa: SIM112 (Paddle's spelling)
            device_ids = [int(word) for word in selected.split(",")]
        else:
            from feedline.executor.cuda.runtime import require_devices

            device_ids = list(range(require_devices()))
    return [CUDAPlace(i) for i in ([device_ids] if isinstance(device_ids, int) else device_ids)]
