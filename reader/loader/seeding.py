"""Where an epoch's randomness comes from, and how it is put back on resume."""

import base64
import sys
import zlib
from typing import Any

import numpy as np

from feedline.reader.loader.interop import torch_base

_LIMIT = 2**53  # a seed stays exact in any JSON reader


class Seeds:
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
        generator = self._generator
        if generator is None:
            self._generator = np.random.default_rng(key)
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(key).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(divmod(key, 2**32))
        else:
            generator.manual_seed(key)


class TorchSamplerState:
    """Saves a torch sampler's generator as it is, so its order is the one it gives under torch."""

    def __init__(self, sampler: Any) -> None:
        torch = sys.modules["torch"]
        if sampler.generator is None:  # the global one also serves the model, and is not ours
            sampler.generator = torch.Generator().manual_seed(_draw(torch.default_generator))
        self._generator = sampler.generator

    def save(self) -> str:
        return base64.b64encode(zlib.compress(self._generator.get_state().numpy())).decode()

    def restore(self, text: str) -> None:
        torch = sys.modules["torch"]
        state = bytearray(zlib.decompress(base64.b64decode(text)))
        self._generator.set_state(torch.frombuffer(state, dtype=torch.uint8))


class SamplerEpoch:
    """Saves the number that a sampler was given by `set_epoch`."""

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler

    def save(self) -> int:
        return int(self._sampler.epoch)

    def restore(self, epoch: int) -> None:
        self._sampler.set_epoch(epoch)


def sources_of_order(seeds: Seeds, sampler: object) -> list[Any]:
    """Everything to `save` before an epoch and `restore` to repeat it, through nested samplers."""
    sources: list[Any] = [seeds]
    while sampler is not None:
        own = getattr(sampler, "seeds", None)
        if isinstance(own, Seeds):
            sources += [] if own is seeds else [own]
        elif _draws_from_torch(sampler):
            sources.append(TorchSamplerState(sampler))
        if hasattr(sampler, "set_epoch") and hasattr(sampler, "epoch"):
            sources.append(SamplerEpoch(sampler))
        sampler = getattr(sampler, "sampler", None)
    return sources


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
