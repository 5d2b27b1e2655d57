"""Maps Boolean circuits to the fewest bootstraps (docs/reference/compiler.md).

The search itself is the Rust crate in compiler/mapper. `proposals` runs it, and `networks` restates its results as
networks. `map_circuit` has them priced like any program's, and `checking` simulates the winner against its source.
"""

from lathe.compiler.tfhe.mapping.map_circuit import compile_circuit

__all__ = ["compile_circuit"]
