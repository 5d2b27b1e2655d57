"""Boolean circuits, mapped to the fewest bootstraps (docs/reference/compiler.md).

The search itself is the Rust crate in compiler/mapper. `proposals` runs it, `networks` restates its results as lookup
networks, `pipeline` has them priced like those of any program, and `checking` simulates the winner against its source.
"""

from lathe.compiler.tfhe.mapping.map_circuit import compile_circuit

__all__ = ["compile_circuit"]
