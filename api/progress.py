"""How a long task tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float, float], None]
"""It is called with how much is done, and of how much."""
