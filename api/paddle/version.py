"""The release of Paddle whose behaviour feedline has."""

from feedline.unsupported import unsupported_names

full_version = "1.8.5"
major, minor, patch = full_version.split(".")
rc = "0"
istaged = True
commit = "feedline"

__all__ = ["commit", "full_version", "istaged", "major", "minor", "patch", "rc"]
__getattr__ = unsupported_names(__name__)
