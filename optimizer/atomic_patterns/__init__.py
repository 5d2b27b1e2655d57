"""The atomic patterns, by name. Where costs are equal, the earlier one wins."""

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns.classic import KsFree, KsPbs, PbsKs
from lathe.optimizer.atomic_patterns.extended import Extended
from lathe.optimizer.atomic_patterns.full_domain import FullDomainChain, FullDomainPubMux, FullDomainTensor
from lathe.optimizer.atomic_patterns.lmp import Lmp
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.atomic_patterns.shared import ManyLut, MultiValue, MultiValueExtract
from lathe.optimizer.atomic_patterns.tensor import Tensor
from lathe.optimizer.atomic_patterns.tree import Rgsw, Tree, TreeTrace
from lathe.optimizer.atomic_patterns.wop import Wop

PATTERNS: dict[str, Pattern] = {
    pattern.name: pattern
    for pattern in (
        *(KsPbs(), PbsKs(), KsFree(), Extended(), ManyLut(), MultiValue(), MultiValueExtract(), Lmp()),
        *(FullDomainChain(), FullDomainPubMux(), FullDomainTensor(), Tensor(), Tree(), TreeTrace(), Rgsw(), Wop()),
    )
}

TREES = {name: pattern.conversion for name, pattern in PATTERNS.items() if isinstance(pattern, Tree)}
"""How each tree of bootstraps makes its encrypted tables and reads them."""


def pattern_named(name: str) -> Pattern:
    if name not in PATTERNS:
        raise InputError(f"unknown pattern {name!r}; the patterns are {', '.join(PATTERNS)}")
    return PATTERNS[name]


__all__ = ["PATTERNS", "TREES", "Pattern", "Variant", "pattern_named"]
