"""The error of every checkpoint parser."""


class CheckpointError(ValueError, RuntimeError):
    """A saved file is damaged or does not fit the program.

    Paddle raises RuntimeError for a mismatch, and scripts catch that.
    """
