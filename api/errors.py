"""The errors that Lathe raises on purpose. Their messages are written for users."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from lathe.spelling import setting


class LatheError(Exception):
    """The base of Lathe's errors."""


class InputError(LatheError, ValueError):
    """A program, value, option or file that Lathe cannot accept."""


class SettingError(InputError):
    """Bad input that one setting is to blame for. `name` is its Python keyword, and `detail` does not repeat it."""

    def __init__(self, name: str, detail: str) -> None:
        super().__init__(name, detail)
        self.name, self.detail = name, detail

    def __str__(self) -> str:
        return f"{setting(self.name)}: {self.detail}"


class SaturationWarning(UserWarning):
    """A model's input lies outside the range of its calibration data, and is clipped to that range."""


class NoSolutionError(LatheError):
    """A well-formed request that no parameters can meet."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Lays the bad input of its block to that setting, unless another is blamed already."""
    try:
        yield
    except SettingError:
        raise
    except InputError as error:
        raise SettingError(name, str(error)) from None


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingError(name, f"must be {'one of ' * (len(choices) > 1)}{', '.join(choices)}, not {value!r}")


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= (value if most is None else most):
        span = f"of {least} or more" if most is None else f"from {least} to {most:,}"
        raise SettingError(name, f"must be an integer {span}, not {value!r}")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise InputError(fault)
