"""The compiler proposes and the optimizer prices: many ways to build one program, and the cheapest that is safe."""

from lathe.compiler.autotune.choice import compile_graph
from lathe.compiler.autotune.reuse import compile_reusable
from lathe.compiler.autotune.single_lookup import single_lookup

__all__ = ["compile_graph", "compile_reusable", "single_lookup"]
