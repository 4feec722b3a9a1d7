"""The errors of saving and loading."""

from feedline.program.errors import EnforceNotMet


class CheckpointError(EnforceNotMet):
    """A saved file is damaged or does not fit the program."""


class MissingFileError(CheckpointError, FileNotFoundError):
    """A file of a checkpoint is not there."""
