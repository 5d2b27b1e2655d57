"""The errors that Lathe raises on purpose. Their messages are written for users."""


class LatheError(Exception):
    """The base of Lathe's errors."""


class InputError(LatheError, ValueError):
    """A program, value, option or file that Lathe cannot accept."""


class NoSolutionError(LatheError):
    """A well-formed request that no parameters can meet."""
