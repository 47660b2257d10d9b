"""What can go wrong besides a bad argument, which is a plain `ValueError`."""


class NotFittedError(ValueError):
    """The model has no weights yet."""


class DivergedError(ArithmeticError):
    """Training ran away. The model keeps the weights it had before."""


class FileFormatError(ValueError):
    """A saved model is damaged, is something else, or comes from a newer version."""
