"""`paddle.reader`."""

from feedline.paddle.reader import decorator
from feedline.paddle.reader.decorator import *  # noqa: F403
from feedline.reader.decorators import batch as batch
from feedline.unsupported import unsupported_names

__all__ = decorator.__all__

__getattr__ = unsupported_names(__name__)
