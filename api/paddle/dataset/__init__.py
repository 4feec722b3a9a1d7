"""`paddle.dataset`: readers of well-known datasets, each a module that loads on first use."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(__name__, {})
__all__ += [
    "cifar",
    "common",
    "conll05",
    "flowers",
    "image",
    "imdb",
    "imikolov",
    "mnist",
    "movielens",
    "uci_housing",
    "wmt14",
    "wmt16",
]
