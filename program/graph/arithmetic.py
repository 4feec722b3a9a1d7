"""Python's operators on variables."""


class Arithmetic:
    pass
