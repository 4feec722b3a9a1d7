"""From a user's samples to checked batches: slots, collation and the start/reset lifecycle."""

from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.convert import to_slot
from feedline.reader.feeding.feed_reader import FeedReader
from feedline.reader.feeding.slots import HostBatch, LoD, Slot

__all__ = ["Collator", "FeedReader", "HostBatch", "LoD", "Slot", "to_slot"]
