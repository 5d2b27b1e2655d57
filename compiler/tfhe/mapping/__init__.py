"""Maps Boolean circuits to the fewest bootstraps (docs/reference/circuit-mapping.md).

The search itself is the Rust crate in compiler/mapper. `proposals` runs it, `networks` restates its results as
networks, and `checking` simulates one against its source. `autotune.circuits` has them priced.
"""
