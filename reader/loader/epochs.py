"""Which iterator a loader's settings call for."""

from feedline.reader.loader.indexed import MapIterator, ParallelMapIterator
from feedline.reader.loader.iterator import LoaderIterator
from feedline.reader.loader.seeding import OrderSources
from feedline.reader.loader.settings import Settings
from feedline.reader.loader.streamed import ParallelWalkIterator, WalkIterator


def open_epoch(settings: Settings, sources: OrderSources) -> LoaderIterator:
    if settings.sampler is None:
        return (ParallelWalkIterator if settings.workers else WalkIterator)(settings, sources)
    return (ParallelMapIterator if settings.workers else MapIterator)(settings, sources)
