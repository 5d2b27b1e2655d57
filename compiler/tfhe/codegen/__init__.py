"""Generates the operations on ciphertexts that compute a network, in three steps.

First, `groups` gathers the lookups that read the same arguments, and gives each group a method and a depth. Then
`scales` places every wire and argument on the torus. Last, `emit` hands batches of groups to the emitters in
`tfhe.bootstraps`, which add their operations to a `builder`.
"""

from lathe.compiler.tfhe.codegen.emit import generate_code
from lathe.compiler.tfhe.codegen.plan import Partition, Plan, UnfitError

__all__ = ["Partition", "Plan", "UnfitError", "generate_code"]
