"""Numbered names."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.unique_name": "UniqueNameGenerator generate guard switch"}
)
