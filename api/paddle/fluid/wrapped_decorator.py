"""A helper of Paddle's own that projects import."""

from contextlib import contextmanager

from feedline.unsupported import unsupported_names

signature_safe_contextmanager = contextmanager

__all__ = ["signature_safe_contextmanager"]
__getattr__ = unsupported_names(__name__)
