"""Where an epoch's randomness comes from, and how it is put back on resume."""

import base64
import copy
import sys
import zlib
from typing import Any

import numpy as np

from feedline.reader.loader.interop import torch_base

_LIMIT = 2**53  # a seed stays exact in any JSON reader
_LONGEST_TORCH_STATE = 1 << 16


class SeedSource:
    """A supply of seeds from a user's `generator`.

    Without one it is seeded on first use from a global stream, so that seeding a script makes it
    repeatable: torch's if `data` is a torch Dataset, else NumPy's.
    """

    def __init__(self, generator: Any, data: object = None) -> None:
        if isinstance(generator, int | np.integer) and not isinstance(generator, bool):
            generator = np.random.default_rng(generator)
        known = isinstance(generator, np.random.Generator | np.random.RandomState | None)
        if not known and not torch_base(generator, "Generator"):
            raise TypeError(
                "generator must be an integer seed, a NumPy Generator or RandomState, or a "
                f"torch.Generator, not {type(generator).__name__}."
            )
        self._generator = generator
        self._follows_torch = torch_base(data, "Dataset") is not None

    def draw(self) -> int:
        if self._generator is None:
            source = sys.modules["torch"].default_generator if self._follows_torch else np.random
            self._generator = np.random.default_rng(_draw(source))
        return _draw(self._generator)

    def save(self) -> int:
        """Reseed the generator from itself, so that one number describes its whole state."""
        key = self.draw()
        self.restore(key)
        return key

    def restore(self, key: int) -> None:
        generator, key = self._generator, _whole_number(key)
        if generator is None:
            self._generator = np.random.default_rng(key)
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(key).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(divmod(key, 2**32))
        else:
            generator.manual_seed(key)


class TorchGenerator:
    """Saves a torch generator as it is, so that it draws what it would under torch's DataLoader."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def draw(self) -> int:
        return torch_seed(self._generator) % _LIMIT

    def save(self) -> str:
        return base64.b64encode(zlib.compress(self._generator.get_state().numpy())).decode()

    def restore(self, text: str) -> None:
        torch = sys.modules["torch"]
        packed = base64.b64decode(text, validate=True)
        state = bytearray(zlib.decompressobj().decompress(packed, _LONGEST_TORCH_STATE))
        self._generator.set_state(torch.frombuffer(state, dtype=torch.uint8))


class SamplerEpoch:
    """Saves the number that a sampler was given by `set_epoch`."""

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler

    def save(self) -> int:
        return int(self._sampler.epoch)

    def restore(self, epoch: int) -> None:
        self._sampler.set_epoch(_whole_number(epoch))


class OrderSources:
    """Everything to `save` before an epoch and `restore` to repeat it, through nested samplers."""

    def __init__(self, seeds: SeedSource | TorchGenerator, sampler: Any, for_torch: bool) -> None:
        self.draw_seed = seeds.draw
        self._sources: list[Any] = [seeds]
        self._stateful: list[Any] = []  # samplers that follow torchdata's protocol
        while sampler is not None:
            own = getattr(sampler, "seeds", None)
            has_epoch = hasattr(sampler, "set_epoch") and hasattr(sampler, "epoch")
            if isinstance(own, SeedSource):
                self._sources += [] if own is seeds else [own]
            elif _draws_from_torch(sampler):
                self._sources.append(TorchGenerator(_own_generator(sampler, for_torch)))
            elif for_torch and not has_epoch and hasattr(sampler, "load_state_dict"):
                self._stateful.append(sampler)
            if has_epoch:
                self._sources.append(SamplerEpoch(sampler))
            # Lightning shards a sampler of the user's by making it a DistributedSampler's dataset.
            wrapped = for_torch and type(sampler).__name__ == "DistributedSamplerWrapper"
            sampler = sampler.dataset._sampler if wrapped else getattr(sampler, "sampler", None)

    def save(self) -> dict[str, Any]:
        saved = {"randomness": [source.save() for source in self._sources]}
        if self._stateful:
            saved["samplers"] = [copy.deepcopy(each.state_dict()) for each in self._stateful]
        return saved

    def restore(self, state: dict[str, Any]) -> dict[str, Any]:
        """Returns the part of `state` that `save` gave."""
        saved = {"randomness": list(state["randomness"])}
        if len(saved["randomness"]) != len(self._sources):
            raise ValueError("it was saved with other generators or samplers.")
        for source, value in zip(self._sources, saved["randomness"], strict=True):
            source.restore(value)
        if self._stateful:
            saved["samplers"] = list(state["samplers"])
            for sampler, value in zip(self._stateful, saved["samplers"], strict=True):
                sampler.load_state_dict(copy.deepcopy(value))
        return saved


def torch_seed(generator: Any = None) -> int:
    """A seed, drawn as torch's DataLoader and RandomSampler draw theirs."""
    torch = sys.modules["torch"]
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def _own_generator(sampler: Any, for_torch: bool) -> Any:
    """The global generator also serves the model, so it is not ours to save and restore."""
    if sampler.generator is None:
        torch = sys.modules["torch"]
        seed = torch_seed() if for_torch else _draw(torch.default_generator)
        sampler.generator = torch.Generator().manual_seed(seed)
    return sampler.generator


def _whole_number(value: Any) -> int:
    if type(value) is not int or abs(value) >= 2**63:
        raise ValueError(f"{value!r:.80} is not a seed or an epoch.")
    return value


def _draws_from_torch(sampler: object) -> bool:
    generator = getattr(sampler, "generator", False)
    if generator is None:
        return type(sampler).__module__.startswith("torch.")
    return torch_base(generator, "Generator") is not None


def _draw(generator: Any) -> int:
    if hasattr(generator, "bytes"):
        return int.from_bytes(generator.bytes(8)) % _LIMIT
    torch = sys.modules["torch"]
    return int(torch.randint(_LIMIT, (), generator=generator, device=generator.device))
