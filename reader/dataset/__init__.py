"""BatchFlow's datasets: an index of item ids, cut into batches that load their own data."""

from feedline.reader.dataset.batch import Batch
from feedline.reader.dataset.dataset import Dataset
from feedline.reader.dataset.files import FilesIndex
from feedline.reader.dataset.index import DatasetIndex

__all__ = ["Batch", "Dataset", "DatasetIndex", "FilesIndex"]
