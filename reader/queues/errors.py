"""What a closed queue raises."""


class OutOfRangeError(Exception):
    """The queue is closed, and holds fewer elements than were asked for: the end of the input."""


class CancelledError(Exception):
    """The queue is closed, and did not take the element."""
