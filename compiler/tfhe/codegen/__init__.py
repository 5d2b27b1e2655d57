"""From the lookup network to the FHE graph, in three steps.

1. `groups` gathers the lookups that read the same arguments, and gives each group a method and a depth.
2. `scales` places every wire and argument on the torus.
3. `rotations`, `trees` and `wop` emit each method's operations, a batch at a time, through `builder`.
"""

from lathe.compiler.tfhe.codegen.emit import assemble
from lathe.compiler.tfhe.codegen.plan import Partition, Plan, UnfitError

__all__ = ["Partition", "Plan", "UnfitError", "assemble"]
