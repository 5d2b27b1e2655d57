"""Rates LWE problems from the security tables, and finds the least noise that is safe."""

import functools
import math
import os
from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lathe.errors import InputError
from lathe.optimizer.security.lwe import (
    CHOSEN_LOG2_SIGMA,
    LARGEST_LOG2_MODULUS,
    MINIMUM_DIMENSION,
    MINIMUM_SIGMA,
    Lwe,
    Noise,
    Secret,
    block_length,
    check_family,
    combinatorial_bits,
    tuniform_log2_std,
    why_below_floor,
)
from lathe.optimizer.security.surface import Floats, Surface
from lathe.optimizer.security.table import Stamp, Table, read_table

MARGIN_BITS = 1.0
LOWEST_LEVEL, HIGHEST_LEVEL = 80, 256
TABLE_VARIABLE = "LATHE_SECURITY_TABLE"
SHIPPED_TABLES = ("security.json", "security-large-moduli.json")


@functools.cache
def _load(override: str | None) -> Table:
    """Loads the security tables as one table, with the points of all the files and the stamp of the first."""
    shipped = (str(resources.files("lathe.datasets") / name) for name in SHIPPED_TABLES)
    tables = {path: read_table(Path(path)) for path in (override.split(os.pathsep) if override else shipped)}
    for path, table in tables.items():
        if not table.complete:
            raise InputError(f"the security table {path} is unfinished; resume it with `lathe security table`")
    points = tuple(point for table in tables.values() for point in table.points)
    return replace(next(iter(tables.values())), points=points)


@functools.cache
def _fitted(override: str | None, secret: Secret) -> Surface | None:
    points = [point for point in _load(override).points if point.lwe.secret == secret]
    if block_length(secret) == 1:
        return Surface.through(points)
    binary = _fitted(override, "binary")
    return binary and binary.stretched(points)


def _surface(secret: Secret) -> Surface | None:
    return _fitted(os.environ.get(TABLE_VARIABLE), secret)


def tables_stamp() -> Stamp:
    """How the tables in use were made."""
    return _load(os.environ.get(TABLE_VARIABLE)).stamp


def security_bits(lwe: Lwe) -> float:
    """log2 of the cheapest attack's cost, less the margin; 0.0 if the tables vouch for nothing."""
    surface = _surface(lwe.secret)
    if surface is None or why_below_floor(lwe):
        return 0.0
    bound = float(combinatorial_bits(lwe.dimension, lwe.secret))
    return max(min(surface.bits(lwe.dimension, lwe.log2_std), bound) - MARGIN_BITS, 0.0)


def why_unrated(lwe: Lwe) -> str | None:
    """Why `security_bits` is 0.0, or None if it is not."""
    if security_bits(lwe) > 0:
        return None
    if reason := why_below_floor(lwe):
        return reason
    surface = _surface(lwe.secret)
    if surface is None:
        return f"the security tables have no {lwe.secret} secrets"
    if lwe.log2_std < surface.log2_stds[-1]:
        return f"log2_std {lwe.log2_std:g} is below the security tables, which end at {surface.log2_stds[-1]:g}"
    return f"dimension {lwe.dimension} with log2_std {lwe.log2_std:g} is weaker than anything in the security tables"


def minimum_log2_std(
    dimensions: ArrayLike,
    security: float,
    log2_modulus: int = 64,
    secret: Secret = "binary",
    noise: Noise = "gaussian",
) -> Floats:
    """The least noise that `security_bits` rates at `security` or more, for each dimension; +inf if there is none.

    Gaussian noise is rounded up to four decimals. TUniform noise is the exact deviation of a whole bound.
    """
    if not LOWEST_LEVEL <= security <= HIGHEST_LEVEL:
        raise InputError(f"the security level is from {LOWEST_LEVEL} to {HIGHEST_LEVEL} bits, not {security:g}")
    check_family(log2_modulus, secret, noise)
    surface = _surface(secret)
    if surface is None:
        return np.full(np.shape(dimensions), np.inf)
    # Asking for a hair more keeps rounding errors from leaving the rating just under the level.
    least = surface.log2_std(dimensions, security + MARGIN_BITS + 1e-6)
    least = np.maximum(np.ceil(least * 1e4) / 1e4, CHOSEN_LOG2_SIGMA - log2_modulus)
    least = np.where(np.asarray(dimensions) < MINIMUM_DIMENSION, np.inf, least)
    least = np.where(combinatorial_bits(dimensions, secret) - MARGIN_BITS < security, np.inf, least)
    if noise == "gaussian":
        return least
    deviations = np.array([*(tuniform_log2_std(bound, log2_modulus) for bound in range(log2_modulus - 1)), np.inf])
    return np.asarray(deviations[np.searchsorted(deviations, least)])


def largest_log2_modulus(
    dimension: int, security: float = 128, secret: Secret = "ternary", sigma: float = MINIMUM_SIGMA
) -> float:
    """log2 of the largest modulus at which a key with noise of deviation `sigma` has `security` bits, or 0.0 if none.

    >>> int(largest_log2_modulus(8192, sigma=4))
    213
    """
    if not MINIMUM_SIGMA <= sigma < math.inf:
        raise InputError(f"the noise's deviation is {MINIMUM_SIGMA} or more, not {sigma:g}")
    least = float(minimum_log2_std(dimension, security, LARGEST_LOG2_MODULUS, secret))
    return max(math.log2(sigma) - least, 0.0)
