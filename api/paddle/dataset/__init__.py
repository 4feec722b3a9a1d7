"""`paddle.dataset`: readers of well-known datasets."""

from feedline.paddle.dataset import cifar, common, imdb, imikolov, mnist, movielens, uci_housing
from feedline.unsupported import unsupported_names

__all__ = ["cifar", "common", "imdb", "imikolov", "mnist", "movielens", "uci_housing"]

__getattr__ = unsupported_names(__name__)
