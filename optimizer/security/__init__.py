"""How hard LWE is: ratings from tables, and the lattice estimator that makes and checks them."""

from lathe.optimizer.security.estimate import ATTACKS, Cost, Estimate
from lathe.optimizer.security.lwe import (
    MINIMUM_DIMENSION,
    Lwe,
    Noise,
    Secret,
    tuniform_bound_log2,
    tuniform_log2_std,
)
from lathe.optimizer.security.oracle import (
    MARGIN_BITS,
    TABLE_VARIABLE,
    largest_log2_modulus,
    minimum_log2_std,
    security_bits,
    tables_stamp,
    why_unrated,
)
from lathe.optimizer.security.table import Stamp, Table

__all__ = [
    "ATTACKS",
    "MARGIN_BITS",
    "MINIMUM_DIMENSION",
    "TABLE_VARIABLE",
    "Cost",
    "Estimate",
    "Lwe",
    "Noise",
    "Secret",
    "Stamp",
    "Table",
    "largest_log2_modulus",
    "minimum_log2_std",
    "security_bits",
    "tables_stamp",
    "tuniform_bound_log2",
    "tuniform_log2_std",
    "why_unrated",
]
