"""Builds a program in many ways, has the optimizer price each, and keeps the cheapest that meets the goal."""

from lathe.compiler.autotune.choice import compile_graph
from lathe.compiler.autotune.reuse import compile_reusable
from lathe.compiler.autotune.single_lookup import single_lookup

__all__ = ["compile_graph", "compile_reusable", "single_lookup"]
