"""PaddlePaddle 1.8.5's names and argument spellings, on feedline."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {"paddle.reader": "batch", "paddle.version": "__version__=full_version __git_commit__=commit"},
)
