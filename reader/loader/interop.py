"""Recognises torch's objects without importing torch."""

import sys
from types import GeneratorType


def torch_base(value: object, name: str) -> type | None:
    """The class of torch with this name that `value` is an instance of, if there is one."""
    for kind in type(value).__mro__:
        if kind.__name__ == name and kind.__module__.partition(".")[0] == "torch":
            return kind
    return None


def is_iterable_style(dataset: object) -> bool:
    """torch's IterableDataset inherits a `__getitem__`, so that method alone does not tell."""
    if isinstance(dataset, GeneratorType):
        raise TypeError(
            "A generator would be empty after one epoch. Give DataLoader an object whose __iter__ "
            "makes a new one, such as Pipeline.from_generator(function)."
        )
    if torch_base(dataset, "IterableDataset"):
        return True
    inherited = getattr(torch_base(dataset, "Dataset"), "__getitem__", None)
    if getattr(type(dataset), "__getitem__", None) is not inherited:
        return False
    if not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"A dataset needs __getitem__ or __iter__, and {type(dataset).__name__} has neither."
        )
    return True


def accept_in_torch(kind: type) -> None:
    """If torch is loaded, have it and its trainers take `kind` for an IterableDataset."""
    base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
    if base is not None and not issubclass(kind, base):
        base.register(kind)


def refuse_in_torchs_worker(pipeline: object) -> None:
    """torch's own workers would each read a whole copy, in the same order every epoch."""
    info = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
    if info is None or not torch_base(info, "WorkerInfo"):
        return
    dataset = info.dataset
    if type(dataset).__module__.startswith("accelerate."):
        dataset = dataset.dataset
    if dataset is pipeline:
        raise RuntimeError(
            "The workers of torch's own DataLoader would each repeat this Pipeline.\n  Fix: set "
            "num_workers=0 and use map(num_parallel_calls=...), or use feedline.torch.DataLoader."
        )
