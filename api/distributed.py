"""Training over the processes that mpiexec or srun starts."""

from feedline.executor.distributed.group import Group, init

__all__ = ["Group", "init"]
