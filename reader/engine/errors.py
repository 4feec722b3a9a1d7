"""How an epoch ends."""


class EOFException(Exception):
    """The epoch has no more batches. Every read raises this until the reader is reset."""


class Abandoned(BaseException):
    """Unwinds a producer thread whose epoch was cancelled. No consumer ever sees it.

    Like GeneratorExit it is not an Exception, so a source's own error handling lets it pass.
    """
