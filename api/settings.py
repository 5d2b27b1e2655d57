"""The settings that make a goal. They have the same names in Python, on the command line and over HTTP.

The service takes no `profile`, which names a file.
"""

from collections.abc import Mapping
from os import PathLike
from typing import TypedDict

Bound = int | str | tuple[int | None, int | None]
"""One value, text such as "700..900", or the two ends of a range."""


class GoalSettings(TypedDict, total=False):
    """The arguments of `lathe.optimization.goal_from`."""

    security: float
    p_fail: float | str | None
    p_fail_per_bootstrap: float | str | None
    cost_model: str
    profile: str | PathLike[str] | None
    max_key_size: float | str | None
    max_ciphertext_size: float | str | None
    max_keys: int | None
    keys: str
    bounds: Mapping[str, Bound] | None
    target: str
    reproducible: bool
